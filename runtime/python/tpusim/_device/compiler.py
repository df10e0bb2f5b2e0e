"""Keeps one tpuc running, since a script compiles many small graphs.

`tools/tpuc/Server.h` describes what the two say to each other.
"""

import atexit
import contextlib
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tpusim._compile import TPUC, output_of


class WarmCompiler:
    """It ends when its input does, and so with this process, however that ends."""

    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._child = subprocess.Popen(
            [TPUC, "--serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            bufsize=0,
            start_new_session=True,
        )
        if not (answer := self._read_words(1)):
            self._finish(self._child.wait(), "", Path())
        self.folder = Path(os.fsdecode(answer[0]))
        """For the files of a compilation."""

    def run(self, arguments: Sequence[str]) -> str:
        """As `run_tpuc`."""
        assert self._child.stdin
        try:
            with contextlib.suppress(BrokenPipeError):
                self._child.stdin.write(b"\0".join(map(os.fsencode, [*arguments, "", ""])))
            answer = self._read_words(2)
        except BaseException:
            self.stop()
            raise
        if not answer:
            return self._finish(self._child.wait(), "", self.folder)
        return self._finish(int(answer[1]), answer[0].decode(errors="replace"), self.folder)

    def is_usable(self) -> bool:
        """The host may have cleared its temporary files during a long pause."""
        return self._child.poll() is None and self.folder.is_dir()

    def stop(self) -> None:
        self._child.terminate()
        self._child.wait()
        self.close_files()

    def close_files(self) -> None:
        for file in filter(None, (self._child.stdin, self._child.stdout, self._errors)):
            file.close()

    def _read_words(self, count: int) -> list[bytes]:
        """It is empty if tpuc has ended."""
        assert self._child.stdout
        received = b""
        while received.count(b"\0") < count:
            if not (more := self._child.stdout.read(2**16)):
                return []
            received += more
        return received.split(b"\0")

    def _finish(self, status: int, printed: str, folder: Path) -> str:
        self._errors.seek(0)
        errors = self._errors.readall().decode(errors="replace")
        self._errors.seek(0)
        self._errors.truncate()
        return output_of(subprocess.CompletedProcess([], status, printed, errors), folder)


_running: list[WarmCompiler] = []


def warm_compiler() -> WarmCompiler:
    """Callers must take turns."""
    if _running and not _running[0].is_usable():
        _stop()
    if not _running:
        _running.append(WarmCompiler())
    return _running[0]


@atexit.register
def _stop() -> None:
    if _running:
        _running.pop().stop()


def _leave_to_the_parent() -> None:
    if _running:
        _running[0].is_usable()  # This tells subprocess that the child is not ours to wait for.
        _running.pop().close_files()


os.register_at_fork(after_in_child=_leave_to_the_parent)
