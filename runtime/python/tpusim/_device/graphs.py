"""Gathers recorded calls into one StableHLO program."""

import hashlib
import re
from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any

import torch

from tpusim._device.callers import Caller
from tpusim._device.nodes import Node, RecordedCall, Spec
from tpusim._torch.graph import quoted, tensor_type

_NUMBER_TYPES = {"reals": torch.float32, "integers": torch.int64}
# Callers on different lines share a program, so its text has a call's number in place of its line.
_CALL_FILE = "<tpusim call>"
_CALL_PLACE = re.compile(rf"{_CALL_FILE}:(\d+)")
# Of all faults, only a failed check repeats its place at the start of its message.
_FAILED_CHECK = re.compile(rf": {_CALL_FILE}:(\d+): ")


def calls_for(outputs: Sequence[Node], *, by_values: bool = False) -> list[RecordedCall]:
    """The calls that the outputs depend on, in order. `by_values` ignores unread operands."""
    calls: dict[int, RecordedCall] = {}
    stack: list[Any] = list(outputs)
    while stack:
        call = getattr(stack.pop(), "origin", None)
        if isinstance(call, RecordedCall) and call.serial not in calls:
            calls[call.serial] = call
            stack += compress(call.operands, call.function.reads) if by_values else call.operands
    return [calls[serial] for serial in sorted(calls)]


def not_reached(nodes: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """Those of the nodes that are yet to be computed, and whose values the outputs do not need."""
    reached = {call.serial for call in calls_for(outputs, by_values=True)} if nodes else set()
    return [
        n for n in nodes if isinstance(n.origin, RecordedCall) and n.origin.serial not in reached
    ]


class RecordedGraph:
    """Numbers are gathered into two inputs, so that new values need no new program."""

    def __init__(self, outputs: Sequence[Node], donated: Collection[Node]) -> None:
        self.calls = calls_for(outputs)
        self.inputs: list[Node] = []
        self.numbers: dict[str, list[float]] = {name: [] for name in _NUMBER_TYPES}
        self._positions = {call.serial: i for i, call in enumerate(self.calls)}
        self._input_names: dict[tuple[Any, ...], str] = {}
        self.operands = [[self._name(operand) for operand in call.operands] for call in self.calls]
        self._results = [(self._name(node), node.spec) for node in outputs]
        self._donated = {self._input_names.get(self._identity(node)) for node in donated}
        self.ending = (
            tuple(n for n, _ in self._results),
            tuple(sorted(filter(None, self._donated))),
        )
        structure = ([call.function.digest for call in self.calls], self.operands, self.ending)
        self.key = hashlib.sha256(repr(structure).encode()).hexdigest()

    def with_sources(self, text: str) -> str:
        """Puts this graph's source lines where the compiler has named calls."""

        def source(place: re.Match[str]) -> str:
            file, line = self.calls[int(place[1]) - 1].source
            return f"{file}:{line}" if line else file

        return _CALL_PLACE.sub(source, text)

    def place_of(self, source: str) -> Caller:
        """Takes the source line of one of the program's kernels."""
        call = _CALL_PLACE.fullmatch(source)
        return self.calls[int(call[1]) - 1].place() if call else Caller("")

    def calls_spoiled_by(self, fault: str) -> frozenset[int]:
        """The serials of the call whose check has failed, if any, and of those that need it."""
        if not (check := _FAILED_CHECK.search(fault)):
            return frozenset()
        spoiled = {self.calls[int(check[1]) - 1].serial}
        for call in self.calls:
            origins = (operand.origin for operand in call.operands if isinstance(operand, Node))
            if any(
                isinstance(origin, RecordedCall) and origin.serial in spoiled for origin in origins
            ):
                spoiled.add(call.serial)
        return frozenset(spoiled)

    @staticmethod
    def _identity(node: Node) -> tuple[Any, ...]:
        return id(node.origin), node.index, node.spec

    def _name(self, operand: Node | int | float) -> str:
        if not isinstance(operand, Node):
            kind = "reals" if isinstance(operand, float) else "integers"
            self.numbers[kind].append(operand)
            return f"%{kind}_{len(self.numbers[kind]) - 1}"
        if isinstance(operand.origin, RecordedCall):
            return f"%call{self._positions[operand.origin.serial]}#{operand.index}"
        if (identity := self._identity(operand)) not in self._input_names:
            self._input_names[identity] = f"%arg{len(self.inputs)}"
            self.inputs.append(operand)
        return self._input_names[identity]

    def number_tensors(self) -> dict[str, torch.Tensor]:
        wide = {"reals": torch.float64, "integers": torch.int64}
        return {
            kind: torch.tensor(values, dtype=wide[kind], device="cpu").to(_NUMBER_TYPES[kind])
            for kind, values in self.numbers.items()
            if values
        }

    def text(self) -> str:
        arguments, body = [], []
        for node in self.inputs:
            name = self._name(node)
            arguments.append(
                f"{name}: {_types([node.spec])}{' {tpu.donated}' * (name in self._donated)}"
            )
        for kind, tensor in self.number_tensors().items():
            every, one, scalar = (tensor_type(s, tensor.dtype) for s in (tensor.shape, [1], []))
            arguments.append(f'%{kind}: {every} {{tpu.name = "{kind}"}}')
            for i in range(len(tensor)):
                body.append(
                    f"%{kind}.{i} = stablehlo.slice %{kind} [{i}:{i + 1}] : ({every}) -> {one}"
                )
                body.append(f"%{kind}_{i} = stablehlo.reshape %{kind}.{i} : ({one}) -> {scalar}")
        for i, (call, operands) in enumerate(zip(self.calls, self.operands, strict=True)):
            function = call.function
            body.append(
                f"%call{i}:{len(function.results)} = call @f{function.digest[:16]}"
                f"({', '.join(operands)}) : ({_types(function.operands)}) -> "
                f"({_types(function.results)}) "
                f"loc({quoted(function.name)}({quoted(_CALL_FILE)}:{i + 1}:0))"
            )
        results = _types([spec for _, spec in self._results])
        functions = {call.function.digest: call.function.text for call in self.calls}
        return "\n".join([
            f"func.func @main({', '.join(arguments)}) -> ({results}) {{",
            *body,
            f"return {', '.join(self.ending[0])} : {results}\n}}",
            *(f"func.func private @f{digest[:16]}{text}" for digest, text in functions.items()),
        ])  # fmt: skip


def _types(specs: Sequence[Spec]) -> str:
    return ", ".join(tensor_type(*spec) for spec in specs)
