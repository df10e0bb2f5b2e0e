"""A process that is ended leaves no temporary file and no child, and one that is forked can run."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import BIN, succeed

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
# It stands in for the Python that imports a .pt2, and is caught in the middle of its work.
SLOW_IMPORTER = '#!/bin/sh\necho weights > "$6"\nexec sleep 600\n'
COMPILE = "import tpusim; tpusim.compile('m.jax')"
IN_A_THREAD = f"import threading; threading.Thread(target=exec, args=[{COMPILE!r}, {{}}]).start()"
COMMANDS = {
    "tpuc": [BIN / "tpuc", "m.pt2"],
    "autotune": [BIN / "tpuc", "endless.mlir", "--autotune"],
    "run": [BIN / "tpusim", "run", "spin.tpux", "--trace=t", "--vcd=v", "--html=h", "--json=j"],
    "regress": [BIN / "tpusim", "regress", "spin.toml", "--update", "--junit=r.xml"],
    "regress, importing": [BIN / "tpusim", "regress", "import.toml"],
    "sweep": [BIN / "tpusim", "sweep", "sweep.toml"],
    "compile": [sys.executable, "-c", COMPILE],
}
ENDLESS = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.while(%y = %x) : tensor<4xf32> cond {
    %go = stablehlo.constant dense<true> : tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %z = stablehlo.negate %y : tensor<4xf32>
    stablehlo.return %z : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Job:
    """A command with a TMPDIR of its own, by which its descendants are found."""

    def __init__(self, folder):
        self.folder, self.scratch = folder, folder / "tmp"

    def files(self):
        return set(self.folder.rglob("*"))

    def processes(self):
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"TMPDIR={self.scratch}\0".encode() in (process / "environ").read_bytes():
                    found[int(process.name)] = (process / "cmdline").read_bytes().split(b"\0")
        return found

    def is_busy(self):
        """Whether the importer has started, or a simulation has used 50 ms."""
        for pid, words in self.processes().items():
            with contextlib.suppress(OSError):
                ticks = int(Path(f"/proc/{pid}/stat").read_text().split()[13])
                if words[0] == b"sleep" or (words[1:2] == [b"run"] and ticks >= 5):
                    return True
        return False

    def start(self, command, ignored=()):
        def set_signals():
            for number in SIGNALS:
                signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)

        environment = os.environ | {"TMPDIR": str(self.scratch)}
        if "sweep" not in command:
            environment["TPUSIM_PYTHON"] = str(self.folder / "importer")
        self.before = self.files()
        process = subprocess.Popen(
            command, env=environment, preexec_fn=set_signals, start_new_session=True
        )
        wait_until(lambda: self.is_busy() or process.poll() is not None)
        assert process.poll() is None
        return process


@pytest.fixture
def job(workspace):
    for name, text in {
        "importer": SLOW_IMPORTER,
        "m.pt2": "",
        "spin.s": "top: jump top",
        "endless.mlir": ENDLESS,
        "spin.toml": "kernel = [{name = 'a', model = 'spin.s'}, {name = 'b', model = 'spin.s'}]",
        "import.toml": "kernel = [{name = 'a', model = 'm.pt2'}]",
        "sweep.toml": "grid.clock_mhz = [1, 2, 3]\nmodel = [{path = 'spin.s'}]",
    }.items():
        Path(name).write_text(text)
    Path("m.jax").write_bytes(b"an export holds ML\xefR")
    Path("importer").chmod(0o755)
    succeed("tpuc", "spin.s")
    job = Job(workspace)
    job.scratch.mkdir()
    yield job
    for pid in job.processes():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize("name", COMMANDS)
def test_a_signal_leaves_nothing_behind(job, name, number, send):
    process = job.start(COMMANDS[name])
    send(process.pid, number)
    assert process.wait(60) in (-number, 128 + number)
    assert job.processes() == {}
    assert job.files() == job.before


@pytest.mark.parametrize(
    ("command", "number"),
    [
        (COMMANDS["run"], signal.SIGKILL),
        (COMMANDS["sweep"], signal.SIGKILL),
        (COMMANDS["compile"], signal.SIGKILL),
        ([sys.executable, "-c", IN_A_THREAD], signal.SIGTERM),
    ],
)
def test_a_sudden_death_is_cleaned_up_after(job, command, number):
    process = job.start(command)
    process.send_signal(number)
    assert process.wait(60) == -number
    wait_until(lambda: not job.processes())
    assert job.files() == job.before


def test_simulations_end_with_a_killed_gate(job):
    process = job.start(COMMANDS["regress"])
    process.kill()
    assert process.wait(60) == -signal.SIGKILL
    wait_until(lambda: not job.processes())


@pytest.mark.parametrize("name", ["regress", "sweep", "compile"])
def test_an_ignored_signal_stays_ignored(job, name):
    """Were the hang-up obeyed, it would be what ended the process."""
    process = job.start(COMMANDS[name], ignored=[signal.SIGHUP])
    os.killpg(process.pid, signal.SIGHUP)
    time.sleep(0.2)
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM


def test_compiling_leaves_the_programs_handlers_alone(job):
    script = """
import faulthandler, signal, tpusim
faulthandler.register(signal.SIGTERM)
tpusim.compile("endless.mlir")
assert signal.getsignal(signal.SIGHUP) == signal.SIG_DFL
signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_child_forked_during_a_run_counts_as_its_parent_does(job):
    script = """
import os, signal, threading, numpy, tpusim
spin = tpusim.load("spin.tpux")
short = tpusim.compile('''func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.negate %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}''')
x = numpy.arange(4, dtype="f4")
expected = short.run(x).counters
busy = tpusim.compile("endless.mlir")
for program in (busy, spin):
    threading.Thread(target=program.time, daemon=True).start()
for _ in range(20):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        result = short.run(x)
        os._exit(int(result.counters != expected or (result.outputs[0] != -x).any()))
    assert os.waitpid(child, 0)[1] == 0
os._exit(0)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0


WARM_COMPILER = """
import os, signal, sys, threading, torch, torch_tpu
from tpusim._device.compiler import warm_compiler

def check(size):
    assert (torch.ones(size, device="tpu") * 2).sum().item() == 2 * size
    return warm_compiler()._child

thread = threading.Thread(target=check, args=[1])
thread.start()
thread.join()
first = check(2)
assert check(3) is first
if (child := os.fork()) == 0:
    os._exit(check(4) is first)
assert os.waitpid(child, 0)[1] == 0
assert check(5) is first
first.terminate()
first.wait()
assert check(6) is not first
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_devices_compiler_stays_warm_and_leaves_nothing_behind(job):
    environment = os.environ | {"TMPDIR": str(job.scratch)}
    done = subprocess.run([sys.executable, "-c", WARM_COMPILER], env=environment)
    assert done.returncode == -signal.SIGKILL
    wait_until(lambda: not job.processes())
    assert not list(job.scratch.glob("tpu*"))
