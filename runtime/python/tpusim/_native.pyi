import os
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

presets: list[str]
"""The names of targets that are not files."""
element_types: list[tuple[str, str, str]]
"""Each element type's name in the runtime, in NumPy and PyTorch, and in MLIR."""

class Program:
    @staticmethod
    def load(path: str | os.PathLike[str], /) -> Program: ...
    def save(self, path: str | os.PathLike[str], /) -> None: ...
    def disassemble(self) -> str: ...
    def with_sources(self, rewrite: Callable[[str], str], /) -> Program: ...
    def target(self) -> str: ...
    def topology(self) -> str: ...
    def inputs(self) -> list[tuple[str, str, list[int]]]: ...
    def outputs(self) -> list[tuple[str, str, list[int]]]: ...
    def arguments(self) -> list[tuple[str, str, list[int]]]: ...
    def signature(self) -> bytes: ...
    def hbm_bytes(self) -> int: ...
    def run(
        self,
        inputs: dict[str, tuple[str, list[int], NDArray[np.uint8]]],
        timing_only: bool,
        settings: list[str],
        max_cycles: int,
        all_chips: bool,
        /,
    ) -> tuple[list[NDArray[np.uint8]], str, str]: ...

def time_sequence(programs: list[Program], trace: str, html: str, /) -> tuple[str, str]: ...
def resolve_target(
    name_or_path: str, settings: list[str], topology: str, /
) -> tuple[str, int, int]: ...
def describe_mxu(name_or_path: str, settings: list[str], /) -> tuple[int, int, int]:
    """The width of a tile, and the chip's peak MACs per cycle in bf16 and in int8 (0 if none)."""

def write_file(path: str | os.PathLike[str], contents: bytes, /) -> None:
    """Writes the file whole or not at all. It keeps the mode of one that it replaces."""

def check_output_paths(
    inputs: Sequence[tuple[str, str | os.PathLike[str]]],
    outputs: Sequence[tuple[str, str | os.PathLike[str]]],
    /,
) -> None:
    """Raises if an output would overwrite another file here. Each is a role and a path, or ""."""
