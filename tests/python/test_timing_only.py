"""A timing-only run computes values only where nothing else decides its course, and says so."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.pallas.ops.tpu import megablox
from support import succeed

import tpusim

X = np.ones((16, 16), np.float32)


def until_large(x):
    return jax.lax.while_loop(
        lambda v: jnp.sum(v) < 5000, lambda v: v @ jnp.eye(16, dtype=v.dtype) * 2, x
    )


def test_a_run_that_had_to_compute_values_says_so(workspace):
    program = tpusim.compile(jax.jit(until_large), (X,))
    counters = program.time(X)
    # The sum starts at 256, and passes 5000 with the fifth doubling.
    assert (counters["mode"], counters["mxu"]["useful_macs"]) == ("values", 5 * 16**3)
    program.save("m.tpux")
    np.savez("x.npz", x=X)
    assert "with values" in succeed("tpusim", "run", "m.tpux", "--input=x.npz", "--timing-only")
    with pytest.raises(tpusim.BadInput, match="timing depends on the values of 'x'"):
        program.time()


def test_inputs_alone_are_no_reason_to_compute_values():
    repeat = jax.jit(lambda x, n: jax.lax.fori_loop(0, n, lambda _, v: v @ v, x))
    counters = tpusim.compile(repeat, (X, np.int32(0))).time(X, np.int32(3))
    assert (counters["mode"], counters["mxu"]["useful_macs"]) == ("timing", 3 * 16**3)


def unknown(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


def test_the_metadata_of_a_grouped_kernel_follows_from_its_sizes():
    inputs = np.ones((384, 128), np.float32), np.ones((3, 128, 128), np.float32)
    sizes = np.int32([100, 0, 284])
    with jax.enable_x64(False):
        program = tpusim.compile(jax.jit(functools.partial(megablox.gmm)), (*inputs, sizes))
    assert program.time(group_sizes=sizes) == program.run(*inputs, sizes).counters | {
        "mode": "timing"
    }
    with pytest.raises(tpusim.BadInput, match="timing depends on the values of 'group_sizes'"):
        program.time()


def routed(x, experts, choices):
    return jax.lax.ragged_dot(x, experts, jnp.bincount(choices, length=4).astype(np.int32))


@pytest.mark.parametrize("target", ["tpu-v6e", "tpu-v4"])
def test_sizes_that_the_graph_computes_are_followed_or_else_assumed(target):
    x, experts = np.ones((40, 16), np.float32), np.ones((4, 16, 8), np.float32)
    even, skewed = np.arange(40) % 4, np.int64([0] * 25 + [1, 2, 3] * 5)
    program = tpusim.compile(jax.jit(routed), (x, experts, even), target=target)
    for choices, skew, words in [(even, 1, "are even"), (skewed, 2.5, "have a skew of 2.5")]:
        exact = program.run(x, experts, choices).counters | {"mode": "timing"}
        assert program.time(choices=choices) == exact
        stated = [f"the sizes of the groups of ragged products {words}"]
        assert program.time(skew=skew) == exact | {"assumptions": stated}
    with pytest.raises(tpusim.BadInput, match=r"the skew is 0\.5, but must be"):
        program.time(skew=0.5)


def test_the_summary_and_a_device_state_the_assumption(workspace):
    program = tpusim.compile(jax.jit(routed), (unknown(40, 16), unknown(4, 16, 8), np.arange(40)))
    program.save("m.tpux")
    assert "assumed the sizes of the groups of ragged products have a skew of 4" in succeed(
        "tpusim", "run", "m.tpux", "--skew=4"
    )
    device = tpusim.Device(timing_only=True, skew=4)
    program.run(device=device)
    assert device.counters["cycles"] == program.time(skew=4)["cycles"] != program.time()["cycles"]
    assert "have a skew of 4" in device.summary


def test_sizes_are_followed_from_constants_and_through_large_tensors():
    def by_constants(x, experts):
        return jax.lax.ragged_dot(x, experts, jnp.diff(np.int32([0, 3, 3, 10, 21])))

    def by_scores(x, experts, scores):
        return jax.lax.ragged_dot(x, experts, (scores > 0).sum(1, dtype=np.int32))

    scores = np.zeros((4, 400_000), np.float32)
    scores[1, -21:] = 1
    for function, given in [(by_constants, {}), (by_scores, {"scores": scores})]:
        shapes = unknown(40, 16), unknown(4, 16, 8), *given.values()
        counters = tpusim.compile(jax.jit(function), shapes).time(**given)
        assert (counters["mxu"]["useful_macs"], "assumptions" in counters) == (21 * 16 * 8, False)


def test_memory_that_held_known_values_is_unknown_once_it_is_overwritten():
    def twice(x, experts, choices):
        y = routed(x, experts, choices)
        return routed(y, experts, y.argmax(1) % 4)

    choices = np.zeros(40, np.int64)
    program = tpusim.compile(jax.jit(twice), (unknown(40, 16), unknown(4, 16, 16), choices))
    counters = program.time(choices=choices)
    first, second = (k for k in counters["kernels"] if k["tier"] == "matrix" and "?" in k["blocks"])
    assert second["hbm"]["read_bytes"] > first["hbm"]["read_bytes"]
    assert counters["assumptions"]


@pytest.mark.parametrize("chips", [4, 16])
def test_sizes_are_followed_from_chip_to_chip(chips):
    def on_each_chip(x, experts, counts):
        return jax.lax.ragged_dot(x, experts, jax.lax.psum(counts[0], "chips"))

    mesh, split = jax.sharding.AbstractMesh((chips,), ("chips",)), jax.P("chips")
    function = jax.shard_map(
        on_each_chip, mesh=mesh, in_specs=(split, jax.P(), split), out_specs=split, check_vma=False
    )
    counts = np.eye(chips, 4, dtype=np.int32) * 3
    program = tpusim.compile(
        jax.jit(function), (unknown(chips * 40, 16), unknown(4, 16, 8), counts)
    )
    assert program.time(counts=counts)["mxu"]["useful_macs"] == chips * 12 * 16 * 8
    assert program.time()["mxu"]["useful_macs"] == chips * 40 * 16 * 8
