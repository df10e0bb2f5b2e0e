"""XProf's own converters read the profiles that we write."""

import json
from collections import Counter

import pytest
import torch
from support import ROOT, fail, succeed
from xprof.convert.raw_to_tool_data import xspace_to_tool_data

import torch_tpu

MODELS = ROOT / "tests/regression/models"


def read(folder, tool, **options):
    (path,) = folder.glob("plugins/profile/*/*.xplane.pb")
    data, _ = xspace_to_tool_data([str(path)], tool, {"use_saved_result": False, **options})
    return json.loads(data)


def run(model, *flags):
    succeed("tpuc", MODELS / model, "-o", "program.tpux", *flags)
    return json.loads(succeed("tpusim", "run", "program.tpux", "--xprof", "logs", "--json", "-"))


def operations_in(trace):
    """For each device, the events of its line of operations."""
    events = trace["traceEvents"]
    lines = [(e["pid"], e["tid"]) for e in events if e.get("args") == {"name": "XLA Ops"}]
    slices = [event for event in events if event.get("ph") == "X"]
    return [[e for e in slices if (e["pid"], e["tid"]) == line] for line in lines]


def test_the_op_profile_has_the_kinds_of_work_and_the_kernels(workspace):
    counters = run("transformer-layer.mlir")
    root = read(workspace / "logs", "op_profile", group_by="category")["byCategory"]
    picoseconds = 1e6 / counters["settings"]["clock_mhz"]
    categories = {node["name"]: node for node in root["children"] if node["name"] != "IDLE"}
    times = {name: node["metrics"]["rawTime"] / picoseconds for name, node in categories.items()}
    expected = Counter()
    for kernel in counters["kernels"]:
        expected[kernel["kind"]] += kernel["cycles"]
    assert times == pytest.approx(expected, abs=1)
    assert root["metrics"]["rawFlops"] == 2 * counters["mxu"]["useful_macs"]
    assert root["metrics"]["flops"] == pytest.approx(counters["mxu"]["utilization"], rel=1e-3)
    dense = {kernel["name"] for kernel in counters["kernels"] if kernel["kind"] == "dense"}
    assert {node["name"] for node in categories["dense"]["children"]} == dense


def test_the_trace_viewer_has_each_kernel_in_order(workspace):
    counters = run("transformer-layer.mlir")
    (events,) = operations_in(read(workspace / "logs", "trace_viewer"))
    assert [event["name"] for event in events] == [k["name"] for k in counters["kernels"]]
    assert sum(event["dur"] for event in events) == pytest.approx(counters["time_us"])


def test_each_core_of_a_pod_is_a_device(workspace):
    counters = run("pod-fused-ffn.mlir", "--target", "tpu-v4")
    devices = operations_in(read(workspace / "logs", "trace_viewer"))
    assert len(devices) == 2 * counters["chips"]
    longest = max(sum(event["dur"] for event in events) for events in devices)
    assert longest == pytest.approx(counters["time_us"])


def test_a_profile_of_the_pytorch_device_has_all_its_launches(workspace):
    x = torch.ones(64, 64).to("tpu")
    with torch_tpu.profile(xprof="logs") as profile:
        for _ in range(3):
            x = x @ x
            torch_tpu.sync()
    (events,) = operations_in(read(workspace / "logs", "trace_viewer"))
    assert len(events) == 3
    assert sum(event["dur"] for event in events) == pytest.approx(profile.counters["time_us"])


def test_each_run_adds_to_the_folder_and_a_file_is_refused(workspace):
    for _ in range(2):
        run("add.mlir")
    assert len(list(workspace.glob("logs/plugins/profile/*/*.xplane.pb"))) == 2
    command = ["tpusim", "run", "program.tpux", "--xprof", "program.tpux/logs"]
    assert "program.tpux: a profile for XProf goes into a folder" in fail(2, *command)
