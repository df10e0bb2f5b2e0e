"""Keeps the outcomes of finished points, so that a sweep goes on where it was stopped."""

import contextlib
import functools
import hashlib
import importlib.metadata
import json
from pathlib import Path

from tpusim._sweep.build import Build
from tpusim._sweep.flags import values_of
from tpusim._sweep.measure import Model, Outcome


@functools.cache
@functools.cache
def _digest_of_recorder() -> str:
    """Of the Python code that turns a language model's config into programs."""
    package = Path(__file__).parents[1]
    sources = (
        x.read_bytes() for name in ("_llm", "_torch") for x in sorted((package / name).glob("*.py"))
    )
    versions = [x.version for x in importlib.metadata.distributions(name="transformers")]
    return hashlib.sha256(b"".join(sources) + repr(versions).encode()).hexdigest()


def _digest_of_model(model: Model) -> str:
    digests = [hashlib.sha256(model.contents).hexdigest()]
    if model.is_llm:
        digests.append(_digest_of_recorder())
    # Weights may decide a branch. A file that cannot be read fails the point later.
    for path in [] if model.is_llm else values_of("--weights", model.flags):
        with contextlib.suppress(OSError), Path(path).open("rb") as weights:
            digests.append(hashlib.file_digest(weights, "sha256").hexdigest())
    return repr((digests, model.file_name, model.flags, model.max_cycles))


def key_of(model: Model, target_file: str, build: Build) -> str:
    """It covers all that an outcome depends on."""
    identity = _digest_of_model(model) + build.digest + target_file
    return hashlib.sha256(identity.encode()).hexdigest()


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
