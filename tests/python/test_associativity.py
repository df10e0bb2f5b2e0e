"""An associative scan becomes one kernel only if its combiner is associative indeed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_close, simulate, stablehlo


@pytest.mark.parametrize(
    ("combine", "is_associative"),
    [
        (lambda p, q: 0.9 * p + 0.1 * q, False),
        (lambda p, q: jnp.minimum(p + q, 700), False),
        (jnp.subtract, False),
        (jnp.logaddexp, True),
        (lambda p, q: jnp.where(q == 0, p, q), True),
    ],
)
def test_the_values_are_those_of_the_recursion(combine, is_associative):
    def scan(x):
        return lax.associative_scan(combine, x)

    x = np.random.default_rng(0).normal(size=(130, 5)).astype("f4") * 300
    result = simulate(stablehlo(scan, x), [x])
    assert_close(result.outputs, [jax.jit(scan)(x)])
    assert (len(result.counters["kernels"]) == 1) == is_associative
