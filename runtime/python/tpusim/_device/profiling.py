"""Reports a region's launches as one run."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from json import loads
from typing import Any

from tpusim import _native
from tpusim._device import launch, metrics, profiled, settings
from tpusim._errors import BadInput

_File = str | os.PathLike[str] | None


@dataclass
class Profile:
    """It is filled in when the region ends."""

    counters: dict[str, Any] = field(default_factory=dict)
    """What `tpusim run --json` writes."""
    summary: str = field(default="", repr=False)
    """What `tpusim run` prints, and the fallbacks."""
    launches: int = 0
    fallbacks: dict[str, int] = field(default_factory=dict)
    """How often each operator ran on the CPU. Their time is not in the cycles."""
    details: str = field(default="", repr=False)
    """What `tpusim run --details` prints."""


def _advice_of(region: profiled.Region) -> list[tuple[str, str, str, float]]:
    advice = [
        (source, finding, remedy, seconds)
        for (source, remedy), (finding, seconds) in region.recompilations.items()
    ]
    return sorted(advice, key=lambda entry: -entry[-1])


@contextlib.contextmanager
def profile(
    *,
    json: _File = None,
    trace: _File = None,
    html: _File = None,
    xprof: _File = None,
    what_if: bool = False,
) -> Iterator[Profile]:
    """Profiles the work that is recorded inside it. The options are those of `tpusim run`."""
    files = {"json": json, "trace": trace, "html": html}
    _native.check_output_paths([], [(name, path or "") for name, path in files.items()])
    launch.sync()
    result, launched = Profile(), launch.count
    earlier = {name: metrics.counter_value(name) for name in metrics.fallback_ops()}
    native = _native.Profile(settings.device, *(os.fspath(p or "") for p in (trace, html, xprof)))
    profiled.regions.append(region := profiled.Region(what_if))
    try:
        yield result
        launch.sync()
        result.launches = launch.count - launched
        if not result.launches:
            raise BadInput(
                "nothing ran on the TPU in the profiled region; only kept results are computed"
            )
        counters = native.finish(_advice_of(region))
    finally:
        profiled.regions.remove(region)
        del native  # A traceback would keep it recording.
    text, result.summary, result.details = counters.json(), counters.summary(), counters.details()
    result.counters = loads(text)
    for name in metrics.fallback_ops():
        if (calls := metrics.counter_value(name) - earlier.get(name, 0)) > 0:
            result.fallbacks[name] = calls
            line = f"{name} ran on the CPU {calls} times, which is not in the cycles\n"
            result.summary, result.details = result.summary + line, result.details + line
    if json:
        _native.write_file(json, text.encode())
