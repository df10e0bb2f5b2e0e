"""`tpusim.Device`: buffers and programs that stay in HBM from launch to launch."""

import gc
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from support import check_counters
from torch_support import assert_close

import tpusim

ROWS, WIDTH = 64, 32


class Decoder(torch.nn.Module):
    """The scale is work on weights alone, which gives the program a load entry."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(50, WIDTH)
        self.scale = torch.nn.Parameter(torch.randn(WIDTH))

    def forward(self, cache, token, at):
        row = self.table(token) * self.scale.softmax(0)
        cache.index_copy_(0, at, row)
        return (row @ cache.T).softmax(-1) @ cache


def example():
    return torch.zeros(ROWS, WIDTH), torch.tensor([3]), torch.tensor([0])


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return Decoder().requires_grad_(False)


@pytest.fixture(scope="module")
def program(model):
    return tpusim.compile(model, example(), matmul_precision="highest")


def test_decoding_follows_pytorch_and_adds_up(model, program):
    device, (expected_cache, *rest) = tpusim.Device(), example()
    alone = program.run(expected_cache, *rest).counters
    cache, launches = device.put(expected_cache), []
    for at, token in enumerate([7, 1, 49, 7]):
        inputs = torch.tensor([token]), torch.tensor([at])
        result = program.run(cache, *inputs, device=device)
        out, cache = result.outputs
        assert_close(out.get(), model(expected_cache, *inputs))
        launches.append(result.counters)
    assert (cache.shape, cache.dtype) == ((ROWS, WIDTH), torch.float32)
    assert_close(cache.get(), expected_cache)

    assert alone["load"]["cycles"] > 0
    assert launches == [alone] + 3 * [alone | {"load": {"cycles": 0}}]
    total = device.counters
    check_counters(total)
    assert (total["cycles"], total["load"]) == (4 * alone["cycles"], alone["load"])
    assert total["mxu"]["useful_macs"] == 4 * alone["mxu"]["useful_macs"]
    calls = [(kernel["name"], 4 * kernel["calls"]) for kernel in alone["kernels"]]
    assert [(kernel["name"], kernel["calls"]) for kernel in total["kernels"]] == calls


def test_a_timing_only_device_counts_the_same_without_weights(program):
    with torch.device("meta"):
        weightless = tpusim.compile(Decoder(), example(), matmul_precision="highest")
    device = tpusim.Device(timing_only=True)
    cache = device.allocate((ROWS, WIDTH), torch.float32)
    for _ in range(3):
        _, cache = weightless.run(cache, device=device).outputs
    assert device.counters["mode"] == "timing"
    assert device.counters["cycles"] == 3 * program.run(*example()).counters["cycles"]
    with pytest.raises(tpusim.BadInput, match="has no values"):
        cache.get()


def test_timing_leaves_a_donated_buffer_alone(program):
    device = tpusim.Device()
    cache = device.put(torch.ones(ROWS, WIDTH))
    assert program.time(cache, device=device)["cycles"] == device.counters["cycles"]
    assert cache.get().eq(1).all()


@pytest.mark.parametrize("dtype", [np.bool_, np.uint16, np.int64, jnp.bfloat16, np.float32])
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_put_and_get_copy(dtype, shape):
    array = np.ones(shape, dtype)
    buffer = tpusim.Device().put(array.T)
    gc.collect()
    array[...] = buffer.get()[...] = 0
    assert (buffer.shape, buffer.dtype) == (shape[::-1], array.dtype)
    np.testing.assert_array_equal(buffer.get(), np.ones(shape[::-1], dtype), strict=True)


def test_memory_is_freed_with_buffers_and_programs(model):
    device = tpusim.Device()
    assert (device.counters["cycles"], device.memory) == (0, (0, 0, 32 << 30))
    assert "0 cycles" in device.summary
    own = tpusim.compile(model, example())
    outputs = own.run(*example(), device=device).outputs
    # Room comes in units of 512 bytes. The two indices were on the device only for the launch.
    peak = own.time()["hbm"]["peak_bytes"]
    assert device.memory[:2] == (peak - 2 * 512, peak)
    weights = peak - 3 * 512 - ROWS * WIDTH * 4
    assert weights > model.table.weight.nbytes
    del outputs
    assert device.memory.used_bytes == weights
    del own
    assert device.memory.used_bytes == 0


def test_a_full_device_says_so():
    device = tpusim.Device(set={"hbm.gib": 1 / 512})
    kept = device.put(np.ones(2**20, np.uint8))
    with pytest.raises(tpusim.OutOfMemory, match="needs 2 MiB more, but 1 MiB of 2 MiB is in use"):
        device.put(np.ones(2**21, np.uint8))
    assert kept.get().all()


def test_a_bad_index_leaves_the_cache_as_it_was(program):
    device, before = tpusim.Device(), torch.randn(ROWS, WIDTH)
    cache = device.put(before)
    with pytest.raises(tpusim.Fault, match="index 50 is out of bounds"):
        program.run(cache, torch.tensor([50]), torch.tensor([0]), device=device)
    cycles = program.time()["cycles"]
    with pytest.raises(tpusim.Fault, match="passed its bound"):
        program.run(cache, *example()[1:], device=device, max_cycles=cycles - 2)
    assert cache.get().equal(before)
    assert device.counters["cycles"] == 0


def test_an_interrupt_leaves_the_cache_as_it_was():
    def endless(cache):
        return jax.lax.while_loop(lambda c: c[0] >= 0, lambda c: c.at[1].add(1), cache)

    before = np.zeros(8, np.int32)
    program, device = tpusim.compile(jax.jit(endless, donate_argnums=0), (before,)), tpusim.Device()
    cache = device.put(before)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            program.run(cache, device=device)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert cache.get().tolist() == [0] * 8


def test_an_interrupt_at_any_moment_loses_no_cache():
    zeros = np.zeros(8, np.int32)
    step = tpusim.compile(jax.jit(lambda c: c.at[0].add(1), donate_argnums=0), (zeros,))
    device = tpusim.Device()
    cache, cycles = device.put(zeros), step.time()["cycles"]
    # A background job ignores SIGINT, by which a late interrupt is repeated.
    numbers = signal.SIGALRM, signal.SIGINT
    previous = [signal.signal(number, signal.default_int_handler) for number in numbers]
    interrupts = 0
    try:
        for delay in np.random.default_rng(0).uniform(0.002, 0.006, 60):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                # Bounded, since Python drops an interrupt that lands in a callback of gc.
                for _ in range(2000):
                    (cache,) = step.run(cache, device=device).outputs
            except KeyboardInterrupt:
                interrupts += 1
                assert cache.get()[0] * cycles == device.counters["cycles"]
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)
    assert interrupts > 30


class OwnCache(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(ROWS, WIDTH))
        self.register_buffer("steps", torch.zeros(1, dtype=torch.int64))

    def forward(self, row):
        self.cache.index_copy_(0, self.steps, row)
        self.steps.add_(1)
        return self.cache.sum(0)


def test_a_model_keeps_its_own_state_on_a_device():
    model, device, row = OwnCache(), tpusim.Device(), torch.ones(1, WIDTH)
    program = tpusim.compile(model, (row,))
    used = []
    for _ in range(3):
        assert program.run(row, device=device).outputs[0].get().equal(model(row))
        program.time(row, device=device)
        used.append(device.memory.used_bytes)
    assert len(set(used)) == 1
    restarted = {name: torch.zeros_like(value) for name, value in model.named_buffers()}
    assert program.run(row, device=device, **restarted).outputs[0].get().eq(1).all()
    assert program.run(row, device=device).outputs[0].get().eq(2).all()
    assert program.run(row, device=tpusim.Device()).outputs[0].get().eq(1).all()
    del program
    assert device.memory.used_bytes == 0


class Total(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        return self.total.add_(x) * 1


def test_state_that_was_handed_to_another_program_is_not_used_stale():
    x, device = torch.ones(4), tpusim.Device()
    first, second = (tpusim.compile(Total(), (x,)) for _ in range(2))
    _, total = first.run(x, device=device).outputs
    _, total = second.run(x, device=device, total=total).outputs
    with pytest.raises(tpusim.BadInput, match="the model's own 'total'"):
        first.run(x, device=device)
    assert first.run(x, device=device, total=total).outputs[0].get().eq(3).all()


def test_a_buffer_is_as_true_and_as_equal_as_its_values():
    device = tpusim.Device()
    three = device.put(torch.tensor(3))
    assert not device.put(np.False_)
    assert three == 3
    assert three != torch.tensor(4)
    assert device.put(jax.random.key(0)).shape == (2,)


def test_a_programs_own_setting_is_not_dropped():
    x, slow = np.ones(2**16, np.float32), {"hbm.gb_per_s": 10}
    program = tpusim.compile(jax.jit(jnp.negative), (x,), set=slow)
    with pytest.raises(tpusim.BadInput, match=r"compiled with hbm.gb_per_s = 10, but the device"):
        program.time(device=tpusim.Device())
    assert program.time(device=tpusim.Device(set=slow))["cycles"] == program.time()["cycles"]


def test_numpy_reads_a_buffer_and_a_meta_tensor_is_allocated():
    device = tpusim.Device()
    assert np.asarray(device.put(torch.arange(3))).tolist() == [0, 1, 2]
    assert device.put(torch.empty(1024, device="meta")).shape == (1024,)


def test_importing_the_package_loads_no_native_code():
    check = "import sys, tpusim; sys.exit('tpusim._native' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_mistakes_are_explained_and_lose_nothing(program):
    device, (zeros, *rest) = tpusim.Device(), example()
    cache, spent = device.put(zeros), device.put(zeros)
    program.run(spent, *rest, device=device)
    for given, options, message in [
        (spent, {}, "input 'cache': the buffer f32.64,32. was donated"),
        (tpusim.Device().put(zeros), {}, "input 'cache' is a buffer of another device"),
        (device.put(zeros.T), {}, r"'cache' is f32\[32,64\], but must be f32\[64,32\]"),
        (device.allocate(zeros.shape, "f32"), {}, "'cache' is a buffer without values"),
        (cache, {"device": None}, "is a Buffer, so pass its device"),
        (cache, {"device": "tpu"}, "device is a str, but must be a tpusim.Device"),
        (cache, {"set": {"clock_mhz": 9}}, "cannot change its device's settings"),
        (zeros, {"device": tpusim.Device("tpu-v4")}, "target tpu-v6e, but the device is a tpu-v4"),
        (zeros, {"device": tpusim.Device(set={"vmem.mib": 8})}, "but this chip has 8"),
        (zeros, {"device": tpusim.Device(topology=4)}, "1x1:mesh, but the device has 2x2:mesh"),
    ]:
        with pytest.raises(tpusim.BadInput, match=message):
            program.run(given, *rest, **{"device": device} | options)
    assert cache.get().equal(zeros)


@pytest.mark.parametrize("donated", [(0,), (0, 1)])
def test_a_donated_buffer_cannot_be_given_twice(donated):
    def write(a, b):
        return a.at[0].set(1), b.at[0].set(2)

    x = np.arange(4, dtype=np.float32)
    program, device = (
        tpusim.compile(jax.jit(write, donate_argnums=donated), (x, x)),
        tpusim.Device(),
    )
    buffer = device.put(x)
    with pytest.raises(tpusim.BadInput, match="'a' is donated, so its buffer cannot also be given"):
        program.run(buffer, buffer, device=device)
    total = tpusim.compile(jax.jit(jnp.add), (x, x)).run(buffer, buffer, device=device)
    assert total.outputs[0].get().tolist() == [0, 2, 4, 6]


def test_the_devices_timing_settings_apply(program):
    slow = {"hbm.gb_per_s": 10}
    cycles = program.run(*example(), device=tpusim.Device(set=slow)).counters["cycles"]
    assert cycles == program.time(set=slow)["cycles"] > program.time()["cycles"]


def test_a_replaced_weight_is_prepared_once(model, program):
    device, scale = tpusim.Device(), torch.randn(WIDTH)
    on_device, loads = device.put(scale), []
    for weights in [{}, {"scale": on_device}, {"scale": on_device}, {}]:
        result = program.run(*example(), device=device, **weights)
        expected = torch.func.functional_call(model, dict.fromkeys(weights, scale), example())
        assert_close(result.outputs[0].get(), expected)
        loads.append(result.counters["load"]["cycles"] > 0)
    assert loads == [True, True, False, True]


def test_tied_weights_may_be_given_as_two_buffers():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4, False), torch.nn.Linear(4, 4, False))
    model[1].weight = model[0].weight
    x, device = torch.ones(1, 4), tpusim.Device()
    program = tpusim.compile(model, (x,))
    weights = {name: device.put(2 * torch.eye(4)) for name in model.state_dict()}
    assert program.run(x, device=device, **weights).outputs[0].get().equal(4 * x)
    weights["1.weight"] = device.put(torch.eye(4))
    with pytest.raises(tpusim.BadInput, match="given different values"):
        program.run(x, device=device, **weights)


def test_a_model_may_have_an_argument_named_device():
    x = np.ones(2, np.float32)
    program = tpusim.compile(jax.jit(lambda device: -device), (x,))
    assert program.run(device=x).outputs[0].tolist() == [-1, -1]


def test_threads_share_a_device(model, program):
    device = tpusim.Device()

    def decode(token):
        cache = device.put(example()[0])
        for at in range(3):
            inputs = torch.tensor([token]), torch.tensor([at])
            _, cache = program.run(cache, *inputs, device=device).outputs
        return cache.get()[:3]

    with ThreadPoolExecutor(4) as pool:
        caches = torch.stack(list(pool.map(decode, range(4))))
    assert_close(
        caches, (model.table.weight[:4] * model.scale.softmax(0))[:, None].expand(4, 3, WIDTH)
    )
    assert device.counters["cycles"] == 12 * program.time()["cycles"]


def on_a_pod(function, shape, taken, given, **options):
    mesh = Mesh(np.array(jax.devices()[:4]), ("x",))
    shardings = {
        "in_shardings": NamedSharding(mesh, taken),
        "out_shardings": NamedSharding(mesh, given),
    }
    return tpusim.compile(jax.jit(function, **shardings, **options), (np.zeros(shape, np.float32),))


def test_a_sharded_result_stays_on_its_chips():
    x, rows = np.arange(8 * 128, dtype=np.float32).reshape(8, 128), P("x")
    program = on_a_pod(lambda x: x.at[:, 0].add(1), x.shape, rows, rows, donate_argnums=0)
    device = tpusim.Device(topology=program.topology)
    buffer = device.put(x)
    for _ in range(3):
        (buffer,) = program.run(buffer, device=device).outputs
    x[:, 0] += 3
    np.testing.assert_array_equal(buffer.get(), x)
    assert (device.counters["ici"]["bytes"], device.memory.used_bytes) == (0, x.nbytes / 4)


@pytest.mark.parametrize("timing_only", [False, True])
def test_another_sharding_costs_its_transfers(timing_only):
    x = np.arange(8 * 128, dtype=np.float32).reshape(8, 128)
    by_rows = on_a_pod(jnp.negative, x.shape, P("x"), P("x"))
    by_columns = on_a_pod(lambda x: x * 2, x.shape, P(None, "x"), P(None, "x"))
    device = tpusim.Device(topology=by_rows.topology, timing_only=timing_only)
    (negated,) = by_rows.run(x, device=device).outputs
    first, second = (by_columns.run(negated, device=device) for _ in range(2))
    # Each chip keeps a quarter of its rows, and the buffer then stays split by columns.
    assert [result.counters["ici"]["bytes"] for result in (first, second)] == [x.nbytes * 3 / 4, 0]
    assert first.counters["kernels"][0]["name"] == "1:reshard"
    check_counters(device.counters)
    assert device.counters["ici"]["bytes"] == x.nbytes * 3 / 4
    if not timing_only:
        np.testing.assert_array_equal(first.outputs[0].get(), -2 * x)
        np.testing.assert_array_equal(negated.get(), -x)


def test_timing_does_not_change_a_buffers_sharding():
    x = np.ones((8, 128), np.float32)
    by_rows = on_a_pod(jnp.negative, x.shape, P("x"), P("x"))
    by_columns = on_a_pod(jnp.negative, x.shape, P(None, "x"), P(None, "x"), donate_argnums=0)
    device = tpusim.Device(topology=by_rows.topology)
    (rows,) = by_rows.run(x, device=device).outputs
    moved = [program.time(rows, device=device)["ici"]["bytes"] for program in (by_columns, by_rows)]
    assert moved == [x.nbytes * 3 / 4, 0]


def test_a_buffer_under_two_shardings_is_moved_once_for_each_launch():
    x, mesh = np.ones((8, 128), np.float32), Mesh(np.array(jax.devices()[:4]), ("x",))
    both = NamedSharding(mesh, P("x")), NamedSharding(mesh, P(None, "x"))
    function = jax.jit(lambda a, b: (a + 1, b + 1), in_shardings=both, out_shardings=both)
    program = tpusim.compile(function, (x, x))
    device = tpusim.Device(topology=program.topology)
    buffer = device.put(x)
    moved = [program.run(buffer, buffer, device=device).counters["ici"]["bytes"] for _ in range(4)]
    assert moved[1:] == 3 * [x.nbytes * 3 / 4]
