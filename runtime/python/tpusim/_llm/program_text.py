"""Records one step of a model, and writes it as a sharded StableHLO program."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._export.utils import _compiling_state_context

from tpusim._errors import BadInput, Error, first_line
from tpusim._llm.layouts import Axes, Layout, Spec
from tpusim._torch.graph import (
    Graph,
    Unsupported,
    Value,
    names_of,
    quoted,
    tensor_type,
    types_of,
)
from tpusim._torch.recording import Recorder, memory_of

_DEPTH = re.compile(r"lhs_contracting_dimensions = \[(\d+)\]")


def _refuse_randomness() -> Value:
    raise Unsupported("the model draws random numbers")


class _CountingGraph(Graph):
    macs = 0.0
    """Of all matrix products so far."""

    def emit(
        self, op: str, operands: Sequence[Value], shape: Sequence[int], dtype: torch.dtype,
        properties: str = "", region: str = "",
    ) -> Value:  # fmt: skip
        if op in ("dot_general", "chlo.ragged_dot") and (depth := _DEPTH.search(properties)):
            self.macs += math.prod(shape) * operands[0].shape[int(depth[1])]
        return super().emit(op, operands, shape, dtype, properties, region)


class _Port(NamedTuple):
    """An argument or a result. Its value is the part that the recorded code sees."""

    value: Value
    spec: Spec
    marks: tuple[str, ...]


def _spell(spec: Spec) -> str:
    dims = ("{" + ", ".join(map(quoted, axes)) + "}" for axes in spec)
    return f"<@mesh, [{', '.join(dims)}]>"


class StepRecorder(Recorder):
    graph: _CountingGraph

    def __init__(self, layout: Layout, *, spare_capacity: float = 1) -> None:
        super().__init__(_CountingGraph(_refuse_randomness))
        self.layout = layout
        self.spare_capacity = spare_capacity
        """How many tokens one chip can send to another's experts, as a multiple of the mean."""
        self.query_length = 0
        """How many tokens of each sequence the step takes."""
        self.offloaded: list[Tensor] | None = None
        """While a layer offloads its attention's inputs, they are appended to this."""
        self._arguments: list[_Port] = []
        self._results: list[_Port] = []
        self._groups: dict[Axes, str] = {}

    def argument(
        self, name: str, part: Sequence[int], dtype: torch.dtype, spec: Spec, *marks: str
    ) -> Tensor:
        value = Value(self.graph, f"%arg{len(self._arguments)}", tuple(part), dtype)
        self._arguments.append(_Port(value, spec, (f"tpu.name = {quoted(name)}", *marks)))
        return self.tensor_of(value)

    def result(self, name: str, tensor: Tensor, spec: Spec) -> None:
        self._results.append(_Port(self.read(tensor), spec, (f"tpu.name = {quoted(name)}",)))

    def groups_along(self, axes: Axes) -> str:
        """An alias of the attribute that lists them."""
        return self._groups.setdefault(axes, f"#along_{'_'.join(axes)}")

    @contextlib.contextmanager
    def recording(self, model: Any) -> Iterator[None]:
        """Transformers asks whether it is being traced, and then takes no branch on values."""

        def leave(*_: Any) -> None:
            self.modules.pop()

        with contextlib.ExitStack() as stack:
            for path, module in model.named_modules():
                for hook in (
                    module.register_forward_pre_hook(lambda *_, p=path: self.modules.append(p)),
                    module.register_forward_hook(leave),
                ):
                    stack.callback(hook.remove)
            try:
                with _compiling_state_context(), self:
                    yield
            except Error:
                raise
            except Exception as error:
                raise BadInput(
                    f"cannot record {self.modules[-1] or type(model).__name__}: the model raises "
                    f"{type(error).__name__}: {first_line(error)}"
                ) from error

    def text(self) -> str:
        layout, lines = self.layout, []
        lines += [f"{alias} = loc({place.mlir()})" for place, alias in self.locations.items()]
        for axes, alias in self._groups.items():
            groups = layout.groups(axes)
            kind = tensor_type((len(groups), len(groups[0])), torch.int64)
            lines.append(f"{alias} = dense<{groups}> : {kind}")
        if layout.sizes:
            mesh = ", ".join(f'"{axis}"={size}' for axis, size in layout.sizes.items())
            lines.append(f"sdy.mesh @mesh = <[{mesh}]>")
        # In a manual region, the names that the recorded ops use are those of its own arguments.
        prefix = "%whole" if layout.manual else "%arg"
        arguments = (f"{prefix}{i}: {self._declared(p)}" for i, p in enumerate(self._arguments))
        results = ", ".join(map(self._declared, self._results))
        lines.append(f"func.func @main({', '.join(arguments)}) -> ({results}) {{")
        values = [port.value for port in self._results]
        returned = f"return {names_of(values)} : {types_of(values)}"
        body = self._in_manual_region(returned) if layout.manual else [*self.graph.lines, returned]
        return "\n".join([*lines, *body, "}\n"])

    def _whole_type(self, port: _Port) -> str:
        return tensor_type(self.layout.whole_of(port.value.shape, port.spec), port.value.dtype)

    def _declared(self, port: _Port) -> str:
        sharding = [f"sdy.sharding = #sdy.sharding{_spell(port.spec)}"] if self.layout.sizes else []
        return f"{self._whole_type(port)} {{{', '.join([*port.marks, *sharding])}}}"

    def _in_manual_region(self, returned: str) -> list[str]:
        ins, outs = self._arguments, self._results
        in_specs, out_specs = (", ".join(_spell(p.spec) for p in ports) for ports in (ins, outs))
        in_types, out_types = (", ".join(map(self._whole_type, ports)) for ports in (ins, outs))
        operands = ", ".join(f"%whole{i}" for i in range(len(ins)))
        parts = ", ".join(f"{port.value.name}: {port.value.type}" for port in ins)
        return [
            f"%out:{len(outs)} = sdy.manual_computation({operands}) in_shardings=[{in_specs}] "
            f"out_shardings=[{out_specs}] "
            f"manual_axes={{{', '.join(map(quoted, self.layout.manual))}}} ({parts}) {{",
            *self.graph.lines,
            f"sdy.{returned}",
            f"}} : ({in_types}) -> ({out_types})",
            f"return {', '.join(f'%out#{i}' for i in range(len(outs)))} : {out_types}",
        ]


def recorder_of(tensor: Tensor) -> StepRecorder:
    recorder = memory_of(tensor).recorder
    assert isinstance(recorder, StepRecorder)
    return recorder
