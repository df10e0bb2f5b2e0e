"""The PyTorch device updates its buffers in place, and profiles the launches that really ran."""

import json

import pytest
import torch
from support import check_counters
from torch_support import assert_close

import torch_tpu
from tpusim import kernels as tk
from tpusim._device.storage import memory_of

pytestmark = pytest.mark.usefixtures("device")


def place_of(tensor):
    """Where the host keeps the tensor's simulated bytes."""
    torch_tpu.sync()
    return memory_of(tensor).node.origin.share().ctypes.data


def copy_a_row(cache, at):
    cache.index_copy_(0, torch.tensor([at]).to(cache.device), cache.new_full((1, 64), at))


def add_to_a_row(cache, at):
    cache[at] += cache[at + 1]


@pytest.mark.parametrize("write", [copy_a_row, add_to_a_row])
def test_a_write_to_a_cache_stays_in_its_buffer(write):
    expected = torch.randn(512, 64)
    cache = expected.to("tpu")
    place = place_of(cache)
    with torch_tpu.profile() as profile:
        for at in (3, 4):
            write(expected, at)
            write(cache, at)
            assert place_of(cache) == place
    assert profile.counters["hbm"]["write_bytes"] < expected.nbytes / 50
    assert_close(cache.cpu(), expected)


def test_a_tensor_that_shares_a_buffer_keeps_its_values():
    before = torch.randn(8, 64)
    cache, whole, row = (x.to("tpu") for x in (before, torch.zeros(8, 64), torch.zeros(64)))
    for copy, source, expected in [(whole, cache, before), (row, cache[3], torch.full((64,), 3.0))]:
        copy.copy_(source)
        copy_a_row(cache, 3)
        cache[3, 0] = 3
        torch_tpu.sync()
        assert copy.cpu().equal(expected)
        del copy


def test_work_that_has_not_run_still_reads_the_old_values():
    before = torch.ones(512, 512, dtype=torch.bfloat16)
    x = before.to("tpu")
    with torch_tpu.configure(set={"vmem.mib": 1 / 64}):
        product = x @ x
        with pytest.raises(ValueError, match=r"test_device_buffers\.py"):
            torch_tpu.sync()
    x[0] = 5
    assert x[0, 0].item() == 5
    assert product.cpu().equal(before @ before)


def test_a_fault_after_a_write_takes_it_back_and_is_not_profiled(workspace):
    cache, table = torch.zeros(8, 64).to("tpu"), torch.ones(3, 64).to("tpu")
    with torch_tpu.profile(trace="t.json", html="p.html") as profile:
        cache[0] += 1
        cache[1] = table[cache[0, :1].long() + 6][0]
        with pytest.raises(IndexError, match="index 7"):
            torch_tpu.sync()
        assert cache[:2, 0].tolist() == [1, 0]
        (cache + 1).cpu()
    counters = profile.counters
    check_counters(counters)
    assert counters["cycles"] == torch_tpu.metric_data("SimulatedCycles")[1]
    events = json.loads((workspace / "t.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X" and event["tid"] == 1]
    assert sum(span["args"]["cycles"] for span in spans) == counters["cycles"]
    assert {span["name"] for span in spans} == {kernel["name"] for kernel in counters["kernels"]}


def test_profiles_nest_and_have_values():
    x = torch.ones(128, 128).to("tpu")
    with torch_tpu.profile() as outer:
        (x @ x).cpu()
        with torch_tpu.profile() as inner:
            (x @ x).cpu()
    macs = [profile.counters["mxu"]["useful_macs"] for profile in (outer, inner)]
    assert (macs, outer.counters["mode"]) == ([2 * 128**3, 128**3], "values")


def test_tensors_survive_a_change_of_hardware():
    x = torch.randn(16, 24)
    mesh = torch_tpu.Mesh(range(4), (4,), ("data",))
    with torch_tpu.use_spmd(), torch_tpu.profile() as profile:
        y = (x.to("tpu") + 1).cpu().to("tpu")
        y = torch_tpu.mark_sharding(y, mesh, ("data", None)) * 2
        torch_tpu.sync()
        # This graph has no marks, so every chip needs all of `y`, and lacks three quarters.
        z = y + 1
    assert (profile.counters["chips"], profile.counters["ici"]["bytes"]) == (4, 3 * x.nbytes)
    with torch_tpu.configure(target="tpu-v4"):
        assert_close((y + z).cpu(), 4 * (x + 1) + 1)


@tk.kernel(out_shape=lambda _, x: x, in_specs=[tk.BlockSpec(memory_space="smem"), None])
def power(exponent, x, out):
    out[...] = tk.fori_loop(0, exponent[0] - 1, lambda _, product: product @ x[...], x[...])


def test_a_profile_follows_a_loop_that_depends_on_data():
    x = (2 * torch.eye(128)).to("tpu")
    for exponent in (2, 5):
        with torch_tpu.profile() as profile:
            assert power(torch.tensor([exponent]).to("tpu"), x)[0, 0].item() == 2**exponent
        assert profile.counters["mxu"]["useful_macs"] == (exponent - 1) * 128**3
