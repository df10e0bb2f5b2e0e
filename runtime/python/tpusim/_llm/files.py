"""Writes the page and the trace of an answer, for which its steps are timed once more."""

import os
from typing import Any

from tpusim import _native
from tpusim._buffers import Device
from tpusim._children import temporary_folder
from tpusim._llm.decoder import Step
from tpusim._llm.options import Options
from tpusim._llm.page import page_of

Launches = dict[str, Step]


def _profile(launches: Launches, options: Options, *, trace: str = "", html: str = "") -> None:
    settings = {**(options.set or {}), **(next(iter(launches.values())).settings or {})}
    device = Device(options.target, options.pod().topology, set=settings, timing_only=True)
    profile = _native.Profile(device._native, trace, html, "")
    for step in launches.values():
        step.time(device=device)
    profile.finish([])


def write_trace(path: str | os.PathLike[str], launches: Launches, options: Options) -> None:
    _profile(launches, options, trace=os.fspath(path))


def write_page(
    path: str | os.PathLike[str],
    answer: dict[str, Any],
    summary: str,
    launches: Launches,
    options: Options,
) -> None:
    reports = {}
    with temporary_folder() as folder:
        for phase, launch in launches.items():
            _profile({phase: launch}, options, html=str(folder / phase))
            reports[phase] = (folder / phase).read_text("utf-8")
    _native.write_file(path, page_of(answer, summary, reports).encode(errors="replace"))
