"""Compiles and times one point. It takes all it needs as values, so it runs anywhere."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from tpusim._children import run_tool, temporary_folder
from tpusim._compile import TPUC
from tpusim._sweep.build import Build, installed_build

Outcome = dict[str, Any]
"""The figures by their columns' names, and the "question" that they answer; or only "error"."""


class Model(NamedTuple):
    file_name: str
    contents: bytes
    flags: tuple[str, ...]
    """For tpuc, or for `tpusim llm`."""
    max_cycles: int | None
    is_llm: bool = False
    """If so, the file is a config. Without contents, its name is that of a Hugging Face model."""


def _commands_for(model: Model) -> list[list[str]]:
    options = ["--target=target.toml", *model.flags]
    if model.is_llm:
        options += ["--brief-errors", "--json=counters.json"]
        return [["tpusim", "llm", model.file_name, *options]]
    bound = [f"--max-cycles={model.max_cycles}"] if model.max_cycles else []
    return [
        ["tpuc", *options, "-o", "program.tpux", "--", model.file_name],
        ["tpusim", "run", "program.tpux", "--json=counters.json", *bound],
    ]


def measure(model: Model, target_file: str, build: Build, is_wanted: Callable[[], bool]) -> Outcome:
    """Fails unless the tools here are of that `build`. It gives up once `is_wanted` is false."""
    with temporary_folder() as folder:
        if model.contents or not model.is_llm:
            (folder / model.file_name).write_bytes(model.contents)
        (folder / "target.toml").write_text(target_file, encoding="utf-8")
        for tool, *arguments in _commands_for(model):
            done = run_tool([TPUC.with_name(tool), *arguments], folder, is_wanted)
            if installed_build() != build:
                return {"error": "it ran with another build of tpusim than the other points"}
            if done.returncode != 0:
                cause = done.stderr.partition(f"{tool}: error: ")[2].partition("\n")[0]
                return {"error": cause or f"{tool} ended with status {done.returncode}"}
        written = json.loads((folder / "counters.json").read_bytes())
    return _outcome_of_answer(written) if model.is_llm else _outcome_of(written)


def _outcome_of_answer(answer: dict[str, Any]) -> Outcome:
    """The time is that of the step which sets the tokens per second."""
    figures = ("tokens_per_s", "ttft_ms", "hbm_peak_bytes")
    return _outcome_of(answer.get("train") or answer["decode"]) | {
        "question": answer["accuracy"]["question"],
        "measured_error": answer["accuracy"]["error"] or "",
        **{key: answer[key] for key in figures if key in answer},
    }


def _outcome_of(counters: dict[str, Any]) -> Outcome:
    return {
        "time_us": counters["time_us"],
        "cycles": counters["cycles"],
        "mxu_utilization": counters["mxu"]["utilization"],
        "hbm_utilization": counters["hbm"]["utilization"],
        "bound": counters["roofline"]["bound"],
        "schedule": counters["schedule"],
        "question": counters["accuracy"]["question"],
        "measured_error": counters["accuracy"]["error"] or "",
        **{
            f"estimated_{key}": counters["estimates"][key]
            for key in ("energy_uj", "power_w", "area_mm2")
        },
    }
