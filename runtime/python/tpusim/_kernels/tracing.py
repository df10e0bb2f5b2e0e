"""Writes a kernel as Pallas does, in Mosaic, but with StableHLO for its arithmetic."""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tpusim._errors import BadInput
from tpusim._kernels.language import MACHINE, AsyncCopy, Index, Ref
from tpusim._kernels.recording import Recorder
from tpusim._kernels.specs import Operand, Plan
from tpusim._torch.graph import TYPE_NAMES, Unsupported, Value, array, dot, quoted, tensor_type
from tpusim._torch.places import is_library

_MOSAIC_VERSION = 11
_SIGNED = {
    unsigned: signed
    for unsigned, name in TYPE_NAMES.items()
    for signed, other in TYPE_NAMES.items()
    if name == f"u{other}"
}


class _Name(NamedTuple):
    """A scalar or a memref. A `Value` will do for one."""

    name: str
    type: str


def _signless(dtype: torch.dtype) -> torch.dtype:
    return _SIGNED.get(dtype, dtype)


def _memref_type(operand: Operand, shape: Sequence[int]) -> str:
    inside = tensor_type(shape, _signless(operand.dtype)).removeprefix("tensor<").removesuffix(">")
    return f"memref<{inside}, #tpu.memory_space<{operand.space}>>"


def _signature(operands: Sequence[_Name | Value], results: Sequence[str]) -> str:
    return f"({', '.join(x.type for x in operands)}) -> ({', '.join(results)})"


class _Tracer:
    def __init__(self, plan: Plan) -> None:
        self.grid, self._plan = plan.grid, plan
        self._recorder = Recorder()
        self._graph = self._recorder.graph
        self._index: list[_Name] = []

    def run(self) -> str:
        plan = self._plan
        windows = [self._window(i, x) for i, x in enumerate([*plan.inputs, *plan.outputs])]
        kinds = ("parallel" if is_parallel else "arbitrary" for is_parallel in plan.parallel)
        attributes = (
            f"iteration_bounds = {array(plan.grid)}, scalar_prefetch = {len(plan.prefetched)}, "
            f"scratch_operands = {len(plan.scratch)}, window_params = [{', '.join(windows)}], "
            f"dimension_semantics = [{', '.join(f'#tpu.dimension_semantics<{k}>' for k in kinds)}]"
        )
        with self._function(f'sym_name = "main", {attributes}', plan.operands, plan.code) as refs:
            if plan.body(*refs) is not None:
                raise BadInput("a kernel's body returns nothing; it writes to its outputs")
            self._emit("func.return")
        header = f"module attributes {{stable_mosaic.version = {_MOSAIC_VERSION}}} {{"
        return "\n".join([header, *filter(None, self._graph.lines), "}"])

    def _window(self, number: int, operand: Operand) -> str:
        if operand.space == "hbm":
            return "{}"
        code = getattr(operand.index_map, "__code__", self._plan.code)
        with self._function(f'sym_name = "map{number}"', self._plan.prefetched, code) as scalars:
            index = operand.block_index(*map(self.program_id, range(len(self.grid))), *scalars)
            self._emit("func.return", list(map(self._integer, index)))
        return f"{{transform_indices = @map{number}}}"

    @contextlib.contextmanager
    def _function(
        self, attributes: str, operands: Sequence[Operand], code: CodeType
    ) -> Iterator[list[Ref]]:
        types = ["i32"] * len(self.grid) + [_memref_type(x, x.block_sizes) for x in operands]
        self._graph.lines.append('"stable_mosaic.func.func"() ({')
        with self._block(types) as arguments, self._recorder:
            self._index, blocks = arguments[: len(self.grid)], arguments[len(self.grid) :]
            yield list(map(Ref._of, operands, blocks))
        location = f"{quoted(code.co_filename)}:{code.co_firstlineno}:0"
        self._graph.lines.append(f"}}) {{{attributes}}} : () -> () loc({location})")

    @contextlib.contextmanager
    def _block(self, types: Sequence[str]) -> Iterator[list[_Name]]:
        arguments = self._names(types)
        self._graph.lines.append(f"^bb0({', '.join(f'{x.name}: {x.type}' for x in arguments)}):")
        with self._recorder.scope():
            yield arguments

    def _names(self, types: Sequence[str]) -> list[_Name]:
        """For the next line."""
        return [_Name(f"%v{len(self._graph.lines)}_{i}", kind) for i, kind in enumerate(types)]

    def _start(self, op: str, operands: Sequence[_Name | Value], results: Sequence[_Name]) -> str:
        self._recorder.locate(op.rpartition(".")[2])
        defined = f"{', '.join(x.name for x in results)} = " if results else ""
        return f'{defined}"stable_mosaic.{op}"({", ".join(x.name for x in operands)})'

    def _emit(
        self, op: str, operands: Sequence[_Name | Value] = (), kind: str = "", attributes: str = ""
    ) -> _Name:
        """Returns the result, if `kind` gives it a type."""
        types = [kind] if kind else []
        results = self._names(types)
        start, signature = self._start(op, operands, results), _signature(operands, types)
        self._graph.lines.append(
            f"{start} {{{attributes}}} : {signature} loc({self._graph.location})"
        )
        return results[0] if kind else _Name("", "")

    def _scalar(self, value: Value) -> _Name:
        single = value.reshape(()).bitcast(_signless(value.dtype))
        return self._emit("vector.extract", [single], TYPE_NAMES[single.dtype])

    def _integer(self, index: Index) -> _Name:
        if isinstance(index, int):
            return self._emit("arith.constant", [], "i32", f"value = {index} : i32")
        if not isinstance(index, Tensor) or index.numel() != 1 or index.is_floating_point():
            raise BadInput("an index must be a single integer")
        return self._scalar(self._recorder.value_of(index).to(torch.int32))

    def _tensor(self, name: _Name, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """From a scalar, or from a tensor without a sign."""
        if not name.type.startswith("tensor"):
            name = self._emit("vector.broadcast", [name], tensor_type(shape, _signless(dtype)))
        value = Value(self._graph, name.name, tuple(shape), _signless(dtype))
        return self._recorder.tensor_of(value.bitcast(dtype))

    def _stored(self, tensor: Tensor) -> Value:
        return self._recorder.value_of(tensor).bitcast(_signless(tensor.dtype))

    def _place(self, ref: Ref) -> tuple[list[_Name], list[int], str]:
        """The memref and its indices, the sizes, and the attribute for the steps."""
        starts = [self._integer(axis.start) for axis in ref._axes]
        steps = f"strides = {array(axis.step for axis in ref._axes)}"
        return [ref._handle, *starts], [axis.size for axis in ref._axes], steps

    def program_id(self, axis: int) -> Tensor:
        return self._tensor(self._index[axis], (), torch.int32)

    def load(self, ref: Ref) -> Tensor:
        place, sizes, steps = self._place(ref)
        if ref._operand.space == "smem":
            loaded = self._emit("memref.load", place, TYPE_NAMES[_signless(ref.dtype)])
        else:
            kind = tensor_type(sizes, _signless(ref.dtype))
            loaded = self._emit("tpu.strided_load", place, kind, steps)
        return self._tensor(loaded, sizes, ref.dtype).view(ref.shape)

    def store(self, ref: Ref, value: Tensor) -> None:
        place, sizes, steps = self._place(ref)
        stored = self._stored(value).reshape(sizes)
        if ref._operand.space == "smem":
            self._emit("memref.store", [self._scalar(stored), *place])
        else:
            self._emit("tpu.strided_store", [stored, *place], "", steps)

    def dot(self, a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
        self._recorder.locate("dot")
        left, right = map(self._recorder.value_of, (a, b))
        return self._recorder.tensor_of(dot(left, right, dtype, (1, 0)))

    def _memref(self, ref: Ref) -> _Name:
        place, sizes, _ = self._place(ref)
        groups = f"operandSegmentSizes = array<i32: 1, {len(sizes)}, 0>"
        part = self._emit("tpu.memref_slice", place, _memref_type(ref._operand, sizes), groups)
        return self._emit("tpu.memref_squeeze", [part], _memref_type(ref._operand, ref.shape))

    def start_copy(self, copy: AsyncCopy) -> None:
        ends = (copy.source, copy.dest, copy.semaphore)
        self._emit("tpu.enqueue_dma", list(map(self._memref, ends)))

    def await_copy(self, copy: AsyncCopy) -> None:
        ends = (copy.semaphore, copy.source, copy.dest)
        self._emit("tpu.wait_dma2", list(map(self._memref, ends)))

    def branch(self, condition: Tensor, body: Callable[[], Any]) -> None:
        operands = [self._scalar(self._recorder.value_of(condition))]
        self._graph.lines.append(f"{self._start('scf.if', operands, [])} ({{")
        location = self._graph.location
        with self._block([]):
            body()
            self._emit("scf.yield")
        self._graph.lines.append(f"}}, {{}}) : {_signature(operands, [])} loc({location})")

    def loop(
        self, lower: Index, upper: Index, body: Callable[..., list[Tensor]], state: list[Tensor]
    ) -> list[Tensor]:
        def carried(tensor: Tensor) -> _Name | Value:
            """Counters and flags stay with the scalar unit."""
            is_scalar = tensor.dim() == 0 and not tensor.is_floating_point()
            return self._scalar(self._stored(tensor)) if is_scalar else self._stored(tensor)

        def tensors(names: Sequence[_Name]) -> list[Tensor]:
            return [self._tensor(n, x.shape, x.dtype) for n, x in zip(names, state, strict=True)]

        operands = [*map(self._integer, (lower, upper, 1)), *map(carried, state)]
        types = [operand.type for operand in operands[3:]]
        results = self._names(types)
        self._graph.lines.append(f"{self._start('scf.for', operands, results)} ({{")
        location = self._graph.location
        with self._block(["i32", *types]) as (counter, *now):
            following = body(self._tensor(counter, (), torch.int32), *tensors(now))
            self._emit("scf.yield", list(map(carried, following)))
        self._graph.lines.append(f"}}) : {_signature(operands, types)} loc({location})")
        return tensors(results)


def trace(plan: Plan) -> str:
    tracer = _Tracer(plan)
    token = MACHINE.set(tracer)
    try:
        return tracer.run()
    except (BadInput, Unsupported) as error:
        own = [f for f in traceback.extract_tb(error.__traceback__) if not is_library(f.filename)]
        place = f"{own[-1].filename}:{own[-1].lineno}" if own else f"kernel {quoted(plan.name)}"
        raise BadInput(f"{place}: {error}") from None
    finally:
        MACHINE.reset(token)
