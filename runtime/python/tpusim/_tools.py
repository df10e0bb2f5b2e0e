"""The commands that pip installs. They tell the tools which Python has the package."""

import os
import signal
import sys
from typing import NoReturn

from tpusim._compile import TPUC


def _become(tool: str) -> NoReturn:
    os.environ.setdefault("TPUSIM_PYTHON", sys.executable)
    # Python ignores these, and the tool would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(TPUC.with_name(tool), [tool, *sys.argv[1:]])


def tpuc() -> NoReturn:
    _become("tpuc")


def tpusim() -> NoReturn:
    _become("tpusim")
