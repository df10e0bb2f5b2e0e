"""Lowers one ATen operator, for the importer and the device alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tpusim._torch import (  # noqa: F401
    assertions,
    attention,
    bags,
    contractions,
    custom,
    elementwise,
    experts,
    indexing,
    movement,
    ordering,
    pooling,
    quantized,
    randomness,
    reductions,
    resizing,
    sampling,
    strides,
    windows,
)
from tpusim._torch.graph import Graph, Value
from tpusim._torch.registry import LOWERINGS, Call, Lowering

__all__ = ["LOWERINGS", "lower"]


def lower(
    graph: Graph, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], examples: Sequence[Any],
    lowering: Lowering | None = None,
) -> list[Value | None]:  # fmt: skip
    """`examples` are tensors like the results, or None. `lowering` replaces the operator's own."""
    filled = [example for example in examples if example is not None and example.numel() > 0]
    results: list[Value | None] = []
    if filled or all(example is None for example in examples):
        first = torch.empty(0, device="meta") if examples[0] is None else examples[0]
        call = Call(
            graph, tuple(first.shape), first.dtype, first.dim() > 1 and first.stride(1) == 1
        )
        lowered = (lowering or LOWERINGS[op])(call, *args, **kwargs)
        results = list(lowered) if isinstance(lowered, Sequence) else [lowered]
    results += [None] * len(examples)

    def shaped(result: Value | None, example: Any) -> Value | None:
        if example is None:
            return None
        if example.numel() == 0:
            return graph.full(example.shape, 0, example.dtype)
        return result and result.to(example.dtype).reshape(example.shape)

    return list(map(shaped, results, examples))
