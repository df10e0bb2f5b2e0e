"""Sorts, with ties, NaN and signed zeros, against XLA:CPU."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import TARGETS, scalar_share, simulate, stablehlo

CASES = {
    "rows": lambda x: [jnp.sort(x)],
    "columns": lambda x: [jnp.argsort(x, axis=0), jnp.argsort(x, axis=0, descending=True)],
    "two keys": lambda x: lax.sort([(x > 0).astype(jnp.uint8), -x, x], num_keys=2),
    "one element": lambda x: [jnp.sort(x[:, :1])],
    "all": lambda x: [jnp.argsort(x.ravel())],
    "top k": lambda x: lax.top_k(x, 5),
}


@pytest.mark.parametrize("options", TARGETS[:3])
@pytest.mark.parametrize("name", CASES)
def test_sort(name, options):
    values = [*range(-9, 9), -0.0, np.inf, -np.inf, np.nan]
    x = np.random.default_rng(0).choice(values, (8, 37)).astype(np.float32)
    result = simulate(stablehlo(CASES[name], x), [x], **options)
    for actual, expected in zip(result.outputs, CASES[name](jnp.asarray(x)), strict=True):
        np.testing.assert_array_equal(actual, expected)
    assert scalar_share(result.counters) == 0
