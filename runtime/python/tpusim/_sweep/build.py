"""Tells builds of the tools apart, since two builds may count different cycles."""

import functools
import hashlib
from typing import NamedTuple

from tpusim._children import run_tool
from tpusim._compile import TPUC

_TOOLS = (TPUC, TPUC.with_name("tpusim"))


class Build(NamedTuple):
    version: str
    digest: str


def installed_build() -> Build:
    """The tools may be replaced while a sweep or a worker runs, so each call looks again."""
    states = (tool.stat() for tool in _TOOLS)
    return _build_at(tuple((state.st_ino, state.st_mtime_ns, state.st_size) for state in states))


@functools.cache
def _build_at(_states: object) -> Build:
    digest = hashlib.sha256()
    for tool in _TOOLS:
        digest.update(tool.read_bytes())
    version = run_tool([TPUC, "--version"]).stdout.strip().removeprefix("tpuc ")
    return Build(version, digest.hexdigest())
