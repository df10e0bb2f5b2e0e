"""Nothing is merged, fused or hoisted across an optimization barrier, and it costs no copy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec
from support import assert_close, simulate, spell, stablehlo

import tpusim

barrier = lax.optimization_barrier
X, W = np.random.default_rng(0).normal(size=(2, 64, 64)).astype(np.float32)
PRODUCT_MACS = 64**3


def counters(function, *inputs, form="pretty", flags=(), **options):
    text = spell(form, function, *inputs, **options)
    result = simulate(text, inputs, flags=flags)
    assert_close(result.outputs, jax.tree.leaves(function(*map(jnp.asarray, inputs))), 1e-4)
    return result.counters


@pytest.mark.parametrize("form", ["pretty", "generic", "hlo"])
@pytest.mark.parametrize(
    ("function", "products"),
    [
        (lambda x, w: (x @ w, -(x @ w)), 1),
        (lambda x, w: (x @ w, -(barrier(x) @ w)), 2),
        (lambda x, w: (barrier(x) @ w, -(x @ w)), 2),
        (lambda x, w: (barrier(x) @ w, -(barrier(x) @ w)), 2),
        (lambda x, w: (lambda y, v: (y @ v, -(y @ v)))(*barrier((x, w))), 1),
    ],
)
def test_equal_products_are_merged_only_on_one_side(form, function, products):
    assert counters(function, X, W, form=form)["mxu"]["useful_macs"] == products * PRODUCT_MACS


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (jnp.tanh, jnp.exp),
        (lambda x: x @ x, jnp.tanh),
        (jnp.tanh, lambda x: x.sum(1)),
        (lambda x: lax.broadcasted_iota(x.dtype, x.shape, 0), jnp.tanh),
        (lambda x: jax.nn.softmax(x @ x), lambda x: x @ x),
    ],
)
def test_the_two_sides_share_no_kernel(before, after):
    def kernels(function):
        return len(counters(function, X)["kernels"])

    assert kernels(lambda x: after(barrier(before(x)))) == kernels(before) + kernels(after)


@pytest.mark.parametrize(
    "function",
    [
        lambda f, x, w: f(x) @ f(w),
        lambda f, x, w: f(x.T) @ f(w[::-1]),
        lambda f, x, w: f(jnp.broadcast_to(x[0], x.shape)) + w,
        lambda f, x, w: f(jnp.pad(x[1:], ((1, 0), (0, 0)))) + w,
        lambda f, x, w: f(x).at[3].set(w[0]),
        lambda f, x, w: f(x @ w),
        lambda f, x, w: lax.fori_loop(0, 3, lambda i, v: (v[0] + f(v[1])[i], v[1]), (x, w))[0],
    ],
)
def test_a_barrier_moves_nothing(function):
    def traffic(f):
        flags = ["--no-vmem-residency"]
        hbm = counters(lambda *xs: function(f, *xs), X, W, flags=flags, donate_argnums=0)["hbm"]
        return hbm["read_bytes"], hbm["write_bytes"], hbm["peak_bytes"]

    assert traffic(barrier) == traffic(lambda x: x)


def test_work_on_a_weight_is_not_hoisted_to_load_time():
    def kernels(f):
        text = stablehlo(lambda x, w: x @ jnp.tanh(f(w)), X, W)
        text = text.replace("%arg1: tensor<64x64xf32>", "%arg1: tensor<64x64xf32> {tpu.weight}", 1)
        return tpusim.compile(text).time()["cycles"]

    assert kernels(barrier) > kernels(lambda w: w)


def test_a_collective_does_not_start_before_its_barrier():
    def order(f):
        def function(x, w):
            y, w = f((jnp.tanh(x @ x.T), w))
            return y @ lax.all_gather(w, "i", tiled=True)

        mesh = jax.make_mesh((2,), ("i",))
        specs = {"in_specs": PartitionSpec("i"), "out_specs": PartitionSpec("i")}
        sharded = jax.shard_map(function, mesh=mesh, **specs)
        rows = jax.NamedSharding(mesh, PartitionSpec("i"))
        shapes = [jax.ShapeDtypeStruct((n, 512), np.float32, sharding=rows) for n in (1024, 512)]
        kernels = tpusim.compile(stablehlo(sharded, *shapes)).time()["kernels"]
        return kernels[0]["tier"]

    assert (order(lambda pair: pair), order(barrier)) == ("collective", "matrix")


@pytest.mark.parametrize("update", [lambda _, gradient: gradient, jnp.subtract])
def test_rematerialization_costs_its_products_and_saves_its_memory(update):
    layers, rows, width, hidden = 6, 8192, 256, 2048

    def layer(x, weights):
        return jnp.tanh(x @ weights[0]) @ weights[1]

    def measure(layer):
        def loss(parameters, x):
            for weights in parameters:
                x = layer(x, weights)
            return (x * x).sum()

        def step(parameters, x):
            return jax.tree.map(update, parameters, jax.grad(loss)(parameters, x))

        def spec(*shape):
            return jax.ShapeDtypeStruct(shape, np.float32)

        specs = [(spec(width, hidden), spec(hidden, width))] * layers, spec(rows, width)
        timed = tpusim.compile(stablehlo(step, *specs), target="tpu-v4").time()
        return timed["mxu"]["useful_macs"], timed["hbm"]["peak_bytes"]

    (macs, peak), (more_macs, less_peak) = measure(layer), measure(jax.checkpoint(layer))
    assert more_macs - macs == layers * rows * width * hidden
    assert less_peak < 0.6 * peak
