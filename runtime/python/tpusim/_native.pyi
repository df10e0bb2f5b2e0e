import os
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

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
def write_file(path: str | os.PathLike[str], contents: bytes, /) -> None:
    """Writes the file whole or not at all. It keeps the mode of one that it replaces."""

def check_output_paths(
    inputs: Sequence[tuple[str, str | os.PathLike[str]]],
    outputs: Sequence[tuple[str, str | os.PathLike[str]]],
    /,
) -> None:
    """Raises if an output would overwrite another file here. Each is a role and a path, or ""."""
