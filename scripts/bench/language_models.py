"""How long `tpusim llm` takes on two processors, Python's start included."""

import contextlib
import subprocess
import time

import psutil

from bench.measure import ROOT, TPUSIM, Usage, heading, on_processors, report, timed
from tpusim._llm.replay import Server, statistics_of
from tpusim._llm.requests import poisson_requests

_COMMANDS = [
    ("Llama-3.1-8B", "--batch 8"),
    ("Llama-3.1-70B", "--topology 16 --batch 8"),
    ("Llama-3.1-405B", "--topology 256 --batch 8"),
    ("DeepSeek-V3", "--topology 256 --batch 8"),
    ("Llama-3.1-8B", "--topology 32 --train --seq 8192 --remat full"),
    ("Llama-3.1-8B", "--rate 5"),
]


def _usage_with_children(command: list[str]) -> Usage:
    """Several compilers run at once, so their memory is summed."""
    start, most_bytes = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            most_bytes = max(most_bytes, sum(x.memory_info().rss for x in family))
        time.sleep(0.2)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.perf_counter() - start, most_bytes / 2**20)


def main() -> None:
    heading("model", "flags", "host time", "host memory")
    for model, flags in _COMMANDS:
        config = ROOT / f"examples/models/{model}.json"
        with on_processors(2):
            usage = _usage_with_children([str(TPUSIM), "llm", str(config), *flags.split()])
        report(model, f"`{flags}`", f"{usage.seconds:.0f} s", f"{usage.mib / 1024:.1f} GiB")
    server = Server(32, 10_000, 512, lambda *_: 0.015, lambda *_: 0.012)
    requests = poisson_requests(5, 1024, 128, count=10_000)
    seconds = timed(lambda: statistics_of(requests, server))[1]
    report("10,000 requests, once their steps are timed", "`--rate 5`", f"{seconds:.1f} s", "")
