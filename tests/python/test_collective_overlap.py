"""Collectives overlap with the products around them, and across the trips of a loop."""

import functools
import random

import jax
import jax.numpy as jnp
import jax_decoder as decoder
import numpy as np
import pytest
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P
from support import assert_close, seeds, simulate, stablehlo
from test_random_sharding import constrain
from test_sharding import collectives_of

import tpusim

MESH = AbstractMesh((4,), ("chips",))
OFF = ["--no-collective-overlap"]
# On this machine, tensors of a few kilobytes take long enough to be worth cutting.
SMALL = {
    "mxu.size": 8, "mxu.count": 1, "vector.lanes": 8, "ici.gb_per_s": 1, "ici.latency_ns": 1,
    "hbm.latency_ns": 1, "dma.startup_cycles": 1, "ici.startup_ns": 0,
}  # fmt: skip


def on(x, *spec):
    return lax.with_sharding_constraint(x, NamedSharding(MESH, P(*spec)))


def unsharded(x, *_):
    return x


def normal(*shapes):
    generator = np.random.default_rng(0)
    return [generator.normal(size=shape).astype(np.float32) / 4 for shape in shapes]


def gathered_rows(x, w):
    return on(on(x, "chips") @ on(w, None, "chips"), None, "chips")


def gathered_weight(x, w):
    return on(on(x, "chips") @ on(w, "chips"), "chips")


def scattered_sum(x, w):
    return on(on(x, None, "chips") @ on(w, "chips"), "chips")


def whole_sum(x, w):
    return on(on(x, None, "chips") @ on(w, "chips"))


@pytest.mark.parametrize(
    ("function", "sizes", "collective"),
    [
        (gathered_rows, (256, 16, 256), "all_gather"),
        (gathered_weight, (256, 16, 256), "all_gather"),
        (scattered_sum, (256, 256, 16), "reduce_scatter"),
        (whole_sum, (256, 512, 16), "all_reduce"),
    ],
)
def test_a_product_overlaps_its_collective(function, sizes, collective):
    inputs = normal(sizes[:2], sizes[1:])
    text = stablehlo(function, *inputs)
    cut, whole = (simulate(text, inputs, set=SMALL, flags=flags) for flags in ([], OFF))
    for result in (cut, whole):
        assert_close(result.outputs, [jnp.matmul(*inputs)], 1e-5)
    assert collectives_of(whole.counters) == [collective]
    assert collectives_of(cut.counters).count(collective) > 1
    assert cut.counters["ici"]["bytes"] == whole.counters["ici"]["bytes"]
    assert cut.counters["breakdown"]["ici"] < 0.6 * whole.counters["breakdown"]["ici"]
    assert cut.counters["cycles"] < whole.counters["cycles"]


def time_blocks(tokens, **options):
    sizes = decoder.Sizes(layers=1)
    specs = [
        decoder.described(s, jnp.bfloat16, "tensor", 4) for s in (sizes.blocks(), (1, tokens, 4096))
    ]
    return tpusim.compile(
        jax.jit(functools.partial(decoder.blocks, sizes)), specs, **options
    ).time()


def test_tensor_parallelism_is_cut_only_where_that_gains():
    best, xla = time_blocks(2048), time_blocks(2048, flags=["--schedule", "xla"])
    assert collectives_of(xla) == ["all_reduce"] * 2
    assert len(collectives_of(best)) > 2
    assert best["breakdown"]["ici"] < 0.7 * xla["breakdown"]["ici"]
    assert collectives_of(time_blocks(1)) == ["all_reduce"] * 2


def scanned(on, x, weights):
    def layer(x, w):
        return jnp.tanh(x @ w), None

    def loss(weights):
        return (lax.scan(jax.checkpoint(layer), on(x, "chips"), weights)[0] ** 2).sum()

    value, gradient = jax.value_and_grad(loss)(on(weights, None, "chips"))
    return value, on(gradient, None, "chips")


def test_a_scan_gathers_each_weight_during_the_trip_before():
    # No number of strips divides these shards, so only the trip before can hide a gather.
    inputs = normal((4 * 37, 28), (5, 28, 28))
    inputs[1] /= 2
    text = stablehlo(functools.partial(scanned, on), *inputs)
    ahead, plain = (simulate(text, inputs, set=SMALL, flags=flags) for flags in ([], OFF))
    for result in (ahead, plain):
        assert_close(result.outputs, jax.jit(functools.partial(scanned, unsharded))(*inputs), 1e-4)

    def waits(counters):
        return sum(k["breakdown"]["ici"] for k in counters["kernels"] if "all_gather" in k["name"])

    assert collectives_of(ahead.counters).count("all_gather") > 2
    assert waits(ahead.counters) < waits(plain.counters) / 2


def test_overlap_gives_way_before_hbm_is_full():
    sizes = decoder.Sizes(layers=8, width=1024, hidden=1024)
    specs = [
        decoder.described(s, jnp.bfloat16, "fully sharded", 4) for s in (sizes.mlp(), (4096, 1024))
    ]
    text = stablehlo(decoder.mlp, *specs)

    def peak(*flags, **settings):
        program = tpusim.compile(text, flags=["--no-vmem-residency", *flags], set=settings)
        return program.time()["hbm"]["peak_bytes"]

    least, roomy = peak(*OFF), peak()
    assert least < roomy
    assert peak(**{"hbm.gib": 1.01 * least / 2**30}) <= 1.01 * least


def random_layers(seed, mesh, x, weights):
    """Products with other work between them. Without a mesh, they have no shardings."""
    choose, sharding = random.Random(seed), random.Random(seed)

    def anyhow(x):
        return constrain(sharding, mesh, x) if mesh else x

    def in_halves(x):
        a, b = jnp.split(x, 2, -1)
        return jnp.concatenate([a * b, b], -1)

    steps = [
        jnp.tanh, jax.nn.softmax, in_halves, lambda x: x - x.mean(1, keepdims=True),
        lambda x: x.swapaxes(0, 1).reshape(x.shape),
        lambda x: x + jnp.arange(x.shape[1], dtype=x.dtype)[:, None],
        lambda x: jnp.pad(x[..., 8:], [(0, 0), (0, 0), (0, 8)]), lambda x: jnp.flip(x, 1),
        lambda x: jnp.tanh(x.reshape(*x.shape[:2], 2, -1)[:, :, 1]).repeat(2, -1),
    ]  # fmt: skip
    x = anyhow(x)
    for weight in weights:
        y = choose.choice(steps)(x @ anyhow(weight))
        x = x + y if choose.random() < 0.5 else y
        x = anyhow(x) if choose.random() < 0.6 else x
    return x


def is_cut_and_agrees_with_xla(seed):
    choose = random.Random(seed)
    shape = choose.choice([(2,), (4,), (2, 2)])
    x, *weights = normal((choose.choice([1, 2]), 256, 32), *[(32, 32)] * 3)

    def function(mesh, x, *weights):
        forward = functools.partial(random_layers, seed, mesh)
        if seed % 3:
            return forward(x, weights)
        return jax.grad(lambda weights: jnp.tanh(forward(x, weights)).mean())(weights)

    mesh = AbstractMesh(shape, tuple("ab"[: len(shape)]))
    text = stablehlo(functools.partial(function, mesh), x, *weights)
    expected = jax.tree.leaves(jax.jit(functools.partial(function, None))(x, *weights))
    settings = {**SMALL, "ici.gb_per_s": 4}
    cut, whole = (simulate(text, [x, *weights], set=settings, flags=flags) for flags in ([], OFF))
    assert_close(cut.outputs, expected, 1e-4)
    assert_close(whole.outputs, expected, 1e-4)
    return collectives_of(cut.counters) != collectives_of(whole.counters)


def test_random_layers_agree_with_xla():
    assert sum(map(is_cut_and_agrees_with_xla, seeds(6))) > 0
