"""Collectives along a layout's manual axes, with their gradients."""

from typing import Any

import torch
from torch import Tensor

from tpusim._llm.layouts import Axes
from tpusim._llm.program_text import recorder_of
from tpusim._torch.graph import Value, combiner_region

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
