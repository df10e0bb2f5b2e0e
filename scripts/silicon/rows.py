"""Reads tables of measurements."""

import csv
import inspect
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import tpusim
from silicon.workloads import TYPES, WORKLOADS, Size


@dataclass(frozen=True)
class Row:
    target: str
    op: str
    shape: str
    element: str
    unit: str
    """The counter that was measured: "time_us" or "cycles"."""
    measured: float

    @property
    def sizes(self) -> dict[str, Size]:
        pairs = (word.partition("=")[::2] for word in self.shape.split())
        return {name: int(value) if value.isdigit() else value for name, value in pairs}

    @property
    def is_held_out(self) -> bool:
        """About half of any table, by shape alone, so that new rows move no old one."""
        return zlib.crc32(f"{self.op} {self.shape}".encode()) >> 8 & 1 == 1


def _parse(cells: Mapping[str, str]) -> Row:
    unit = "time_us" if "time_us" in cells else "cycles"
    if missing := [name for name in ("target", "op", "shape", unit) if not cells.get(name)]:
        raise ValueError(f"{missing[0]} is missing")
    element = cells.get("type") or "bf16"
    row = Row(cells["target"], cells["op"], cells["shape"], element, unit, float(cells[unit]))
    for name, value, known in (("op", row.op, WORKLOADS), ("type", element, TYPES)):
        if value not in known:
            raise ValueError(f"{name} '{value}' is not one of {', '.join(known)}")
    if (needed := inspect.signature(WORKLOADS[row.op]).parameters.keys()) != row.sizes.keys():
        raise ValueError(f"the shape of {row.op} must give {', '.join(needed)}")
    if not 0 < row.measured < math.inf:
        raise ValueError(f"{unit} must be positive")
    return row


def read_rows(path: Path) -> list[Row]:
    rows = []
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file, skipinitialspace=True)
        for cells in reader:
            try:
                rows.append(_parse(cells))
            except ValueError as error:
                raise tpusim.BadInput(f"{path}:{reader.line_num}: {error}") from None
    if not rows:
        raise tpusim.BadInput(f"{path}: there are no rows")
    return rows
