"""The values on the device: bytes in HBM, or steps that have yet to run."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch

from tpusim._tensors import Bytes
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


class Allocation:
    """Bytes in HBM. They never change."""

    total_bytes: ClassVar[int] = 0

    def __init__(self, data: Bytes) -> None:
        self.data = data
        Allocation.total_bytes += data.nbytes

    def __del__(self) -> None:
        type(self).total_bytes -= self.data.nbytes


class Step(NamedTuple):
    serial: int
    function: Function
    operands: Sequence[Node | int | float]
    source: tuple[str, int]


class Node:
    """Result `index` of a step, or the bytes from `index` on in an allocation."""

    __slots__ = ("index", "origin", "spec")

    def __init__(self, spec: Spec, origin: Step | Allocation, index: int = 0) -> None:
        self.spec, self.origin, self.index = spec, origin, index

    def data(self) -> Bytes:
        assert isinstance(self.origin, Allocation)
        return self.origin.data[self.index : self.index + self.spec.nbytes]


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
        """What it held in HBM before its pending steps, and then after each but the last."""
        self.sharding: tuple[Shape, str] | None = None
        """Of its elements, in the shape that they were marked in."""
        self.live.add(self)

    @property
    def overwritten(self) -> Node | None:
        """What it held in HBM before its pending steps."""
        return self._history[0] if self._history else None

    def become(self, other: Memory) -> None:
        """Takes the size and the contents of another."""
        self.spec, self.node, self._history, self.sharding = other.spec, None, [], None
        self.pending.discard(self)
        if other.node:
            self.set(other.node)

    def set(self, node: Node) -> None:
        if isinstance(node.origin, Allocation):
            self._history = []
            self.pending.discard(self)
        else:
            if self.node and (self._history or isinstance(self.node.origin, Allocation)):
                self._history.append(self.node)
            self.pending.add(self)
        self.node = node

    def undo(self, serials: Container[int]) -> bool:
        """Takes back the latest writes, as far as these steps made them. Says if there were any."""
        before = self.node
        while self._history and self.node and getattr(self.node.origin, "serial", -1) in serials:
            self.node = self._history.pop()
        return self.node is not before
