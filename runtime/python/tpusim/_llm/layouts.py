"""Says how a model's weights, tokens and caches are sharded.

The axes that divide the batch are *manual*: we record what one group of chips does, with its own
collectives, so that it routes only its own tokens to experts. The others are only annotated, and
tpuc derives their collectives.

Tensor parallelism follows the plan in the model's config. Where that is silent about a module, its
last matrix is sharded by its depth and the others by their widths, which needs one all-reduce.

A head is never divided. So the tensor axis is cut into three: the part that divides the key-value
heads, the part that divides the queries of one such head, and the rest. Along the second, each
chip keeps its own copy of that head.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from tpusim._llm.options import Sharding
from tpusim._llm.weights import Matrix, matrices_of, tensors_of

Axes = tuple[str, ...]
Spec = tuple[Axes, ...]
"""For each dimension, the axes that divide it."""

ATTENTION = "tpusim"
"""The name under which Transformers knows our attention."""

_TENSOR = ("heads", "queries", "rest")
_WHOLE_HEADS = {"k_proj": 1, "v_proj": 1, "qkv_proj": 1, "q_proj": 2, "o_proj": 2}
_WHOLE_HEADS |= {"q_b_proj": 2, "kv_b_proj": 2}


def _sharded_dims(model: Any, matrices: Sequence[Matrix]) -> list[int | None]:
    """For each matrix, the dimension that tensor parallelism divides."""
    plan = getattr(model.config, "base_model_tp_plan", None) or {}
    siblings = defaultdict(list)
    for matrix in matrices:
        owner = matrix.path if matrix.is_of_experts else matrix.path.rpartition(".")[0]
        style = plan.get(re.sub(r"\.\d+(?=\.)", ".*", matrix.path.partition(".")[2]), "")
        siblings[owner].append((matrix, "" if matrix.is_of_experts else style))
    dims = {}
    for group in siblings.values():
        has_plan = any("wise" in style for _, style in group)
        for matrix, style in group:
            if not has_plan and len(group) > 1:
                style = "rowwise" if matrix is group[-1][0] else "colwise"
            dim = (
                matrix.depth if "rowwise" in style else matrix.width if "colwise" in style else None
            )
            dims[matrix.path, matrix.attribute] = dim
    return [dims[matrix.path, matrix.attribute] for matrix in matrices]


def _head_counts(config: Any) -> set[tuple[int, int]]:
    """The query heads and the key-value heads of each kind of layer."""
    counts = set()
    for own in config.per_layer_config if config.is_heterogeneous else [config]:
        queries = getattr(own, "num_attention_heads", None) or 1
        counts.add((queries, getattr(own, "num_key_value_heads", None) or queries))
    return counts


class Layout:
    def __init__(self, model: Any, sharding: Sharding, batch: int, *, trains: bool = False) -> None:
        config = model.config
        counts = _head_counts(config)
        by_heads = math.gcd(sharding.tensor, *(heads for _, heads in counts))
        by_queries = math.gcd(sharding.tensor // by_heads, *(q // by_heads for q, _ in counts))
        sizes = {axis: size for axis, size in vars(sharding).items() if axis != "tensor"}
        sizes |= dict(zip(_TENSOR, (by_heads, by_queries), strict=False))
        sizes["rest"] = sharding.tensor // by_heads // by_queries
        self.sizes = {axis: size for axis, size in sizes.items() if size > 1}
        chips, is_ours = by_heads * by_queries, config._attn_implementation == ATTENTION
        self.head_copies = {n: chips // math.gcd(chips, n) for _, n in counts if is_ours}
        """For keys or values with so many heads, how many chips need each."""
        self.routes_tokens = sharding.routes_tokens(batch)
        self.manual = self._among("data", "fsdp", *["expert"] * self.routes_tokens)
        self._for_storage = self._among("fsdp", *["expert"] * (trains and self.routes_tokens))
        self._model, self._has_heads = model, counts != {(1, 1)}
        self._wishes: dict[int, dict[int, Axes]] = {}
        self._plan_weights()

    def count(self, axes: Iterable[str]) -> int:
        return math.prod(self.sizes[axis] for axis in axes)

    def groups(self, axes: Axes) -> list[list[int]]:
        """The sets of chips that differ only along these axes."""
        places = [list(self.sizes).index(axis) for axis in axes]
        chips = np.arange(self.count(self.sizes)).reshape(list(self.sizes.values()))
        moved = np.moveaxis(chips, places, range(-len(places), 0))
        listed: list[list[int]] = moved.reshape(-1, self.count(axes)).tolist()
        return listed

    def manual_count(self, axes: Axes) -> int:
        return self.count(axis for axis in axes if axis in self.manual)

    def part_of(self, shape: Sequence[int], spec: Spec) -> tuple[int, ...]:
        """What the recorded program sees of a tensor."""
        return tuple(n // self.manual_count(axes) for n, axes in zip(shape, spec, strict=True))

    def whole_of(self, part: Sequence[int], spec: Spec) -> tuple[int, ...]:
        return tuple(n * self.manual_count(axes) for n, axes in zip(part, spec, strict=True))

    def of_batch(self, shape: Sequence[int], *second_axes: str) -> Spec:
        """For a tensor whose first dimension is the batch."""
        wishes = {1: self._among(*second_axes)} if len(shape) > 1 else {}
        return (self.manual, *self._granted(shape, wishes)[1:])

    def of_cache(self, shape: Sequence[int]) -> Spec:
        return self.of_batch(shape, "heads", "queries")

    def of_weight(self, weight: Tensor) -> tuple[Spec, int | None]:
        """Also returns the dimension, if any, along which each use must first gather it."""
        spec = list(self._granted(weight.shape, self._wishes.get(id(weight), {})))
        axes = tuple(axis for axis in self._for_storage if (axis,) not in spec[:1])
        for dim, size in enumerate(weight.shape if axes and weight.dim() > 1 else ()):
            if not spec[dim] and size % self.count(axes) == 0:
                spec[dim] = axes
                return tuple(spec), dim
        return tuple(spec), None

    def compromises(self, length: int) -> list[str]:
        """A sentence for each thing that is divided less than the user has asked."""
        said, tensor = [], self.count(self._among(*_TENSOR))
        if "rest" in self.sizes and self._has_heads:
            ways = tensor // self.sizes["rest"]
            said.append(f"no head is divided, so attention is split only {ways} ways, not {tensor}")
        if "sequence" in self.sizes and not self.of_batch((0, length), "sequence")[1]:
            said.append(f"the axis sequence does not divide {length} tokens, so it splits none")
        short = [
            name
            for name, x in self._model.named_parameters()
            for dim, axes in self._wishes.get(id(x), {}).items()
            if x.shape[dim] > tensor and self._granted(x.shape, {dim: axes})[dim] != axes
        ]
        if short:
            others = f" and {len(short) - 1} other weights" if short[1:] else ""
            said.append(f"the axis tensor does not divide {short[0]}{others}, so chips hold copies")
        return said

    def _among(self, *axes: str) -> Axes:
        return tuple(axis for axis in axes if axis in self.sizes)

    def _plan_weights(self) -> None:
        widths = () if self.routes_tokens else self._among("expert")
        for table in (self._model.get_input_embeddings(), self._model.get_output_embeddings()):
            self._wishes[id(table.weight)] = {0: widths + self._among(*_TENSOR)}
        matrices = list(matrices_of(self._model))
        for matrix, dim in zip(matrices, _sharded_dims(self._model, matrices), strict=True):
            axes = self._among(*_TENSOR[: _WHOLE_HEADS.get(matrix.path.rpartition(".")[2])])
            for tensor in tensors_of(matrix):
                wishes = self._wishes[id(tensor)] = {}
                if dim:
                    wishes[tensor.dim() + dim] = widths * matrix.is_of_experts + axes
        for matrix in matrices if self.routes_tokens else ():
            for weight in matrix.module.parameters() if matrix.is_of_experts else ():
                if weight.dim() > 1:
                    self._wishes.setdefault(id(weight), {})[0] = ("expert",)

    def _granted(self, shape: Sequence[int], wishes: dict[int, Axes]) -> Spec:
        """A dimension gets as many of its axes as it is long enough for, which for some scales is
        none. If there are manual axes, they must also divide it."""

        def granted(size: int, axes: Axes) -> Axes:
            suits = size % self.count(axes) == 0 if self.manual else size >= self.count(axes)
            return axes if suits or not axes else granted(size, axes[:-1])

        return tuple(granted(size, wishes.get(dim, ())) for dim, size in enumerate(shape))
