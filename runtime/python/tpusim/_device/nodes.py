"""The values on the device: buffers in HBM, or the results of calls that have yet to run."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch

from tpusim._device.callers import Caller
from tpusim._native import Buffer
from tpusim._tensors import element_name
from tpusim._torch.graph import Shape


class Spec(NamedTuple):
    shape: Shape
    dtype: torch.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{str(self.dtype).removeprefix('torch.')}{list(self.shape)}"


@dataclass(frozen=True, eq=False)
class Function:
    """An operator at fixed shapes, as the text of a StableHLO function without its name."""

    name: str
    text: str
    digest: str
    operands: tuple[Spec, ...]
    results: tuple[Spec, ...]
    has_checks: bool
    reads: tuple[bool, ...]
    """Whether it needs each operand's values, which `ones_like` does not."""


class RecordedCall(NamedTuple):
    """A call of a function that has not run yet. Serials give the order of the calls."""

    serial: int
    function: Function
    operands: Sequence[Node | int | float]
    source: tuple[str, int]
    caller: Caller | None
    """It is known only while a profile is open."""

    def place(self) -> Caller:
        return self.caller or Caller.at(*self.source)


class Node:
    """Result `index` of a call, or the bytes from `index` on in a buffer."""

    __slots__ = ("index", "origin", "spec")

    def __init__(self, spec: Spec, origin: RecordedCall | Buffer, index: int = 0) -> None:
        self.spec, self.origin, self.index = spec, origin, index

    def is_whole_buffer(self) -> bool:
        return isinstance(self.origin, Buffer) and self.origin.type() == self._type()

    def view(self) -> Buffer:
        """Its part of its buffer, as a launch takes it."""
        assert isinstance(self.origin, Buffer)
        return self.origin.view(self.index, *self._type())

    def _type(self) -> tuple[str, list[int]]:
        return element_name(self.spec.dtype), list(self.spec.shape)


class Memory:
    """What a PyTorch storage holds. Its node's elements lie in it in row-major order."""

    live: ClassVar[weakref.WeakSet[Memory]] = weakref.WeakSet()
    pending: ClassVar[weakref.WeakSet[Memory]] = weakref.WeakSet()
    _serials: ClassVar[itertools.count[int]] = itertools.count()

    def __init__(self, spec: Spec, source: tuple[str, int]) -> None:
        self.spec, self.source = spec, source
        self.serial = next(self._serials)
        self.node: Node | None = None
        """None until something is written."""
        self._history: list[Node] = []
        """What it held in HBM before its pending calls, and then after each but the last."""
        self.sharding: tuple[Shape, str] | None = None
        """The shape in which its elements were marked, and their sharding in that shape."""
        self.live.add(self)

    @property
    def overwritten(self) -> Node | None:
        """What it held in HBM before its pending calls."""
        return self._history[0] if self._history else None

    def nodes(self) -> list[Node]:
        """What it holds, and all that `undo` could bring back."""
        return [*self._history, self.node] if self.node else []

    def become(self, other: Memory) -> None:
        """Takes the size and the contents of another."""
        self.spec, self.node, self._history, self.sharding = other.spec, None, [], None
        self.pending.discard(self)
        if other.node:
            self.set(other.node)

    def set(self, node: Node) -> None:
        if isinstance(node.origin, Buffer):
            self._history = []
            self.pending.discard(self)
        else:
            if self.node and (self._history or isinstance(self.node.origin, Buffer)):
                self._history.append(self.node)
            self.pending.add(self)
        self.node = node

    def undo(self, serials: Container[int]) -> bool:
        """Takes back the latest writes, as far as these calls made them. Says if there were any."""
        before = self.node
        while self._history and self.node and getattr(self.node.origin, "serial", -1) in serials:
            self.node = self._history.pop()
        return self.node is not before
