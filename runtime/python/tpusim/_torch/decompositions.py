"""How the operators without a lowering are put together from others."""

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import torch
import torch._refs.nn.functional
import torch._refs.special
from torch._decomp import decomposition_table

from tpusim._torch.graph import Unsupported
from tpusim._torch.lowering import LOWERINGS
from tpusim._torch.rewrites import REWRITES

_ACTIVE: contextvars.ContextVar[tuple[Any, ...]] = contextvars.ContextVar("active", default=())
# Some call themselves on a simpler case. Beyond that, they go round in a circle.
_MOST_REENTRIES = 3
_TENSOR_OPTIONS = frozenset(["dtype", "layout", "device", "pin_memory"])


def is_decomposing() -> bool:
    return bool(_ACTIVE.get())


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """Each raises Unsupported where it cannot be finished."""
    table = {op: f for op, f in decomposition_table.items() if _is_plain(op)}
    # PyTorch's references end in primitives, each of which knows its ATen operator.
    for primitive in vars(torch._prims).values():
        if _is_plain(primitive) and hasattr(primitive, "impl_aten"):
            table[primitive] = primitive.impl_aten
    table |= REWRITES
    return {op: _guarded(op, function) for op, function in table.items() if op not in LOWERINGS}


def _is_plain(op: Any) -> bool:
    """Whether it leaves its arguments alone, or is batch norm, which has no other form."""
    schema = op._schema if isinstance(op, torch._ops.OpOverload) else None
    return schema is not None and (not schema.is_mutable or schema.name.endswith("norm_legit"))


def _guarded(op: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    def decompose(*args: Any, **kwargs: Any) -> Any:
        active = _ACTIVE.get()
        if active.count(op) > _MOST_REENTRIES:
            raise Unsupported(f"unsupported operator {op}")
        token = _ACTIVE.set((*active, op))
        try:
            return function(*args, **kwargs)
        finally:
            _ACTIVE.reset(token)

    return decompose


@functools.cache
def functional_form(op: Any) -> tuple[Any, list[str]]:
    """The operator that returns what this one writes, and the names of its `out` arguments."""

    def signature(overload: Any) -> list[tuple[str, str]]:
        arguments = [a for a in overload._schema.arguments if not a.is_out]
        return [(a.name, str(a.type)) for a in arguments if a.name not in _TENSOR_OPTIONS]

    written = [argument.name for argument in op._schema.arguments if argument.is_out]
    stem = op._opname.removesuffix("_").replace("__i", "__", 1) + "_" * op._opname.endswith("__")
    for name in (stem, f"{stem}_functional") if op._schema.is_mutable else ():
        packet = getattr(getattr(torch.ops, op.namespace), name, None)
        for overload in packet.overloads() if packet else ():
            other = getattr(packet, overload)
            if not other._schema.is_mutable and signature(other) == signature(op):
                return other, written
    return None, written
