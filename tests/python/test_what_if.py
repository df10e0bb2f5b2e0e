"""`--what-if` against runs with other settings, and the plain bound against `--what-if`."""

import itertools
import json
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from report_support import compiled, pallas_matmul, shape
from support import ROOT, assert_close, random_target, seeds, spell, succeed
from test_random_graphs import make_case

import tpusim

MODELS = sorted((ROOT / "tests/regression/models").iterdir())
RATES = {"hbm.gb_per_s": [100, 400, 1600, 6400], "vmem.read_bytes_per_cycle": [512, 2048, 16384],
         "vmem.write_bytes_per_cycle": [512, 2048, 16384], "hbm.latency_ns": [20, 500, 3000],
         "mxu.count": [1, 2, 8], "mxu.size": [32, 128, 256], "vector.alus": [1, 4, 8],
         "ici.gb_per_s": [5, 90], "vector.sublanes": [2, 8]}  # fmt: skip


def disagreement(counters):
    """How the bound contradicts the measured speed-ups, or None."""
    bound, limits = counters["roofline"]["bound"], counters["roofline"]["limits"]
    saved = {resource: 1 - 1 / speed_up for resource, speed_up in counters["what_if"].items()}
    most = max(saved.values())
    named = max(saved.get(resource, 0) for resource in limits)
    if bound in saved:
        agrees = named >= max(0.03, most / 2)
    elif bound == "turns":
        agrees = most < 0.4 and (named >= most / 2 or not saved.keys() >= set(limits))
    else:
        agrees = most < (0.15 if bound == "balanced" else 0.25)
    return None if agrees else f"{bound} of {limits}, but twice the rate saves {saved}"


@pytest.mark.parametrize("seed", seeds(60))
def test_the_bound_agrees_on_layers_and_odd_targets(seed):
    choose = random.Random(seed)
    settings = {key: choose.choice(RATES[key]) for key in choose.sample(sorted(RATES), seed % 4)}
    program = tpusim.compile(
        choose.choice(MODELS), target=choose.choice(["tpu-v4", "tpu-v5e", "tpu-v6e", "tpu-v7"]),
        set=settings, schedule=choose.choice(["best", "xla"]),
    )  # fmt: skip
    assert disagreement(program.time(what_if=True)) is None


@pytest.mark.parametrize("seed", seeds(40))
def test_the_bound_agrees_on_random_programs(seed):
    function, inputs = make_case(seed)
    options = random_target(random.Random(seed))
    options["set"] = options.get("set", {}) | {"launch_cycles": 0}
    program = tpusim.compile(spell("pretty", function, *inputs), **options)
    assert disagreement(program.time(*inputs, what_if=True)) is None


def test_a_speed_up_is_that_of_a_run_with_the_setting_doubled():
    program = tpusim.compile(ROOT / "tests/regression/models/pod-fused-ffn.mlir")
    counters = program.time(what_if=True)
    assert list(counters["what_if"]) == ["mxu", "vector", "vmem", "hbm", "ici"]
    for resource in ("hbm", "ici"):
        key = f"{resource}.gb_per_s"
        faster = program.time(set={key: 2 * counters["settings"][key]})
        assert counters["what_if"][resource] == counters["cycles"] / faster["cycles"] > 1
    del counters["what_if"]
    assert counters == program.time()


@pytest.mark.parametrize("latency_ns", [300, 3000])
def test_faster_links_are_never_slower(latency_ns):
    program = tpusim.compile(ROOT / "tests/regression/models/pod-sequence-attention.mlir")
    cycles = [
        program.time(set={"ici.gb_per_s": rate, "hbm.latency_ns": latency_ns})["cycles"]
        for rate in (50, 100, 200, 400, 800)
    ]
    assert all(faster < 1.01 * slower for slower, faster in itertools.pairwise(cycles))


def test_slow_vmem_ports_are_named():
    program = compiled(lambda x: jnp.tanh(x) * x, shape(2048, 2048))
    counters = program.time(set={"vmem.read_bytes_per_cycle": 128}, what_if=True)
    assert counters["roofline"]["bound"] == "vmem"
    assert counters["what_if"]["vmem"] > 1.8


def test_short_grid_steps_are_bound_by_latency():
    counters = pallas_matmul(128, 128, 128, size=1024).time(what_if=True)
    assert counters["roofline"]["bound"] == "latency"
    assert max(counters["what_if"].values()) < 1.1


def test_units_that_take_turns_are_named():
    def kernel(x, weight, out):
        h = jnp.exp(jnp.tanh(x[...].astype(jnp.float32)))
        h = (h * jax.lax.rsqrt(jnp.mean(h * h, -1, keepdims=True))).astype(jnp.bfloat16)
        out[...] = jnp.dot(h, weight[...], preferred_element_type=jnp.float32)

    from jax.experimental import pallas as pl

    call = pl.pallas_call(
        kernel, shape(512, 16384, dtype=jnp.float32), grid=(32,),
        in_specs=[pl.BlockSpec((512, 4096), lambda j: (0, 0)),
                  pl.BlockSpec((4096, 512), lambda j: (0, j))],
        out_specs=pl.BlockSpec((512, 512), lambda j: (0, j)),
    )  # fmt: skip
    counters = compiled(call, shape(512, 4096), shape(4096, 16384)).time(what_if=True)
    assert counters["roofline"]["bound"] == "turns"
    assert set(counters["roofline"]["limits"]) == {"mxu", "vector"}
    assert min(counters["what_if"][unit] for unit in ("mxu", "vector")) > 1.1
    assert counters["what_if"]["hbm"] < 1.05


def test_the_roofline_counts_only_the_bytes_that_the_work_needs():
    def chain(x):
        return jnp.tanh(jax.lax.optimization_barrier(x * 2))

    size = 2 * 8192 * 8192
    counters = compiled(chain, shape(8192, 8192), flags=["--no-vmem-residency"]).time()
    hbm, settings = counters["hbm"], counters["settings"]
    assert (hbm["read_bytes"] + hbm["write_bytes"], hbm["needed_bytes"]) == (4 * size, 2 * size)
    per_cycle = 1e3 * settings["hbm.gb_per_s"] / settings["clock_mhz"]
    assert counters["roofline"]["cycles"] == pytest.approx(2 * size / per_cycle, abs=1)


def test_a_look_up_needs_only_its_rows():
    program = compiled(lambda table, rows: table[rows], shape(50000, 512), shape(16, dtype="int32"))
    assert program.time()["hbm"]["needed_bytes"] == pytest.approx(2 * 16 * 1024, rel=0.01)


def test_trying_changes_neither_a_donated_buffer_nor_the_devices_counters():
    x = np.arange(1024, dtype=np.float32)
    program, device = compiled(lambda x: x + 1, x, donate=0), tpusim.Device()
    result = program.run(device.put(x), device=device, what_if=True)
    assert_close([result.outputs[0].get()], [x + 1])
    assert device.counters["cycles"] == result.counters["cycles"]


def test_the_command_prints_each_gain(workspace):
    succeed("tpuc", ROOT / "tests/regression/models/add.mlir")
    printed = succeed("tpusim", "run", "add.tpux", "--what-if", "--json", "counters.json")
    gains = json.loads((workspace / "counters.json").read_text())["what_if"]
    assert gains["hbm"] > 1.2
    assert all(f"{resource} {gain:.2f}x" in printed for resource, gain in gains.items())
