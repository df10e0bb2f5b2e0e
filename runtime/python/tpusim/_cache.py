"""The compile cache: a folder of compiled programs that processes share."""

import contextlib
import hashlib
import os
import time
import warnings
from pathlib import Path

from tpusim._errors import BadInput

_DEFAULT_BYTES = 2**30
_ABANDONED_SECONDS = 3600


class Folder:
    """Each file holds a checksum of its key and its program, and then the program.

    Files are renamed into place, so readers never see half of one. Reading a file updates its
    modification time, by which the least recently used ones are removed.
    """

    def __init__(self, path: Path, max_bytes: int = _DEFAULT_BYTES, readonly: bool = False) -> None:
        self._path, self._max_bytes, self._readonly = path.absolute(), max_bytes, readonly

    def read(self, key: str) -> bytes | None:
        entry = self._path / f"{key}.tpucache"
        try:
            stored = entry.read_bytes()
        except OSError:
            return None
        if stored[:32] != _checksum(key, stored[32:]):
            return None
        if not self._readonly:
            with contextlib.suppress(OSError):
                os.utime(entry)
        return stored[32:]

    def write(self, key: str, program: bytes) -> None:
        if self._readonly:
            return
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            partial = self._path / f"{os.urandom(16).hex()}.tpupartial"
            try:
                partial.write_bytes(_checksum(key, program) + program)
                partial.replace(self._path / f"{key}.tpucache")
            finally:
                partial.unlink(missing_ok=True)
            self._trim()
        except OSError as error:
            warnings.warn(f"cannot write the cache in {self._path}: {error.strerror}", stacklevel=1)

    def _trim(self) -> None:
        """Other processes may remove the same files meanwhile."""
        entries = []
        for path in self._path.iterdir():
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                if path.suffix == ".tpucache":
                    entries.append((status.st_mtime_ns, status.st_size, path))
                elif (
                    path.suffix == ".tpupartial"
                    and time.time() - status.st_mtime > _ABANDONED_SECONDS
                ):
                    path.unlink()
        kept_bytes = 0
        for _, size, path in sorted(entries, reverse=True):
            if kept_bytes + size > self._max_bytes:
                path.unlink(missing_ok=True)
            else:
                kept_bytes += size


def _checksum(key: str, program: bytes) -> bytes:
    return hashlib.sha256(key.encode() + program).digest()


current = Folder(Path(named)) if (named := os.environ.get("TPUSIM_CACHE_DIR")) else None


def initialize_cache(
    folder: str | os.PathLike[str] | None,
    readonly: bool = False,
    *,
    max_bytes: int = _DEFAULT_BYTES,
) -> None:
    """Keeps programs in `folder` too, for other processes; None stops that.

    Beyond `max_bytes`, the programs that were used longest ago go.
    """
    global current
    if folder is not None and Path(folder).exists() and not Path(folder).is_dir():
        raise BadInput(f"{folder}: the cache must be a folder")
    current = None if folder is None else Folder(Path(folder), max_bytes, readonly)
