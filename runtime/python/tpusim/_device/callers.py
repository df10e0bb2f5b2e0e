"""Finds the place of each recorded call in the user's program, for a profile's reports.

It reads the whole Python stack, so it is used only while a profile is open. The backward pass has
no such stack. There each call takes the place of the forward call whose gradient it computes, which
autograd's sequence numbers identify.
"""

import sys
import traceback
import weakref
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn import Module

from tpusim._torch.places import is_installed, is_library

_OPTIMIZERS = f"{Path(torch.optim.__file__).parent}/"


class Caller(NamedTuple):
    """Its fields are those of a kernel's counters."""

    source: str
    library_source: str = ""
    module: str = ""
    phase: str = "forward"

    @staticmethod
    def at(file: str, line: int) -> "Caller":
        return Caller(f"{Path(file).name}:{line}") if line else Caller("", phase="backward")


class Callers:
    def __init__(self) -> None:
        self._paths: weakref.WeakKeyDictionary[Module, str] = weakref.WeakKeyDictionary()
        self._by_sequence: dict[int, Caller] = {}
        self._latest = Caller("")
        self._models = 0

    def current(self) -> Caller:
        if node := torch._C._current_autograd_node():
            # A view records no call, so its gradient goes with that of the operator after it.
            self._latest = self._by_sequence.get(node._sequence_nr(), self._latest)
            return self._latest._replace(phase="backward")
        self._latest = self._from_stack()
        self._by_sequence.setdefault(torch._C._autograd._get_sequence_nr() - 1, self._latest)
        return self._latest

    def _from_stack(self) -> Caller:
        # With this frame in it, the list would be a cycle that keeps the callers' tensors alive.
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
        outside = [frame for frame in frames if not is_library(frame.f_code.co_filename)]
        own = [frame for frame in outside if not is_installed(frame.f_code.co_filename)]
        innermost, source = (
            Caller.at(some[0].f_code.co_filename, some[0].f_lineno or 0).source if some else ""
            for some in (outside, own or outside)
        )
        calls = (frame for frame in frames if frame.f_code is Module._call_impl.__code__)
        in_optimizer = any(frame.f_code.co_filename.startswith(_OPTIMIZERS) for frame in frames)
        modules = [frame.f_locals["self"] for frame in calls]
        return Caller(
            source,
            "" if innermost == source else innermost,
            self._path_of(modules),
            # Some optimizers call the model themselves.
            "optimizer" if in_optimizer and not modules else "forward",
        )

    def _path_of(self, modules: list[Module]) -> str:
        """Takes the modules that are being called, the innermost first."""
        if modules and modules[-1] not in self._paths:
            self._name(modules[-1])
        return next((self._paths[module] for module in modules if module in self._paths), "")

    def _name(self, root: Module) -> None:
        """The first model has no name. Further ones, and losses, are known by their classes."""
        name = type(root).__name__
        if any(True for _ in root.children()):
            self._models += 1
            name = f"{name} (model {self._models})" if self._models > 1 else ""
        self._paths.update({module: path for path, module in root.named_modules(prefix=name)})
