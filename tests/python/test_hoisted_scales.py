"""Scales that move behind a product give what they gave before it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, simulate, stablehlo


@pytest.mark.parametrize("dtype", [jnp.float8_e4m3fn, jnp.int8])
@pytest.mark.parametrize(
    ("scales", "divides"), [((1e-33, 1e33), False), ((1e33, 1e-33), False), ((1e-33, 1e-33), True)]
)
def test_a_tiny_and_a_huge_scale_cancel(dtype, scales, divides):
    def product(x, w, a, b):
        return (x.astype("f4") * a) @ (w.astype("f4") / b if divides else w.astype("f4") * b)

    generator = np.random.default_rng(0)
    inputs = [generator.uniform(90, 120, shape).astype(dtype) for shape in [(9, 64), (64, 9)]]
    inputs += map(np.float32, scales)
    result = simulate(stablehlo(product, *inputs), inputs, target="tpu-v7")
    assert_close(result.outputs, [jax.jit(product)(*inputs)])
