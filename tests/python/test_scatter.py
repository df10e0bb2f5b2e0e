"""Scatters that combine, with repeated and stray indices, against XLA:CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import TARGETS, assert_close, scalar_share, simulate, stablehlo


def pooled(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (3, 2), (2, 1), "SAME").sum()


CASES = {
    "rows": lambda x, i, u: x.at[i].add(u),
    "columns": lambda x, i, u: x.T.at[:, i].max(u.T),
    "elements": lambda x, i, u: x.at[i, i % 7].multiply(u[:, 0]),
    "counts": lambda x, i, u: jnp.zeros(9, jnp.int32).at[i].add(1),
    "batched": lambda x, i, u: jax.vmap(lambda row, j, v: row.at[j].min(v))(x, i[:40], u[:40, 0]),
    "embedding gradient": lambda x, i, u: jax.grad(lambda t: (t[i % 40] * u).sum())(x),
    "pooling gradient": lambda x, i, u: jax.grad(pooled)(x),
}


@pytest.mark.parametrize("options", TARGETS)
@pytest.mark.parametrize("name", CASES)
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
