"""The matrices of a model's layers, and their quantized forms."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from transformers.pytorch_utils import Conv1D

NARROW_TYPES = {"int8": torch.int8, "fp8": torch.float8_e4m3fn}
_LARGEST = {"int8": 127, "fp8": 448, "int4": 7}
_INT4_GROUP = 128


class Matrix(NamedTuple):
    """A weight that is a factor of a product. Experts have one more dimension in front."""

    module: Any
    path: str
    """Of the module."""
    attribute: str
    depth: int
    """The dimension that the product sums over, as -1 or -2."""
    shape: tuple[int, ...]

    @property
    def is_of_experts(self) -> bool:
        return len(self.shape) == 3

    @property
    def width(self) -> int:
        return -3 - self.depth


def matrices_of(model: Any) -> Iterator[Matrix]:
    """All but the embedding and the head, in the order of their definition."""
    head = model.get_output_embeddings()
    for path, module in model.named_modules():
        if isinstance(module, nn.Linear | Conv1D) and module is not head:
            depth = -1 if isinstance(module, nn.Linear) else -2
            yield Matrix(module, path, "weight", depth, tuple(module.weight.shape))
        elif hasattr(module, "is_transposed") or path.endswith(".experts"):
            depth = -2 if getattr(module, "is_transposed", True) else -1
            plain = [name for name, _ in module.named_parameters(recurse=False)]
            for name in [*getattr(module, "parametrizations", ()), *plain]:
                if (weight := getattr(module, name)).dim() == 3:
                    yield Matrix(module, path, name, depth, tuple(weight.shape))


def quantize(x: Tensor, kind: str, dim: int) -> tuple[Tensor, Tensor]:
    """Symmetrically, with one scale along `dim`. Four bits are held in an int8."""
    wide = x.float()
    scale = (wide.abs().amax(dim, keepdim=True) / _LARGEST[kind]).clamp_min(1e-12).to(x.dtype)
    scaled = (wide / scale).clamp(-_LARGEST[kind], _LARGEST[kind])
    return (scaled if kind == "fp8" else scaled.round()).to(
        NARROW_TYPES.get(kind, torch.int8)
    ), scale


class _ByChannels(nn.Module):
    def __init__(self, kind: str, depth: int) -> None:
        super().__init__()
        self.kind, self.depth = kind, depth

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return quantize(weight, self.kind, self.depth)

    def forward(self, narrow: Tensor, scale: Tensor) -> Tensor:
        return narrow.to(scale.dtype) * scale


class _PackedInGroups(nn.Module):
    """Two neighbours along the last dimension share a byte, each with an offset of 8."""

    def __init__(self, depth: int, groups: int) -> None:
        super().__init__()
        self.depth, self.groups = depth, groups

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        narrow, scale = quantize(
            weight.unflatten(self.depth, (self.groups, -1)), "int4", self.depth
        )
        halves = (narrow.reshape(weight.shape) + 8).to(torch.uint8)
        return halves[..., ::2] | halves[..., 1::2] << 4, scale.squeeze(self.depth)

    def forward(self, packed: Tensor, scale: Tensor) -> Tensor:
        weight = torch.stack([packed & 15, packed >> 4], -1).flatten(-2).to(scale.dtype) - 8
        groups = weight.unflatten(self.depth, (self.groups, -1))
        scaled: Tensor = groups * scale.unsqueeze(self.depth)
        return scaled.reshape(weight.shape)


def quantize_weights(matrices: list[Matrix], kind: str) -> None:
    for matrix in matrices if kind != "bf16" else ():
        depth = matrix.shape[matrix.depth]
        if kind == "int4" and matrix.shape[-1] % 2 == 0:
            groups = depth // _INT4_GROUP if depth % _INT4_GROUP == 0 else 1
            form: nn.Module = _PackedInGroups(matrix.depth, groups)
        else:
            form = _ByChannels(kind, matrix.depth)
        parametrize.register_parametrization(matrix.module, matrix.attribute, form, unsafe=True)


def tensors_of(matrix: Matrix) -> list[Tensor]:
    """What stores it. Each has the matrix's dimensions, of which some may be shorter."""
    if parametrize.is_parametrized(matrix.module, matrix.attribute):
        return list(matrix.module.parametrizations[matrix.attribute].parameters())
    return [getattr(matrix.module, matrix.attribute)]
