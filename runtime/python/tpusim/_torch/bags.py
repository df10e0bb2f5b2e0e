"""`embedding_bag` and its gradients. The work is in proportion to the number of indices."""

from typing import Any

import torch
from torch import Tensor

from tpusim._torch.graph import Unsupported, Value, identity_of
from tpusim._torch.indexing import put, take
from tpusim._torch.reductions import running
from tpusim._torch.registry import LOWERINGS, Call, rewrites
from tpusim._torch.taps import sum_of_taps

# PyTorch's numbers for the modes.
_SUM, _MEAN, _MAX = range(3)


@torch.library.custom_op("tpusim::combine_bags", mutates_args=(), device_types="cpu")
def _combine_bags(
    table: Tensor, indices: Tensor, offsets: Tensor, mode: int, weights: Tensor | None,
    has_end: bool, padding_idx: int,
) -> Tensor:  # fmt: skip
    """The first result of `embedding_bag`. Unlike a rewrite, a lowering sees how offsets arose."""
    arguments = (table, indices, offsets, False, mode, False, weights, has_end, padding_idx)
    result: Tensor = torch.ops.aten._embedding_bag_forward_only(*arguments)[0]
    return result


@_combine_bags.register_fake
def _shape_of_bags(table: Tensor, _indices: Tensor, offsets: Tensor, *options: Any) -> Tensor:
    return table.new_empty(len(offsets) - options[2], table.shape[1])


def _combined(
    call: Call, table: Value, indices: Value, offsets: Value, mode: int, weights: Value | None,
    _has_end: bool, padding_idx: int,
) -> Value:  # fmt: skip
    graph, bags, (count,) = call.graph, call.shape[0], indices.shape
    if count == 0:
        return graph.full(call.shape, 0, call.dtype)
    # A matrix of indices comes as a vector, with evenly spaced offsets.
    is_matrix = count % bags == 0 and graph.progressions.get(offsets) == (0, count // bags)
    indices = indices.reshape((bags, count // bags)) if is_matrix else indices
    rows, column = take(table, {0: indices}, 0, checked=True), (*indices.shape, 1)
    is_real = indices.compare("NE", padding_idx).reshape(column)
    weights = weights and weights.widened().reshape(column)
    op = "maximum" if mode == _MAX else "add"
    if is_matrix:
        sizes = is_real.to(torch.int32).reduce("add", [1], keep=False)
        if mode == _MAX:
            total = rows.where(is_real, identity_of(op, rows.dtype)).reduce(op, [1], keep=False)
        else:
            total = sum_of_taps(rows, 1, is_real if padding_idx >= 0 else None, weights)
    else:
        if (bounds := offsets.shape[0]) > 1:
            rises = offsets.slice(0, 1, bounds).compare("GE", offsets.slice(0, 0, bounds - 1))
            graph.require(rises, "embedding_bag: an offset is below the one before it")
        # Each offset starts the next bag. What lies in none goes to one more, which is cut off.
        starts = put(
            graph.full([count + 1], 0, torch.int32), {0: offsets}, 0, offsets.like(1), "add"
        )
        bag = running("add", starts, 0).slice(0, 0, count) - 1
        bag = bag.where(is_real.reshape([count]) & bag.compare("GE", 0), bags)

        def by_bag(values: Value, op: str) -> Value:
            start = graph.full(
                (bags + 1, values.shape[1]), identity_of(op, values.dtype), values.dtype
            )
            return put(start, {0: bag}, 0, values, op).slice(0, 0, bags)

        sizes = by_bag(is_real.to(torch.int32), "add")
        total = by_bag(rows if mode == _MAX else rows.widened().scaled(weights or 1), op)
    if mode == _MAX:
        return total.where(sizes.compare("GT", 0), 0)
    return total / sizes.apply("maximum", 1) if mode == _MEAN else total


LOWERINGS[torch.ops.tpusim.combine_bags.default] = _combined


def _bag_numbers(indices: Tensor, offsets: Tensor) -> Tensor:
    starts = offsets.new_zeros(len(indices) + 1).index_add(0, offsets, torch.ones_like(offsets))
    return starts.cumsum(0)[:-1] - 1


@rewrites("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(
    table: Tensor, indices: Tensor, offsets: Tensor, _scale: bool = False, mode: int = _SUM,
    _sparse: bool = False, per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False, padding_idx: int = -1,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Also gives each index's bag, each bag's size, and the index that each maximum came from."""
    result = _combine_bags(
        table, indices, offsets, mode, per_sample_weights, include_last_offset, padding_idx
    )
    bag, is_real, count = _bag_numbers(indices, offsets), indices != padding_idx, len(indices)
    sizes = bag.new_zeros(len(offsets)).index_add(0, bag, is_real.long())[: len(result)]
    chosen = sizes
    if mode == _MAX:
        rows, largest = table.index_select(0, indices), _with_empty_bag(result)[bag]
        positions = torch.arange(count, device=table.device)[:, None]
        places = torch.where((rows == largest) & is_real[:, None], positions, count)
        firsts = places.new_full((len(offsets), table.shape[1]), count).index_reduce(
            0, bag, places, "amin"
        )
        chosen = _with_empty_bag(indices)[firsts[: len(result)]]
    return result, *(numbers.to(offsets.dtype, copy=True) for numbers in (bag, sizes, chosen))


def _with_empty_bag(x: Tensor) -> Tensor:
    """One more row, of zeros, for the indices after the last offset."""
    return torch.cat([x, x.new_zeros(1, *x.shape[1:])])


@rewrites("_embedding_bag_backward")
def _table_gradient(
    gradient: Tensor, indices: Tensor, offsets: Tensor, _bag: Tensor, sizes: Tensor, chosen: Tensor,
    length: int, scales_by_count: bool, mode: int, sparse: bool, weights: Tensor | None,
    padding_idx: int = -1,
) -> Tensor:  # fmt: skip
    if sparse or scales_by_count:
        raise Unsupported("its gradient cannot be sparse, or be scaled by frequency")
    zeros, sizes = gradient.new_zeros(length, gradient.shape[1]), sizes[: len(gradient), None]
    if mode == _MAX:
        return zeros.scatter_add(
            0, chosen[: len(gradient)].long(), torch.where(sizes > 0, gradient, 0)
        )
    gradient = gradient / sizes.clamp(min=1) if mode == _MEAN else gradient
    rows = _with_empty_bag(gradient).index_select(0, _bag_numbers(indices, offsets))
    rows = rows if weights is None else rows * weights[:, None]
    rows = rows if padding_idx < 0 else torch.where(indices[:, None] != padding_idx, rows, 0)
    return zeros.index_add(0, indices, rows)


@rewrites("_embedding_bag_per_sample_weights_backward")
def _weights_gradient(
    gradient: Tensor, table: Tensor, indices: Tensor, offsets: Tensor, _bag: Tensor, _mode: int,
    padding_idx: int = -1,
) -> Tensor:  # fmt: skip
    rows = _with_empty_bag(gradient).index_select(0, _bag_numbers(indices, offsets))
    sums = (rows.float() * table.index_select(0, indices)).sum(1).to(gradient.dtype)
    return torch.where(indices != padding_idx, sums, 0)
