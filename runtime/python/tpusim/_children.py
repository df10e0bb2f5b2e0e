"""Temporary folders and child processes that do not outlive this process, however it ends."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

# It removes the folder $0 once its input is closed, as it is when we die.
_JANITOR = 'trap "" INT TERM HUP; read -r line; command -p rm -rf -- "$0"'
_POLL_SECONDS = 0.2


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Lets `finally` blocks run before a signal ends the process.

    A signal that the program ignores or handles is left alone. Only the main thread can handle
    signals, so in any other this does nothing.
    """
    received: list[int] = []

    def unwind(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    # Unlike `signal.getsignal`, this also sees the handlers that C libraries have installed.
    fatal = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if is_main and ctypes.pythonapi.PyOS_getsig(int(number)) == signal.SIG_DFL
    ]
    try:
        for number in fatal:
            signal.signal(number, unwind)
        yield
    finally:
        for number in fatal:
            if signal.getsignal(number) is unwind:
                signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    """Makes a folder that is removed at the end of the block, or when the process dies.

    A small shell process waits to remove it, in case we cannot: after SIGKILL, or after a signal
    that came while the block ran in another thread than the main one.
    """
    folder = Path(tempfile.gettempdir(), f"tpusim-{os.urandom(8).hex()}")
    command: list[str | Path] = ["/bin/sh", "-c", _JANITOR, folder]
    with (
        unwinding_on_signals(),
        subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as janitor,
    ):
        try:
            folder.mkdir(0o700)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            janitor.kill()
            janitor.wait()


def run_tool(
    command: Sequence[str | Path],
    folder: Path | None = None,
    is_wanted: Callable[[], bool] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs tpuc or tpusim in `folder`, and captures what it prints.

    The tool is ended by an exception here, by the death of this process, or once `is_wanted` is
    false. That is done with SIGTERM, on which it cleans up after itself.
    """
    variables = {"TPUSIM_PYTHON": sys.executable, **os.environ, "TPUSIM_PARENT": str(os.getpid())}
    with subprocess.Popen(
        command,
        cwd=folder,
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as child:
        try:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    printed = child.communicate(timeout=_POLL_SECONDS if is_wanted else None)
                    return subprocess.CompletedProcess(command, child.returncode, *printed)
                if is_wanted and not is_wanted():
                    child.terminate()
        finally:
            child.terminate()
            child.wait()
