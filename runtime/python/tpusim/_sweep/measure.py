"""Compiles and times one point. It takes all it needs as values, so it runs anywhere."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from tpusim._compile import TPUC

Outcome = dict[str, Any]
"""The figures by their columns' names, or only "error"."""


class Model(NamedTuple):
    file_name: str
    contents: bytes
    flags: tuple[str, ...]


def measure(model: Model, target_file: str) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="tpusim-") as name:
        folder = Path(name)
        (folder / model.file_name).write_bytes(model.contents)
        (folder / "target.toml").write_text(target_file, encoding="utf-8")
        for tool, *arguments in (
            [
                "tpuc",
                "--target=target.toml",
                *model.flags,
                "-o",
                "program.tpux",
                "--",
                model.file_name,
            ],
            ["tpusim", "run", "program.tpux", "--json=counters.json"],
        ):
            done = subprocess.run(
                [TPUC.with_name(tool), *arguments], cwd=folder, capture_output=True, text=True,
                errors="replace", check=False,
            )  # fmt: skip
            if done.returncode != 0:
                cause = done.stderr.partition(f"{tool}: error: ")[2].partition("\n")[0]
                return {"error": cause or f"{tool} ended with status {done.returncode}"}
        counters = json.loads((folder / "counters.json").read_bytes())
    return {
        "time_us": counters["time_us"],
        "cycles": counters["cycles"],
        "mxu_utilization": counters["mxu"]["utilization"],
        "hbm_utilization": counters["hbm"]["utilization"],
        "bound": counters["roofline"]["bound"],
        **{
            f"estimated_{key}": counters["estimates"][key]
            for key in ("energy_uj", "power_w", "area_mm2")
        },
    }
