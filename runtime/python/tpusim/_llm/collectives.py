"""Collectives along a layout's manual axes and copies along the others, with their gradients."""

from typing import Any

import torch
from torch import Tensor

from tpusim._llm.layouts import Axes
from tpusim._llm.program_text import recorder_of
from tpusim._torch.graph import Value, combiner_region, quoted

_ACROSS_PARTITIONS = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"


def _collective(op: str, x: Tensor, axes: Axes, shape: list[int], *properties: str) -> Tensor:
    if not axes:
        return x
    recorder = recorder_of(x)
    properties += (_ACROSS_PARTITIONS, f"replica_groups = {recorder.groups_along(axes)}")
    properties += ("use_global_device_ids",) * (op != "all_to_all")
    region = combiner_region("add", x.dtype) if "reduce" in op else ""

    def emit(value: Value) -> Value:
        return value.graph.emit(op, [value], shape, value.dtype, ", ".join(properties), region)

    result: Tensor = recorder.apply(op, emit, x)
    return result


def all_reduce(x: Tensor, axes: Axes) -> Tensor:
    return _collective("all_reduce", x, axes, list(x.shape))


class Gathered(torch.autograd.Function):
    """A weight, gathered along `dim`. Its gradient is summed over those axes and the `copies`."""

    @staticmethod
    def forward(context: Any, part: Tensor, dim: int, axes: Axes, copies: Axes) -> Tensor:
        context.layout = list(part.shape), dim, axes, copies
        shape = list(part.shape)
        if axes:
            shape[dim] *= recorder_of(part).layout.count(axes)
        return _collective("all_gather", part, axes, shape, f"all_gather_dim = {dim} : i64")

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        shape, dim, axes, copies = context.layout
        cut = f"scatter_dimension = {dim} : i64"
        part = _collective("reduce_scatter", gradients[0], axes, shape, cut)
        return all_reduce(part, copies), None, None, None


class Exchanged(torch.autograd.Function):
    """Entry i of the first dimension goes to chip i of the axis expert."""

    @staticmethod
    def forward(_context: Any, x: Tensor) -> Tensor:
        dims = [f"{name}_dimension = 0 : i64" for name in ("split", "concat")]
        count = f"split_count = {x.shape[0]} : i64"
        return _collective("all_to_all", x, ("expert",), list(x.shape), *dims, count)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return Exchanged.forward(context, gradients[0])


class _ByQueries(torch.autograd.Function):
    """Shards a tensor's heads as those of the queries are. tpuc would rather gather the queries."""

    @staticmethod
    def forward(_context: Any, x: Tensor) -> Tensor:
        recorder = recorder_of(x)
        axes = ", ".join(map(quoted, recorder.layout.of_cache(x.shape)[1]))
        sharding = f"sharding = #sdy.sharding<@mesh, [{{?}}, {{{axes}}}, {{?}}, {{?}}]>"

        def emit(value: Value) -> Value:
            return value.graph.emit("sdy.sharding_constraint", [value], x.shape, x.dtype, sharding)

        sharded: Tensor = recorder.apply("attention", emit, x)
        return sharded

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _ByQueries.forward(context, gradients[0])


def with_copied_heads(x: Tensor) -> Tensor:
    """Keys or values with each head once for each chip that needs it, unless they are so."""
    if (copies := recorder_of(x).layout.head_copies.get(x.shape[1], 1)) == 1:
        return x
    copied: Tensor = _ByQueries.apply(x[:, :, None].expand(-1, -1, copies, -1, -1).flatten(1, 2))
    return copied
