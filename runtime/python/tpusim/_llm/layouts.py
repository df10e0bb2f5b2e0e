"""Annotates weights, tokens and caches with a sharding, from which tpuc derives the rest.

Tensor parallelism follows the plan in the model's config. Where that is silent about a module, its
last matrix is sharded by its depth and the others by their widths, which needs one all-reduce.

A head is never divided. So the tensor axis is cut into three: the part that divides the key-value
heads, the part that divides the queries of one such head, and the rest.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tpusim._llm.options import Sharding
from tpusim._llm.steps import Step
from tpusim._llm.weights import Matrix, tensors_of
from tpusim._torch.sharding import Mesh, mark_sharding

_BATCH = ("data", "fsdp")
_TENSOR = ("heads", "queries", "rest")
_WHOLE_HEADS = {"k_proj": 1, "v_proj": 1, "qkv_proj": 1, "q_proj": 2, "o_proj": 2}


def _sharded_dims(model: Any, matrices: Sequence[Matrix]) -> list[int | None]:
    """For each matrix, the dimension that tensor parallelism divides."""
    plan = getattr(model.config, "base_model_tp_plan", None) or {}
    siblings = defaultdict(list)
    for matrix in matrices:
        owner = matrix.path if len(matrix.shape) == 3 else matrix.path.rpartition(".")[0]
        style = plan.get(re.sub(r"\.\d+(?=\.)", ".*", matrix.path.partition(".")[2]), "")
        siblings[owner].append((matrix, style if len(matrix.shape) == 2 else ""))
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


class Layout:
    def __init__(self, model: Any, sharding: Sharding) -> None:
        config, self._model = model.config, model
        queries = getattr(config, "num_attention_heads", None) or 1
        heads = getattr(config, "num_key_value_heads", None) or queries
        by_heads = math.gcd(heads, sharding.tensor)
        by_queries = math.gcd(queries // heads, sharding.tensor // by_heads)
        self._sizes = {axis: size for axis, size in vars(sharding).items() if axis != "tensor"}
        self._sizes |= {
            "heads": by_heads,
            "queries": by_queries,
            "rest": sharding.tensor // by_heads // by_queries,
        }
        axes = {axis: size for axis, size in self._sizes.items() if size > 1} or {"data": 1}
        self._mesh = Mesh(range(sharding.chips), list(axes.values()), list(axes))

    def mark_weights(self, matrices: Sequence[Matrix]) -> None:
        for weight in self._model.parameters():
            self._mark(weight, {-1: ["fsdp"]} if weight.dim() > 1 else {})
        for table in (self._model.get_input_embeddings(), self._model.get_output_embeddings()):
            self._mark(table.weight, {0: ["expert", *_TENSOR], 1: ["fsdp"]})
        for matrix, dim in zip(matrices, _sharded_dims(self._model, matrices), strict=True):
            axes = _TENSOR[: _WHOLE_HEADS.get(matrix.path.rpartition(".")[2])]
            axes = ("expert", *axes) if len(matrix.shape) == 3 else axes
            for tensor in tensors_of(matrix):
                self._mark(tensor, {dim: axes, -3 - dim: ["fsdp"]} if dim else {-1: ["fsdp"]})

    def mark_inputs(self, step: Step) -> None:
        self._mark(step.tokens, {0: _BATCH, 1: ["sequence"]})
        for tensor in step.state:
            self._mark(tensor, {0: _BATCH, 1: ["heads"]})

    def _mark(self, tensor: Tensor, axes_of_dims: dict[int, Sequence[str]]) -> None:
        """A dimension that is shorter than its axes, as that of some scales is, stays whole."""
        spec: list[list[str]] = [[] for _ in tensor.shape]
        for dim, axes in axes_of_dims.items():
            if tensor.shape[dim] >= math.prod(self._sizes[axis] for axis in axes):
                spec[dim] = [axis for axis in axes if self._sizes[axis] > 1]
        mark_sharding(tensor, self._mesh, spec)
