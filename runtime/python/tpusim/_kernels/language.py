"""What a kernel's body can use besides PyTorch's operators."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from tpusim._errors import BadInput
from tpusim._kernels.specs import Operand
from tpusim._torch.graph import Shape

Index = int | Tensor
_Carry = TypeVar("_Carry")


class Machine(Protocol):
    """What runs a body: the tracer, or the CPU."""

    grid: Shape

    def program_id(self, axis: int) -> Tensor: ...
    def load(self, ref: Ref) -> Tensor: ...
    def store(self, ref: Ref, value: Tensor) -> None: ...
    def dot(self, a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor: ...
    def start_copy(self, copy: AsyncCopy) -> None: ...
    def await_copy(self, copy: AsyncCopy) -> None: ...
    def branch(self, condition: Tensor, body: Callable[[], Any]) -> None: ...
    def loop(
        self, lower: Index, upper: Index, body: Callable[..., list[Tensor]], state: list[Tensor]
    ) -> list[Tensor]: ...


MACHINE: contextvars.ContextVar[Machine] = contextvars.ContextVar("machine")


def _machine() -> Machine:
    if (machine := MACHINE.get(None)) is None:
        raise BadInput("this can only be used in the body of a kernel")
    return machine


class Axis(NamedTuple):
    """Which indices of one dimension a reference has."""

    start: Index
    size: int
    step: int = 1
    is_hidden: bool = False


def ds(start: Index, size: int, stride: int = 1) -> Axis:
    """A slice of `size` elements, whose start may be computed."""
    if not (isinstance(size, int) and isinstance(stride, int) and min(size, stride) > 0):
        raise BadInput("the size and stride of ds must be positive integers")
    return Axis(start, size, stride)


def _axis_for(index: Any, extent: int) -> Axis:
    if isinstance(index, Axis):
        return index
    if isinstance(index, Tensor) and index.dim() == 0 and not index.is_floating_point():
        return Axis(index, 1, is_hidden=True)
    if isinstance(index, int) and -extent <= index < extent:
        return Axis(index % extent, 1, is_hidden=True)
    if isinstance(index, slice) and Tensor not in map(type, (index.start, index.stop, index.step)):
        taken = range(extent)[index]
        return ds(taken.start, len(taken), taken.step)
    raise BadInput(
        f"a dimension of {extent} cannot be indexed by {type(index).__name__} here; "
        "give an integer within it, a fixed slice, or ds(start, size)"
    )


@dataclass(frozen=True)
class Ref:
    """A block, or a part of one. Indexing reads and writes it, and `at[...]` narrows it."""

    _operand: Operand
    _handle: Any
    _axes: tuple[Axis, ...]

    @staticmethod
    def _of(operand: Operand, handle: Any) -> Ref:
        axes = (Axis(0, size or 1, is_hidden=size is None) for size in operand.block)
        return Ref(operand, handle, tuple(axes))

    @property
    def shape(self) -> torch.Size:
        return torch.Size(axis.size for axis in self._axes if not axis.is_hidden)

    @property
    def dtype(self) -> torch.dtype:
        return self._operand.dtype

    @property
    def at(self) -> _Narrowing:
        return _Narrowing(self)

    def __getitem__(self, index: Any) -> Tensor:
        return _machine().load(self.at[index]._accessible())

    def __setitem__(self, index: Any, value: Tensor | float) -> None:
        """The value is broadcast and converted, as in an assignment to a tensor."""
        part = self.at[index]._accessible()
        if not isinstance(value, Tensor):
            value = torch.full((), value, dtype=self.dtype)
        _machine().store(part, value.to(self.dtype).expand(part.shape))

    def _accessible(self) -> Ref:
        name, space = self._operand.name, self._operand.space
        if space in ("hbm", "semaphore_mem"):
            raise BadInput(f"{name} is not on the chip as data, so only a copy can use it")
        if space == "smem" and self.shape.numel() > 1:
            raise BadInput(f"{name} lies in SMEM, so index it one element at a time")
        return self


@dataclass(frozen=True)
class _Narrowing:
    ref: Ref

    def __getitem__(self, index: Any) -> Ref:
        entries = list(index) if type(index) is tuple else [index]
        at = next((i for i, entry in enumerate(entries) if entry is ...), len(entries))
        missing = len(self.ref.shape) - len(entries) + (at < len(entries))
        if missing < 0:
            raise BadInput(f"too many indices for the shape {tuple(self.ref.shape)}")
        entries[at : at + 1] = [slice(None)] * missing

        def narrowed(outer: Axis) -> Axis:
            inner = _axis_for(entries.pop(0), outer.size)
            start = outer.start + inner.start * outer.step
            return Axis(start, inner.size, inner.step * outer.step, inner.is_hidden)

        axes = tuple(axis if axis.is_hidden else narrowed(axis) for axis in self.ref._axes)
        return replace(self.ref, _axes=axes)


@dataclass(frozen=True)
class AsyncCopy:
    """Neither end may be written, nor the destination read, between `start` and `wait`."""

    source: Ref
    dest: Ref
    semaphore: Ref

    def start(self) -> None:
        _machine().start_copy(self)

    def wait(self) -> None:
        """Waits for as many bytes as the destination has."""
        _machine().await_copy(self)


def make_async_copy(source: Ref, dest: Ref, semaphore: Ref) -> AsyncCopy:
    if (source.shape, source.dtype) != (dest.shape, dest.dtype):
        ends = (f"{end.dtype}{list(end.shape)}" for end in (source, dest))
        raise BadInput(f"a copy needs ends that are alike, not {' and '.join(ends)}")
    if semaphore._operand.space != "semaphore_mem" or semaphore.shape.numel() != 1:
        raise BadInput("a copy needs one semaphore")
    if any(axis.step != 1 for axis in (*source._axes, *dest._axes)):
        raise BadInput("a copy cannot take slices with a step")
    return AsyncCopy(source, dest, semaphore)


def num_programs(axis: int) -> int:
    """The grid's extent along one of its dimensions."""
    grid = _machine().grid
    if not 0 <= axis < len(grid):
        raise BadInput(f"the grid {grid} has no dimension {axis}")
    return grid[axis]


def program_id(axis: int) -> Tensor:
    """This step's index along a dimension of the grid."""
    num_programs(axis)
    return _machine().program_id(axis)


def when(condition: Tensor | bool) -> Callable[[Callable[[], Any]], None]:
    """Decorates a function without arguments, and runs it here if the condition holds."""

    def run(body: Callable[[], Any]) -> None:
        if isinstance(condition, Tensor):
            _machine().branch(condition.reshape(()).bool(), body)
        elif condition:
            body()

    return run


def fori_loop(
    lower: Index, upper: Index, body: Callable[[Tensor, _Carry], _Carry], init: _Carry
) -> _Carry:
    """Sets `init = body(i, init)` for i from `lower` below `upper`. `init` may be None."""
    leaves, structure = tree_flatten(init)

    def tensors_of(values: Sequence[Any]) -> list[Tensor]:
        return [torch.as_tensor(value) for value in values if value is not None]

    def rebuilt(tensors: Sequence[Tensor]) -> Any:
        rest = iter(tensors)
        return tree_unflatten([None if x is None else next(rest) for x in leaves], structure)

    def step(i: Tensor, *state: Tensor) -> list[Tensor]:
        following = tensors_of(tree_flatten(body(i, rebuilt(state)))[0])
        if [x.shape for x in following] != [x.shape for x in state]:
            raise BadInput("the body of fori_loop must return values of the shapes that it got")
        return [new.to(old.dtype) for new, old in zip(following, state, strict=True)]

    result: _Carry = rebuilt(_machine().loop(lower, upper, step, tensors_of(leaves)))
    return result


def dot(a: Tensor, b: Tensor) -> Tensor:
    """The product of two matrices as the MXU gives it: in float32, or int32 for integers."""
    if a.dim() != 2 or b.dim() != 2 or a.shape[1] != b.shape[0] or a.dtype != b.dtype:
        factors = (f"{x.dtype}{list(x.shape)}" for x in (a, b))
        raise BadInput(f"dot cannot multiply {' and '.join(factors)}")
    return _machine().dot(a, b, torch.float32 if a.is_floating_point() else torch.int32)
