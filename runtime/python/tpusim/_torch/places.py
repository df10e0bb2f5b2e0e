"""Where in the user's model an operator comes from."""

import contextlib
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.fx import Node

from tpusim._torch.graph import quoted

_FRAME = re.compile(r'File "(.*)", line (\d+)')
# The second is code that PyTorch generates, as for the body of a loop.
# An archive may come from another machine, and a user's own folder may be named "torch" too.
_INSIDE_TORCH = re.compile(r"(-packages|pytorch)[/\\]torch[/\\]|^<eval_with_key>")
_INSTALLED = re.compile(r"(site|dist)-packages|/lib/python3|/bin/[^/]*(?<!\.py)$|^<frozen ")
_LIBRARIES = (
    f"{Path(torch.__file__).parent}/",
    f"{Path(__file__).parents[1]}/",
    contextlib.__file__,
    "<",
)


def is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES)


def is_installed(file: str) -> bool:
    """Whether it is part of a package and not the user's own, as tpuc tells those apart too."""
    return bool(_INSTALLED.search(file))


def current_source() -> tuple[str, int]:
    """The innermost line that is not PyTorch's or ours. Autograd's thread has none."""
    frame: Any = sys._getframe(1)
    while frame and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno or 0) if frame else ("backward", 0)


@dataclass(frozen=True)
class Place:
    module: str
    op: str
    file: str
    line: int
    caller: tuple[str, str] | None = None
    """If that line is in a package, the innermost line of the user's that leads to it."""
    is_backward: bool = False

    @staticmethod
    def of(node: Node, *, is_backward: bool = False) -> "Place":
        """The innermost module, and the innermost line that is not PyTorch's own."""
        modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        frames = _FRAME.findall(node.meta.get("stack_trace") or "")
        own = [frame for frame in frames if not _INSIDE_TORCH.search(frame[0])]
        file, line = (own or frames or [("", "0")])[-1]
        op = getattr(node.target, "__name__", str(node.target)).partition(".")[0]
        callers = [frame for frame in own if not is_installed(frame[0])]
        caller = callers[-1] if callers and is_installed(file) else None
        module = modules[-1] if modules else ""
        return Place(module, op.strip("_"), file, int(line), caller, is_backward)

    def __str__(self) -> str:
        parts = [self.file and f"{self.file}:{self.line}", self.module and f"({self.module})"]
        return " ".join(filter(None, parts)) or "the model"

    def mlir(self) -> str:
        text, stack = quoted(f"{self.module}/{self.op}"), f"{quoted(self.file)}:{self.line}:0"
        if self.caller:
            stack = f"callsite({stack} at {quoted(self.caller[0])}:{self.caller[1]}:0)"
        text += f"({stack})" if self.file else ""
        return f'"backward:"({text})' if self.is_backward else text
