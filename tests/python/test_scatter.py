"""Scatters that combine, with repeated and stray indices, against XLA:CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import TARGETS, assert_close, scalar_share, simulate, stablehlo

import tpusim


def pooled(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (3, 2), (2, 1), "SAME").sum()


# The shapes of these select each of the ways to combine.
METHODS = {
    "few slices": lambda x, i, u: x.at[i[:20]].add(u[:20]),
    "few places": lambda x, i, u: x[:3].at[i % 5].min(u),
    "small destination": lambda x, i, u: jnp.tile(x[:20], 5).at[i].add(jnp.tile(u, 5)),
    "wide rows": lambda x, i, u: jnp.tile(x, 5).at[i].add(jnp.tile(u, 5)),
    "many places": lambda x, i, u: jnp.full(2000, 2, x.dtype).at[i * 40].add(u[:, 0]),
}
CASES = METHODS | {
    "rows": lambda x, i, u: x.at[i].add(u),
    "columns": lambda x, i, u: x.T.at[:, i].max(u.T),
    "elements": lambda x, i, u: x.at[i, i % 7].multiply(u[:, 0]),
    "counts": lambda x, i, u: jnp.zeros(9, jnp.int32).at[i].add(1),
    "batched": lambda x, i, u: jax.vmap(lambda row, j, v: row.at[j].min(v))(x, i[:40], u[:40, 0]),
    "embedding gradient": lambda x, i, u: jax.grad(lambda t: (t[i % 40] * u).sum())(x),
    "pooling gradient": lambda x, i, u: jax.grad(pooled)(x),
}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (name, options)
        for name in CASES
        for options in (TARGETS[::4] if name in METHODS else TARGETS)
    ],
)
def test_scatter(name, options):
    random = np.random.default_rng(0)
    x, updates = (random.normal(size=(n, 37)).astype(np.float32) for n in (40, 150))
    args = [x, random.integers(-45, 45, 150).astype(np.int32), updates]
    text = stablehlo(CASES[name], *args, keep_unused=True)
    result = simulate(text, args, **options)
    assert_close(result.outputs, [CASES[name](*map(jnp.asarray, args))])
    assert scalar_share(result.counters) == 0


@pytest.mark.parametrize("start", [-1, 0, 4, 5, 7])
def test_a_window_that_is_partly_outside_is_dropped_whole(start):
    def add(x, at, new):
        numbers = lax.ScatterDimensionNumbers((1, 2), (), (0,))
        return lax.scatter_add(x, at, new, numbers, mode="drop")

    args = [np.zeros((7, 2), np.float32), np.int32([[start], [1]]), np.ones((2, 3, 2), np.float32)]
    assert_close(simulate(stablehlo(add, *args), args).outputs, [add(*args)])


@pytest.mark.parametrize("options", [TARGETS[0], TARGETS[3]])
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.int32, jnp.float32])
def test_one_index_may_take_most_slices(dtype, options):
    """Sums of bf16 are rounded once, and an infinity stays in its own row."""
    random = np.random.default_rng(2)
    ids = np.where(random.random(3001) < 0.7, 77, random.integers(0, 900, 3001)).astype(np.int32)
    rows = random.integers(0, 4, (3001, 24)).astype(dtype)
    rows[5, 3] = 9 if dtype == jnp.int32 else np.inf
    expected = np.zeros((900, 24))
    np.add.at(expected, ids, rows.astype(np.float64))
    text = stablehlo(lambda rows, ids: jax.ops.segment_sum(rows, ids, 900), rows, ids)
    (actual,) = simulate(text, [rows, ids], **options).outputs
    np.testing.assert_array_equal(actual, expected.astype(dtype))


@pytest.mark.parametrize(("places", "width"), [(32000, 1024), (512, 1024), (2, 768)])
def test_the_gradient_of_an_embedding_is_near_its_bytes(places, width):
    rows, ids = jax.ShapeDtypeStruct((8192, width), "f4"), jax.ShapeDtypeStruct((8192,), "i4")
    text = stablehlo(lambda rows, ids: jax.ops.segment_sum(rows, ids, places), rows, ids)
    least_us = 4 * width * (8192 + places) / 1638e3
    assert tpusim.compile(text, target="tpu-v6e").time()["time_us"] < 3 * least_us
