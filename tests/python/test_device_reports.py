"""The device's metrics, profiles and compile cache."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import check_counters

import torch_tpu
from tpusim._cache import Folder

pytestmark = pytest.mark.usefixtures("device")


def test_the_report_keeps_simulated_time_apart():
    x = torch.ones(5, 33).to("tpu")
    for _ in range(3):
        assert (x.cumsum(1) @ x.T).cpu()[0, 0] == 561
    values = [torch_tpu.counter_value(name) for name in ("UncachedCompile", "CachedCompile")]
    assert values == [1, 2]
    assert torch_tpu.metric_data("OutboundData")[:2] == (1, 5 * 33 * 4)
    assert torch_tpu.metric_data("InboundData")[:2] == (3, 3 * 25 * 4)
    simulated, host = torch_tpu.metrics_report().split("\n\n")[:2]
    assert "Metric: SimulatedTime\n  TotalSamples: 3" in simulated
    assert "Metric: CompileTime\n  TotalSamples: 1" in host
    assert "Metric: ExecuteTime\n  TotalSamples: 3" in host


def test_each_compilation_has_its_reason():
    def run(rows, dim=0, last=torch.sin):
        last(torch.ones(rows, 7).to("tpu").cosh().cumprod(dim)).cpu()
        return torch_tpu.recompilations()[-1]

    assert run(3).startswith("a new graph of 3 operators, from cosh at ")
    assert run(4).endswith("takes float32[4, 7], before float32[3, 7]")
    assert run(4, 1).startswith("an argument or an index changed: cumprod at ")
    assert run(4, 1, torch.cos).endswith("stands where sin was")


@pytest.mark.parametrize("target", ["tpu-v6e", "tpu-v4"])
def test_a_profile_joins_its_launches(workspace, target):
    x = torch.randn(128, 128).to("tpu")
    files = {"json": "c.json", "trace": "t.json", "html": "p.html"}
    with torch_tpu.configure(target=target), torch_tpu.profile(**files) as profile:
        for _ in range(3):
            x = (x @ x).tanh()
            torch_tpu.sync()
        x = x.softmax(0)
    counters = profile.counters
    check_counters(counters)
    assert counters == json.loads((workspace / "c.json").read_text())
    assert (counters["target"], profile.launches) == (target, 4)
    assert counters["cycles"] == pytest.approx(torch_tpu.metric_data("SimulatedCycles")[1], abs=8)
    assert counters["mxu"]["useful_macs"] == 3 * 128**3
    first = counters["kernels"][0]
    assert (first["calls"], "test_device_reports.py" in first["source"]) == (3, True)
    events = json.loads((workspace / "t.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X" and event["tid"] == event["pid"] == 1]
    assert len(spans) == sum(kernel["calls"] for kernel in counters["kernels"])
    assert sum(span["args"]["cycles"] for span in spans) == pytest.approx(counters["cycles"], 0.01)
    assert first["name"] in (workspace / "p.html").read_text()


SCRIPT = """
import torch, torch_tpu
torch_tpu.initialize_cache("cache")
model = torch.nn.Linear(784, 10).to("tpu:0")
print(model(torch.randn(64, 784).to("tpu:0")))
for size in (3, 4):
    assert (torch.ones(size, device="tpu") * 2).sum().item() == 2 * size
counts = map(torch_tpu.counter_value, ["UncachedCompile", "PersistentCacheHit"])
print(*counts, torch_tpu.fallback_ops())
"""


def test_a_second_process_compiles_only_what_is_damaged(workspace):
    def run():
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.check_output(command, text=True).splitlines()[-1]

    assert run() == "3 0 []"
    assert run() == "0 3 []"
    cut, flipped, _ = (workspace / "cache").iterdir()
    cut.write_bytes(cut.read_bytes()[:100])
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"\xa5")
    assert run() == "2 1 []"


def test_the_folder_keeps_what_was_used_last(tmp_path):
    folder = Folder(tmp_path, max_bytes=3500)
    for age, key in enumerate("abc"):
        folder.write(key, bytes(1000))
        os.utime(tmp_path / f"{key}.tpucache", (age, age))
    for name, modified in [("notes.txt", 0), ("killed.tpupartial", 0), ("busy.tpupartial", 2**31)]:
        (tmp_path / name).write_bytes(b"half")
        os.utime(tmp_path / name, (modified, modified))
    assert folder.read("a") == bytes(1000)
    folder.write("d", bytes(1000))
    assert {path.stem for path in tmp_path.iterdir()} == {"a", "c", "d", "notes", "busy"}


def test_writers_that_race_leave_whole_entries(tmp_path):
    def work(number):
        folder = Folder(tmp_path, max_bytes=250_000)
        folder.write(str(number % 3), bytes([number]) * 100_000)
        return folder.read(str(number % 3))

    with ThreadPoolExecutor(8) as pool:
        found = [entry for entry in pool.map(work, range(120)) if entry]
    assert {(len(entry), len(set(entry))) for entry in found} == {(100_000, 1)}


def test_a_folder_that_cannot_be_written_only_warns(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="cannot write the cache"):
        Folder(tmp_path / "file/cache").write("a", b"program")
