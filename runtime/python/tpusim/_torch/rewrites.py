"""Decompositions that PyTorch lacks, or has only for other devices."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tpusim._torch.assertions import provided
from tpusim._torch.graph import Unsupported
from tpusim._torch.registry import REWRITES, rewrites

__all__ = ["REWRITES"]


@rewrites("_cdist_forward")
def _distances(a: Tensor, b: Tensor, p: float, _mode: int | None = None) -> Tensor:
    distances: Tensor = torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)
    return distances


@rewrites("_pdist_forward")
def _pairwise_distances(x: Tensor, p: float = 2) -> Tensor:
    count = x.shape[0]
    row = torch.arange(count, device=x.device)
    starts, pair = (
        row * (2 * count - row - 1) // 2,
        torch.arange(math.comb(count, 2), device=x.device),
    )
    first = torch.searchsorted(starts, pair, right=True) - 1
    return _distances(x, x, p)[first, pair - starts[first] + first + 1]


@rewrites("masked_scatter")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    x = provided(x, mask.sum() <= source.numel(), "the mask has more ones than the source elements")
    if source.numel() == 0:
        return x
    ranks = (mask.flatten().cumsum(0) - 1).clamp(0, source.numel() - 1)
    return torch.where(mask, source.flatten()[ranks].view(x.shape), x)


@rewrites("index_reduce")
def _index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    shape = [-1 if d == dim % max(x.dim(), 1) else 1 for d in range(source.dim())]
    spread = index.long().view(shape).expand(source.shape)
    return x.scatter_reduce(dim, spread, source, reduce, include_self=include_self)


@rewrites("take")
def _take(x: Tensor, index: Tensor) -> Tensor:
    return x.flatten()[index.flatten()].view(index.shape)


@rewrites("binary_cross_entropy")
def _binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = 1
) -> Tensor:
    for name, values in [("input", x), ("target", target)]:
        message = f"all elements of {name} should be between 0 and 1"
        x = provided(x, (values >= 0) & (values <= 1), message)
    loss = (target - 1) * torch.log1p(-x).clamp(min=-100) - target * x.log().clamp(min=-100)
    loss = loss if weight is None else loss * weight
    return loss if reduction == 0 else loss.mean() if reduction == 1 else loss.sum()


@rewrites("soft_margin_loss_backward")
def _soft_margin_gradient(gradient: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    """PyTorch's decomposition subtracts 1 from a sigmoid, which cancels at a large margin."""
    return -gradient * target * torch.sigmoid(-target * x) / (x.numel() if reduction == 1 else 1)


@rewrites("multilabel_margin_loss_forward")
def _multilabel_margin_loss(x: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    """PyTorch's decomposition gives one sample's loss a dimension that its kernel does not."""
    is_sound = (target >= -1) & (target < x.shape[-1] if x.dim() else target < 1)
    target = provided(target, is_sound, "a target is out of range")
    loss, is_target = torch._decomp.decompositions.multilabel_margin_loss_forward(
        x, target, reduction
    )
    return loss if x.dim() > 1 else loss.reshape(()), is_target


@rewrites("put")
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put((index.flatten(),), source.flatten(), accumulate).view(x.shape)


def _median(x: Tensor, dim: int, keepdim: bool, skips_nan: bool) -> tuple[Tensor, ...]:
    if x.dim() == 0:
        return x.clone(), x.new_zeros((), dtype=torch.long)
    count = (~x.isnan()).sum(dim, keepdim=True)
    middle = ((count - 1) // 2).clamp(min=0)
    place = middle if skips_nan else torch.where(count < x.shape[dim], count, middle)
    parts = (part.gather(dim, place) for part in x.sort(dim=dim, stable=True))
    return tuple(part if keepdim else part.squeeze(dim) for part in parts)


def _register_median(name: str) -> None:
    skips_nan = name == "nanmedian"
    rewrites(name)(lambda x: _median(x.flatten(), 0, False, skips_nan)[0])
    rewrites(f"{name}.dim")(lambda x, dim, keepdim=False: _median(x, dim, keepdim, skips_nan))


_register_median("median")
_register_median("nanmedian")


@rewrites("multinomial")
def _multinomial(weights: Tensor, count: int, replacement: bool = False, **random: Any) -> Tensor:
    """A race of exponential clocks, whose rates are the weights."""
    is_sound = (weights >= 0) & (weights < math.inf) & (weights.sum(-1, keepdim=True) > 0)
    message = "probabilities must be finite and not negative, and their sum must be above 0"
    weights = provided(weights, is_sound, message)
    rates = (
        weights.float().unsqueeze(-2).expand(*weights.shape[:-1], count, -1)
        if replacement
        else weights.float()
    )
    speeds: Tensor = rates / torch.ops.aten.exponential(rates, **random)
    if replacement or count == 1:
        return speeds.argmax(-1, keepdim=not replacement)
    return speeds.topk(count).indices


@rewrites("addbmm")
def _add_products(x: Tensor, a: Tensor, b: Tensor, **factors: Any) -> Tensor:
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), **factors)


@rewrites("triangular_solve")
def _triangular_solve(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    solution = torch.linalg.solve_triangular(
        a.mT if transpose else a, b, upper=upper != transpose, unitriangular=unitriangular
    )
    return solution, a.expand(*solution.shape[:-2], -1, -1).clone()


@rewrites("linalg_cholesky")
def _cholesky(x: Tensor, *, upper: bool = False) -> Any:
    """PyTorch's own checks for errors by an operator with a side effect, which export threads."""
    return torch.linalg.cholesky_ex(x, upper=upper, check_errors=True).L


@rewrites("cholesky_solve")
def _cholesky_solve(b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    lower = factor.mT if upper else factor
    half = torch.linalg.solve_triangular(lower, b, upper=False)
    solution: Tensor = torch.linalg.solve_triangular(lower.mT, half, upper=True)
    return solution


@rewrites("cholesky_inverse")
def _cholesky_inverse(factor: Tensor, upper: bool = False) -> Tensor:
    identity = torch.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
    return _cholesky_solve(identity.expand(factor.shape), factor, upper)


@rewrites("adaptive_max_pool2d_backward")
def _adaptive_max_gradient(gradient: Tensor, x: Tensor, indices: Tensor) -> Tensor:
    planes = x.new_zeros(x.shape).flatten(-2)
    return planes.scatter_add(-1, indices.flatten(-2), gradient.flatten(-2)).view(x.shape)


@rewrites("max_unpool2d", "max_unpool3d")
def _unpool(x: Tensor, indices: Tensor, size: Sequence[int], *_: Any) -> Tensor:
    """Each plane by itself, so that an index cannot reach into the next."""
    rank = len(size)
    planes = x.new_zeros(*x.shape[:-rank], math.prod(size))
    return torch.unflatten(planes.scatter(-1, indices.flatten(-rank), x.flatten(-rank)), -1, size)


@rewrites("linspace.Tensor_Tensor", "linspace.Tensor_Scalar", "linspace.Scalar_Tensor")
def _linspace(start: Any, end: Any, steps: int, *, dtype: Any = None, **options: Any) -> Any:
    if dtype is not None and not dtype.is_floating_point:
        raise Unsupported("PyTorch computes its integers in f64")
    return torch._refs.linspace(start, end, steps, dtype=dtype, **options)


@rewrites("repeat_interleave.Tensor")
def _repeated_positions(counts: Tensor, *, output_size: int | None = None) -> Tensor:
    if output_size is None:
        raise Unsupported("its shape depends on data; pass output_size")
    is_sound = (counts >= 0) & (counts.sum() == output_size)
    counts = provided(counts, is_sound, "repeats must not be negative, and must sum to output_size")
    positions = torch.arange(output_size, device=counts.device)
    return torch.searchsorted(counts.cumsum(0), positions, right=True).to(counts.dtype)


@rewrites("angle")
def _angle(x: Tensor) -> Tensor:
    if x.is_complex():
        raise Unsupported(f"unsupported type {x.dtype}")
    return torch.where(x.isnan(), x, (x < 0) * math.pi).to(torch.result_type(x, 1.0))
