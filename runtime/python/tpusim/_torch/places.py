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
_LIBRARIES = (
    f"{Path(torch.__file__).parent}/",
    f"{Path(__file__).parents[1]}/",
    contextlib.__file__,
    "<",
)


def is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES)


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

    @staticmethod
    def of(node: Node) -> "Place":
        """The innermost module, and the innermost line that is not PyTorch's own."""
        modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        frames = _FRAME.findall(node.meta.get("stack_trace") or "")
        own = [frame for frame in frames if not _INSIDE_TORCH.search(frame[0])]
        file, line = (own or frames or [("", "0")])[-1]
        op = getattr(node.target, "__name__", str(node.target)).partition(".")[0]
        return Place(modules[-1] if modules else "", op.strip("_"), file, int(line))

    def __str__(self) -> str:
        parts = [self.file and f"{self.file}:{self.line}", self.module and f"({self.module})"]
        return " ".join(filter(None, parts)) or "the model"

    def mlir(self) -> str:
        name = quoted(f"{self.module}/{self.op}")
        return f"{name}({quoted(self.file)}:{self.line}:0)" if self.file else name
