"""Binds the dynamic dimensions of an exported program."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node

from tpusim._errors import BadInput, first_line

Shapes = Mapping[str, Sequence[int]]


def with_static_shapes(program: ExportedProgram, shapes: Shapes) -> ExportedProgram:
    """Exports it again at the given shapes. One input settles all that share its dimensions."""
    placeholders = program.graph.find_nodes(op="placeholder")
    specs = program.graph_signature.input_specs
    inputs = [n for n, s in zip(placeholders, specs, strict=True) if s.kind == InputKind.USER_INPUT]
    sizes = _solve(program, [node for node in inputs if _shape_of(node) is not None], shapes)
    if not any(isinstance(size, torch.SymInt) for n in inputs for size in _shape_of(n) or ()):
        return program

    bound = {node: [_bound(size, sizes) for size in _shape_of(node) or ()] for node in inputs}
    missing = [
        f"--shape {node.name}={'x'.join('N' if size is None else str(size) for size in shape)}"
        for node, shape in bound.items()
        if None in shape
    ]
    if missing:
        raise BadInput(
            f"the inputs have dynamic dimensions; pass {' '.join(missing)}, "
            "with a number for each N"
        )
    leaves = [_example(node.meta.get("val"), shape) for node, shape in bound.items()]
    args, kwargs = program.call_spec.in_spec.unflatten(leaves)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.export.export(program.module(), args, kwargs)
    except Exception as error:
        raise BadInput(f"the model does not take these shapes: {first_line(error)}") from error


def _shape_of(node: Node) -> Sequence[Any] | None:
    example = node.meta.get("val")
    return example.shape if isinstance(example, torch.Tensor) else None


def _example(old: Any, shape: Sequence[Any]) -> Any:
    if isinstance(old, torch.Tensor):
        return torch.empty(shape, dtype=old.dtype, device=old.device)
    return old.node.hint if isinstance(old, torch.SymInt) else old


def _bound(size: Any, sizes: Mapping[Any, int]) -> int | None:
    if not isinstance(size, torch.SymInt):
        return int(size)
    value = size.node.expr.subs(sizes)
    return None if value.free_symbols else int(value)


def _solve(program: ExportedProgram, inputs: Sequence[Node], shapes: Shapes) -> dict[Any, int]:
    """The value of each symbol. A dynamic dimension is `a * symbol + b`."""
    by_name = {f"arg{i}": node for i, node in enumerate(inputs)} | {n.name: n for n in inputs}
    sizes: dict[Any, int] = {}
    for name, shape in shapes.items():
        flag = f"--shape {name}={'x'.join(map(str, shape))}"
        if name not in by_name:
            raise BadInput(f"{flag} names no input; there are {', '.join(n.name for n in inputs)}")
        declared = _shape_of(by_name[name]) or ()
        for size, given in zip(declared, shape, strict=False):
            if _bound(size, sizes) is not None:
                continue
            expression = size.node.expr
            symbol = min(expression.free_symbols, key=str)
            offset, once = expression.subs(symbol, 0), expression.subs(symbol, 1)
            if not once.free_symbols:
                sizes[symbol] = int((given - offset) // (once - offset))
            # Export raises a lower bound of 0 or 1 to 2.
            allowed = program.range_constraints.get(expression)
            if allowed and (given > allowed.upper or 2 < allowed.lower > given):
                raise BadInput(f"{flag}: {given} is outside the exported range {allowed}")
        if (expected := [_bound(size, sizes) for size in declared]) != list(shape):
            spelled = "x".join("?" if size is None else str(size) for size in expected)
            raise BadInput(f"{flag} does not fit the input, which must be {spelled}")
    return sizes
