"""Runs clang-tidy on every C++ file of a build, and skips those that passed unchanged before.

Nearly all of clang-tidy's time goes into the libraries' headers, so files with the same flags are
checked in batches, as one translation unit. A batch that fails is halved until single files
remain. So a clash between two files costs time, but it is never reported and hides no finding.

A file's key covers its flags, the configuration, and the project's own and generated headers that
it includes. Keys are kept in the user's cache folder, so that a new checkout finds them.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tpusim" / "tidy"
TIDY = "clang-tidy-22"
FILES_IN_A_BATCH = 16
# The name of a type, function or constant that is defined at the start of a line.
DEFINITION = re.compile(
    r"^(?:struct|class|enum class|using) (\w+)|^\w.*?[ *&](\w+)(?:\(| =|\[)", re.M
)


class Source(NamedTuple):
    path: Path
    flags: tuple[str, ...]
    key: str


@functools.cache
def digest(path: Path) -> bytes:
    """CMake writes the checkout's path into the headers that it precompiles."""
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).digest()


def own_dependencies(build: Path) -> dict[Path, list[Path]]:
    """Each source file's includes, as Ninja recorded them."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    dependencies = {}
    for entry in listing.split("\n\n"):
        names = [line.strip() for line in entry.splitlines()[1:]]
        paths = [(build / name).resolve() for name in names if "/usr/" not in name]
        own = [path for path in paths if path.is_relative_to(ROOT) and path.suffix != ".pch"]
        for source in (path for path in own if path.suffix == ".cpp"):
            dependencies[source] = own
    return dependencies


def sources_of(build: Path) -> list[Source]:
    common = subprocess.check_output([TIDY, "--version"]) + digest(ROOT / ".clang-tidy")
    dependencies = own_dependencies(build)
    sources = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"]).resolve()
        if path.is_relative_to(build) or path.is_relative_to(ROOT / ".venv"):
            continue
        command = shlex.split(entry["command"])
        flags = tuple(command[1 : command.index("-o")])
        portable = " ".join(flags).replace(str(ROOT), "").encode()
        contents = b"".join(map(digest, dependencies[path]))
        sources.append(
            Source(path, flags, hashlib.sha256(common + portable + contents).hexdigest())
        )
    return sources


def in_batches(sources: list[Source]) -> list[list[Source]]:
    """Keeps apart files that seem to define the same name."""
    batches: list[tuple[list[Source], set[str]]] = []
    for source in sources:
        names = {"".join(groups) for groups in DEFINITION.findall(source.path.read_text())}
        for batch, taken in batches:
            fits = len(batch) < FILES_IN_A_BATCH and batch[0].flags == source.flags
            if fits and taken.isdisjoint(names):
                batch.append(source)
                taken.update(names)
                break
        else:
            batches.append(([source], names))
    return [batch for batch, _ in batches]


def count_failures(build: Path, batch: list[Source]) -> int:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=build) as unit:
        unit.writelines(f'#include "{source.path}"\n' for source in batch)
        unit.flush()
        command = [TIDY, f"--config-file={ROOT}/.clang-tidy", "--quiet", unit.name, "--"]
        done = subprocess.run(
            [*command, *batch[0].flags], cwd=build, capture_output=True, text=True, check=False
        )
    if done.returncode == 0:
        for source in batch:
            (CACHE / source.key).touch()
        return 0
    if len(batch) == 1:
        print(done.stdout or done.stderr, flush=True)
        return 1
    half = len(batch) // 2
    return count_failures(build, batch[:half]) + count_failures(build, batch[half:])


def main(build: Path) -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    sources = sources_of(build)
    batches = in_batches([source for source in sources if not (CACHE / source.key).exists()])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = sum(pool.map(functools.partial(count_failures, build), batches))
    print(f"clang-tidy: {len(sources) - failures} of {len(sources)} files are clean")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
