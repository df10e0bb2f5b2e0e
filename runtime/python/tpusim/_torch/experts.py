"""The operators of mixture-of-experts layers: counting each expert's rows, and grouped products."""

import dataclasses

import torch
from torch import Tensor

from tpusim._torch.assertions import provided
from tpusim._torch.graph import Unsupported, Value, dot
from tpusim._torch.indexing import take
from tpusim._torch.registry import LOWERINGS, Call, lowers, lowers_optional, rewrites

# Up to here, comparing each element with every bin is faster than scattering it.
_MOST_COMPARED_BINS = 2048


def _ragged_dot(
    call: Call, lhs: Value, rhs: Value, ends: Value, *, ragged: int, contracted: tuple[int, int]
) -> Value:
    """`ends` are where the groups of the left operand's dimension `ragged` end."""
    sizes = ends - ends.pad([1], [-1], 0) if ends.shape[0] > 1 else ends
    left, right = contracted
    if ragged == left:
        shape = [*ends.shape, lhs.shape[1 - left], rhs.shape[1 - right]]
    else:
        shape = [lhs.shape[ragged], rhs.shape[3 - right]]
    properties = (
        f"ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [{left}], "
        f"rhs_contracting_dimensions = [{right}], lhs_ragged_dimensions = [{ragged}], "
        f"rhs_group_dimensions = {[] if ragged == left else [0]}>"
    )
    return call.graph.emit("chlo.ragged_dot", [lhs, rhs, sizes], shape, call.dtype, properties)


# Hugging Face exports experts that are not bf16 with an operator of its own.
@lowers_optional("transformers", "grouped_mm_fallback")
@lowers("_grouped_mm")
def grouped_product(
    call: Call, a: Value, b: Value, offs: Value | None = None, bias: Value | None = None,
    out_dtype: torch.dtype | None = None,
) -> Value:  # fmt: skip
    """PyTorch leaves the part of the result beyond the last offset undefined. Here it is zero."""
    if bias is not None:
        raise Unsupported("PyTorch defines no bias for a grouped product; add it afterwards")
    if offs is None:
        return dot(a, b, call.compute_dtype, (2, 1), [0])
    if a.rank == 3:
        return _ragged_dot(call, b, a, offs, ragged=1, contracted=(0, 2)).permute([1, 0])
    if b.rank == 3:
        return _ragged_dot(call, a, b, offs, ragged=0, contracted=(1, 1))
    return _ragged_dot(call, a, b, offs, ragged=1, contracted=(1, 0))


def rows_by_group(table: Value, ends: Value, count: int) -> Value:
    """For each of `count` rows, the row of `table` that has its group's number."""
    places = table.graph.iota((count, ends.shape[0]), 0, ends.dtype)
    groups = places.compare("GE", ends).to(torch.int32).reduce("add", [1])
    return take(table, {0: groups.reshape((count,))}, 0)


@torch.library.custom_op("tpusim::grouped_linear", mutates_args=(), device_types="cpu")
def grouped_linear(x: Tensor, weights: Tensor, biases: Tensor | None, ends: Tensor) -> Tensor:
    """Each group of rows goes through its own linear layer. Unlike `_grouped_mm`, it takes any
    types and strides."""
    pieces = enumerate(x.tensor_split(ends[:-1]))
    linear = torch.nn.functional.linear
    return torch.cat(
        [linear(p, weights[i], biases if biases is None else biases[i]) for i, p in pieces]
    )


grouped_linear.register_fake(lambda x, weights, *_: x.new_empty(x.shape[0], weights.shape[1]))


def _grouped_linear(
    call: Call, x: Value, weights: Value, biases: Value | None, ends: Value
) -> Value:
    if biases is None:
        return _ragged_dot(call, x, weights, ends, ragged=0, contracted=(1, 2))
    wide = dataclasses.replace(call, dtype=call.compute_dtype)
    return _grouped_linear(wide, x, weights, None, ends) + rows_by_group(biases, ends, x.shape[0])


LOWERINGS[torch.ops.tpusim.grouped_linear.default] = _grouped_linear


@rewrites("histc")
def histogram(x: Tensor, bins: int = 100, low: float = 0, high: float = 0) -> Tensor:
    """Floats find their bins as on the CPU, and integers as on a GPU, since the CPU takes none."""
    values = x.flatten() if x.is_floating_point() else x.flatten().long()
    if low != high or x.numel() == 0:
        first, last = values.new_full((), low), values.new_full((), high)
    else:
        first, last = values.amin(), values.amax()
        first = provided(
            first, first.isfinite() & last.isfinite(), "histc: the range is not finite"
        )
        is_point = (first == last).to(values.dtype)
        first, last = first - is_point, last + is_point
    scaled, span = (values - first) * bins, last - first
    places = scaled / span if x.is_floating_point() else scaled // span
    is_counted = (values >= first) & (values <= last)
    places = torch.where(is_counted, places.int().clamp(0, bins - 1), bins)
    if bins <= _MOST_COMPARED_BINS:
        numbers = torch.arange(bins, dtype=places.dtype, device=x.device)
        return (numbers[:, None] == places).sum(1, dtype=places.dtype).to(x.dtype)
    counts = places.new_zeros(bins + 1).index_add(0, places, torch.ones_like(places))
    return counts[:bins].to(x.dtype, copy=True)
