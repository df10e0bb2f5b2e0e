"""Keeps the outcomes of finished points, so that a sweep goes on where it was stopped."""

import contextlib
import functools
import hashlib
import json
from pathlib import Path

from tpusim._compile import TPUC, digest_of
from tpusim._sweep.measure import Model, Outcome


@functools.cache
def _digest_of_model(model: Model) -> str:
    tools = [digest_of(TPUC.with_name(tool)) for tool in ("tpuc", "tpusim")]
    return repr((hashlib.sha256(model.contents).hexdigest(), model.file_name, model.flags, tools))


def key_of(model: Model, target_file: str) -> str:
    """It covers all that an outcome depends on, the tools' builds too."""
    return hashlib.sha256((_digest_of_model(model) + target_file).encode()).hexdigest()


def read_journal(path: Path) -> dict[str, Outcome]:
    """A kill may have cut a line short."""
    outcomes = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError, TypeError):
            key, outcome = json.loads(line)
            outcomes[key] = dict(outcome)
    return outcomes


def append_to_journal(path: Path, key: str, outcome: Outcome) -> None:
    with path.open("a", encoding="utf-8") as journal:
        journal.write(f"\n{json.dumps([key, outcome])}")
