"""Runs clang-tidy on every C++ file of a build, and skips those that passed unchanged before.

A file's key covers its flags, the configuration, and the project's own and generated headers that
it includes. Keys are kept in the user's cache folder, so that a new checkout finds them.
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tpusim" / "tidy"
TIDY = "clang-tidy-22"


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


def check(build: Path, source: Path, key: str) -> bool:
    if (CACHE / key).exists():
        return True
    done = subprocess.run(
        [TIDY, "-p", build, "--quiet", source], capture_output=True, text=True, check=False
    )
    if done.returncode == 0:
        (CACHE / key).touch()
    else:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main(build: Path) -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    common = subprocess.check_output([TIDY, "--version"]) + digest(ROOT / ".clang-tidy")
    dependencies = own_dependencies(build)
    keys = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.is_relative_to(build) or source.is_relative_to(ROOT / ".venv"):
            continue
        flags = entry["command"].replace(str(ROOT), "").encode()
        contents = b"".join(map(digest, dependencies[source]))
        keys[source] = hashlib.sha256(common + flags + contents).hexdigest()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(functools.partial(check, build), keys, keys.values()))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
