"""Sweeps on a Dask cluster whose machines do not all have the same software."""

import contextlib
import csv
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import BIN, tool
from test_signals import Job, wait_until

import tpusim
from bench.workloads import gemm

LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
# With -S, Python does not read the .pth file that adds tpusim.
WITHOUT_TPUSIM = (["-S"], {"PYTHONPATH": sysconfig.get_path("purelib")})


@pytest.fixture
def cluster(workspace):
    """Starts a scheduler that lacks tpusim, and a worker. It returns the scheduler's address."""
    Path("m.mlir").write_text(gemm(64, 64, 64))
    Path("s.toml").write_text("grid.clock_mhz = [500, 1000]\n[[model]]\npath = 'm.mlir'")
    with contextlib.ExitStack() as stack:

        def start(python_flags, variables, *arguments, **options):
            command = [sys.executable, *python_flags, "-m", "dask", *arguments, *LOOPBACK]
            process = subprocess.Popen(command, env=os.environ | variables, text=True, **options)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        def start_both(python_flags=(), variables=None):
            log = start(*WITHOUT_TPUSIM, "scheduler", "--port=0", stderr=subprocess.PIPE).stderr
            address = next(line for line in log if "Scheduler at:" in line).split()[-1]
            start(python_flags, variables or {}, "worker", address, "--nthreads=1", "--no-nanny")
            return address

        yield start_both


def package_with(name, script):
    """The variables for a copy of the package, in which a shell script stands in for one tool."""
    copy = Path("other/tpusim").absolute()
    shutil.copytree(Path(tpusim.__file__).parent, copy, symlinks=True)
    for link in copy.glob("*.py"):
        source = link.read_bytes()
        link.unlink()
        link.write_bytes(source)
    (copy / "bin" / name).unlink()
    (copy / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (copy / "bin" / name).chmod(0o755)
    return {"PYTHONPATH": str(copy.parent)}


def sweep(*flags):
    """Returns the cycles of each point, and what was logged."""
    done = tool("tpusim", "sweep", "s.toml", *flags)
    assert done.returncode == 0, done.stderr
    rows = csv.DictReader(Path("s.results.csv").read_text().splitlines())
    return [int(row["cycles"]) for row in rows], done.stderr


def test_each_build_has_figures_of_its_own(cluster):
    slower = f'exec {BIN}/tpusim "$@" --set launch_cycles=1000000'
    address = cluster(variables=package_with("tpusim", slower))
    theirs, log = sweep("--cluster", address)
    assert min(theirs) > 1_000_000
    assert "another build" in log
    assert sweep("--cluster", address)[1].endswith("2 points, 0 to run\n")
    ours, _ = sweep()
    assert max(ours) < 1_000_000

    # One new point must not bring the workers' figures in among ours.
    Path("s.toml").write_text(Path("s.toml").read_text().replace("[500,", "[250, 500,"))
    assert sweep("--cluster", address)[0][1:] == theirs


def test_workers_of_another_version_are_refused(cluster):
    address = cluster(variables=package_with("tpuc", "echo tpuc 99.0"))
    done = tool("tpusim", "sweep", "s.toml", "--cluster", address)
    assert done.returncode == 2
    assert "the cluster has tpusim 99.0" in done.stderr


def test_workers_without_tpusim_are_named(cluster):
    done = tool("tpusim", "sweep", "s.toml", "--cluster", cluster(*WITHOUT_TPUSIM))
    assert done.returncode == 2
    assert "No module named 'tpusim'; its workers need tpusim" in done.stderr


def test_the_workers_stop_when_the_sweep_is_ended(cluster, workspace):
    worker = Job(workspace)
    worker.scratch.mkdir()
    address = cluster(variables={"TMPDIR": str(worker.scratch)})
    Path("spin.s").write_text("top: jump top")
    Path("s.toml").write_text("[[model]]\npath = 'spin.s'")
    with subprocess.Popen([BIN / "tpusim", "sweep", "s.toml", "--cluster", address]) as driver:
        try:
            wait_until(worker.is_busy)
        finally:
            driver.terminate()
    wait_until(lambda: not list(worker.scratch.glob("tpusim-*")))
    assert not worker.is_busy()
