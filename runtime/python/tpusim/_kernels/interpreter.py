"""Runs a kernel's body on the CPU, step by step. It gives values, and no time."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tpusim._errors import BadInput
from tpusim._kernels.language import MACHINE, AsyncCopy, Index, Ref
from tpusim._kernels.specs import Operand, Plan
from tpusim._torch.graph import Shape


def _counter(number: int) -> Tensor:
    return torch.tensor(number, dtype=torch.int32)


def _view(ref: Ref) -> Tensor:
    view: Tensor = ref._handle
    for dim, axis in enumerate(ref._axes):
        start, length = int(axis.start), (axis.size - 1) * axis.step + 1
        if not 0 <= start <= view.shape[dim] - length:
            raise BadInput(
                f"an access to {ref._operand.name} is out of range: it takes {length} from "
                f"index {start} on, but dimension {dim} has {view.shape[dim]}"
            )
        view = view[(slice(None),) * dim + (slice(start, start + length, axis.step),)]
    return view.view(ref.shape)


class _GridStep:
    def __init__(self, grid: Shape, index: Shape) -> None:
        self.grid, self._index = grid, index

    def program_id(self, axis: int) -> Tensor:
        return _counter(self._index[axis])

    def load(self, ref: Ref) -> Tensor:
        return _view(ref).clone()

    def store(self, ref: Ref, value: Tensor) -> None:
        _view(ref).copy_(value)

    def dot(self, a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
        return a.to(dtype) @ b.to(dtype)

    def start_copy(self, copy: AsyncCopy) -> None:
        self.store(copy.dest, self.load(copy.source))

    def await_copy(self, copy: AsyncCopy) -> None:
        """It was done when it started."""

    def branch(self, condition: Tensor, body: Callable[[], Any]) -> None:
        if condition:
            body()

    def loop(
        self, lower: Index, upper: Index, body: Callable[..., list[Tensor]], state: list[Tensor]
    ) -> list[Tensor]:
        for i in range(lower, upper):
            state = body(_counter(i), *(value.clone() for value in state))
        return state


def _corner(operand: Operand) -> tuple[slice, ...]:
    return tuple(map(slice, operand.sizes))


def _in_whole_blocks(operand: Operand, values: Tensor | None) -> Tensor:
    """What nothing has written is NaN, so that it shows."""
    shape = [-(-n // b) * b for n, b in zip(operand.sizes, operand.block_sizes, strict=True)]
    filler = math.nan if operand.dtype.is_floating_point else 0
    memory = torch.full(shape, filler, dtype=operand.dtype)
    if values is not None:
        memory[_corner(operand)] = values
    return memory


def _block(operand: Operand, memory: Tensor, arguments: Sequence[Any]) -> Ref:
    for dim, index in enumerate(map(int, operand.block_index(*arguments))):
        size = operand.block_sizes[dim]
        if not 0 <= index < (count := memory.shape[dim] // size):
            raise BadInput(
                f"the index map of {operand.name} is out of range: dimension {dim} has "
                f"blocks 0 to {count - 1}, but it gives {index}"
            )
        memory = memory.narrow(dim, index * size, size)
    return Ref._of(operand, memory)


def interpret(plan: Plan, inputs: Sequence[Tensor]) -> list[Tensor]:
    initial: dict[int, Tensor] = dict(enumerate(inputs))
    initial |= {len(inputs) + output: inputs[source] for source, output in plan.aliases.items()}
    pairs = [(x, _in_whole_blocks(x, initial.get(i))) for i, x in enumerate(plan.operands)]
    for source, output in plan.aliases.items():
        (operand, _), (other, memory) = pairs[source], pairs[len(inputs) + output]
        if operand.space == other.space == "hbm":
            pairs[source] = (operand, memory)
    scalars = [Ref._of(*pair) for pair in pairs[: len(plan.prefetched)]]
    for index in itertools.product(*map(range, plan.grid)):
        token = MACHINE.set(_GridStep(plan.grid, index))
        try:
            plan.body(*(_block(*pair, [*map(_counter, index), *scalars]) for pair in pairs))
        finally:
            MACHINE.reset(token)
    outputs = pairs[len(inputs) : len(inputs) + len(plan.outputs)]
    return [memory[_corner(operand)].contiguous().clone() for operand, memory in outputs]
