"""Time and memory by the user's own modules, lines and phases."""

import gc

import jax
import jax.numpy as jnp
import pytest
import torch
from report_support import (
    compiled,
    flax_step,
    line_of,
    matmul_body,
    pallas_matmul,
    shape,
)
from support import check_counters
from torch import nn

import torch_tpu
import tpusim
from tpusim._torch.places import is_installed

BATCH, LENGTH, WIDTH, LAYERS = 2, 256, 128, 3


@pytest.fixture(scope="module", params=["best", "xla"])
def step(request):
    counters = flax_step(LAYERS, WIDTH, BATCH, LENGTH, schedule=request.param).time()
    check_counters(counters)
    return counters


def modules_of(counters):
    return {module["path"]: module for module in counters["modules"]}


def macs_of(counters, **wanted):
    kernels = [k for k in counters["kernels"] if wanted.items() <= k.items()]
    return sum(kernel["mxu"]["useful_macs"] for kernel in kernels)


def test_equal_layers_are_folded(step):
    modules = modules_of(step)
    assert modules["Transformer/Block_0-2"]["count"] == LAYERS
    # The two dense layers of a block differ, and each makes three products in a step.
    for name in ("Dense_0", "Dense_1"):
        macs = modules[f"Transformer/Block_0-2/{name}"]["useful_macs"]
        assert macs == LAYERS * 3 * BATCH * LENGTH * WIDTH * 4 * WIDTH


def test_a_module_is_the_sum_of_its_children(step):
    ancestors, below = {}, {}
    for number, module in enumerate(step["modules"]):
        ancestors[module["depth"]] = number
        if module["depth"]:
            below.setdefault(ancestors[module["depth"] - 1], []).append(module["cycles"])
    assert len(below) > 5
    assert all(step["modules"][number]["cycles"] == sum(parts) for number, parts in below.items())


def test_the_passes_and_the_kinds_of_work_have_their_products(step):
    dense = BATCH * LENGTH * WIDTH * (LAYERS * 12 * WIDTH + 1024)
    assert macs_of(step, kind="dense", phase="forward") == dense
    assert macs_of(step, kind="dense", phase="backward") == 2 * dense
    attention = LAYERS * 2 * BATCH * LENGTH * LENGTH * WIDTH
    assert macs_of(step, kind="attention", phase="forward") == attention
    assert macs_of(step, kind="attention", phase="backward") >= 2 * attention
    assert macs_of(step, phase="optimizer") == 0
    assert step["work"]["normalization"] > 0


def test_every_source_is_a_line_of_the_users(step):
    assert {kernel["source"].split(":")[0] for kernel in step["kernels"]} == {"report_support.py"}
    attention = {k["source"] for k in step["kernels"] if k["kind"] == "attention"}
    assert attention == {line_of(flax_step, "nn.SelfAttention")}
    updates = {line_of(flax_step, text) for text in ("optimizer.update", "apply_updates")}
    assert {k["source"] for k in step["kernels"] if k["phase"] == "optimizer"} <= updates
    assert step["phases"]["optimizer"] > 0


def project(x, weight):
    return x @ weight


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.up = nn.LayerNorm(64), nn.Linear(64, width)
        self.down = nn.Parameter(torch.randn(width, 64))

    def forward(self, x):
        return x + project(self.up(self.norm(x)).relu(), self.down)


def stack():
    return nn.ModuleDict({"layers": nn.Sequential(*map(Layer, [128, 128, 256, 128]))})["layers"]


def test_a_layer_of_another_size_stays_apart_and_a_helper_has_its_own_line():
    counters = tpusim.compile(stack(), args=(torch.randn(32, 64),)).time()
    top = {m["path"]: m["count"] for m in counters["modules"] if m["depth"] == 0}
    assert top == {"0-1,3": 3, "2": 1}
    assert macs_of(counters, source=line_of(project, "@")) == 32 * 64 * (3 * 128 + 256)


def test_a_profile_of_the_device_has_modules_and_phases():
    model = stack().to("tpu")
    optimizer, x = torch.optim.Adam(model.parameters()), torch.randn(32, 64).to("tpu")
    with torch_tpu.profile() as profile:
        model(x).square().mean().backward()
        optimizer.step()
    counters, macs = profile.counters, 32 * 64 * (3 * 128 + 256)
    check_counters(counters)
    assert modules_of(counters)["0-1,3"]["count"] == 3
    source = line_of(project, "@")
    assert macs_of(counters, source=source, phase="forward") == macs
    assert macs_of(counters, source=source, phase="backward") == 2 * macs
    assert counters["phases"]["optimizer"] > 0


def test_a_custom_kernel_has_its_time_by_line():
    counters = pallas_matmul(512, 512, 512).time()
    check_counters(counters)
    (kernel,) = counters["kernels"]
    lines = kernel["lines"]
    assert lines[line_of(matmul_body, "jnp.dot")]["mxu"] == kernel["breakdown"]["mxu"]
    assert lines[line_of(matmul_body, "jnp.tanh")]["vector"] > 0
    assert lines[line_of(pallas_matmul, "pl.pallas_call")]["dma"] == kernel["breakdown"]["dma"]


def test_the_peak_lists_the_tensors_that_are_alive_then():
    def widen(x, first, second, third):
        with jax.named_scope("wide"):
            wide = x @ first
        with jax.named_scope("narrow"):
            narrow = wide @ second
        return narrow @ third

    shapes = shape(512, 128), shape(128, 4096), shape(4096, 256), shape(256, 128)
    counters = compiled(widen, *shapes, flags=["--no-vmem-residency"]).time()
    peak = counters["memory"]
    assert peak["module"] == "narrow"
    assert sum(tensor["bytes"] for tensor in peak["tensors"]) == counters["hbm"]["peak_bytes"]
    made = [(t["type"], t["bytes"], t["source"]) for t in peak["tensors"] if not t["name"]]
    assert made == [
        ("bf16[512,4096]", 2 * 512 * 4096, line_of(widen, "x @ first")),
        ("bf16[512,256]", 2 * 512 * 256, line_of(widen, "wide @ second")),
    ]
    assert "bf16[512,4096]" in counters.details


def test_communication_convolutions_and_copies_are_kinds_of_work():
    def mixed(image, filters, x):
        total = jax.shard_map(lambda part: jax.lax.psum(part, "x"), mesh=mesh,
                              in_specs=jax.P("x"), out_specs=jax.P())(x)  # fmt: skip
        return jax.lax.conv(image, filters, (1, 1), "SAME"), total, jnp.swapaxes(image, 1, 3)

    mesh = jax.sharding.Mesh(jax.devices()[:4], ("x",))
    counters = compiled(mixed, shape(4, 32, 16, 16), shape(32, 32, 3, 3), shape(512, 128)).time()
    assert counters["work"].keys() >= {"communication", "convolution", "data movement"}
    assert macs_of(counters, kind="convolution") == counters["mxu"]["useful_macs"]


def test_a_profile_does_not_change_what_it_measures():
    x = torch.ones(1024, 1024).to("tpu")
    (x * 2).sum().item()
    cycles = torch_tpu.metric_data("SimulatedCycles")[2][-1][1]
    gc.disable()
    try:
        with torch_tpu.profile() as profile:
            (x * 2).sum().item()
    finally:
        gc.enable()
    assert (profile.counters["cycles"], profile.counters["hbm"]["write_bytes"] < 9999) == (
        cycles,
        True,
    )


def test_two_models_on_the_device_stay_apart():
    first, second = (nn.Sequential(nn.Linear(64, n), nn.ReLU()).to("tpu") for n in (64, 256))
    x = torch.ones(8, 64).to("tpu")
    with torch_tpu.profile() as profile:
        second(first(x)).cpu()
    macs = {m["path"]: m["useful_macs"] for m in profile.counters["modules"] if m["useful_macs"]}
    assert macs == {"0": 8 * 64 * 64, "Sequential (model 2).0": 8 * 64 * 256}


def test_the_wait_for_a_prefetch_counts_for_its_reader():
    def model(table, tokens, weight):
        with jax.named_scope("embed"):
            x = table[tokens]
        with jax.named_scope("head"):
            return x @ weight

    shapes = shape(32000, 896), shape(8, dtype=jnp.int32), shape(896, 32000)
    counters = compiled(model, *shapes, schedule="xla").time()
    check_counters(counters)
    assert modules_of(counters)["head"]["cycles"] > 0.9 * counters["cycles"]


def test_a_slow_layer_and_other_vector_work_are_not_folded():
    def model(x, weight, small):
        for number in range(4):
            with jax.named_scope(f"layer{number}"):
                x = jnp.sort(x @ weight) if number == 2 else x @ weight
        with jax.named_scope("part0"):
            large = jnp.tanh(weight)
        with jax.named_scope("part1"):
            return x, large, -small

    counters = compiled(model, shape(512, 1024), shape(1024, 1024), shape(8, 128)).time()
    top = {module["path"] for module in counters["modules"] if module["depth"] == 0}
    assert top == {"layer0-1,3", "layer2", "part0", "part1"}


def test_a_metric_of_the_inputs_is_not_the_optimizers():
    def step(weight, x):
        return jax.grad(lambda w: jnp.tanh(x @ w).sum())(weight), x @ x.T

    counters = compiled(step, shape(256, 256), shape(512, 256)).time()
    assert counters["phases"].keys() == {"forward", "backward"}


@pytest.mark.parametrize(
    ("file", "is_users"),
    [("/home/a/bin/train.py", True), ("/home/a/train.py", True), ("/env/bin/pytest", False),
     ("/env/lib/site-packages/flax/linen.py", False), ("/usr/lib/python3.11/abc.py", False)],
)  # fmt: skip
def test_the_compiler_and_the_device_agree_on_whose_a_file_is(file, is_users):
    program = tpusim.compile(f"""func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {{
        %0 = stablehlo.negate %x : tensor<8xf32> loc(callsite("{file}":1:0 at "outer.py":2:0))
        return %0 : tensor<8xf32>
    }}""")
    assert (program.time()["kernels"][0]["source"] != "outer.py:2") == is_users
    assert is_installed(file) != is_users
