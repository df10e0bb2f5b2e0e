"""Sorts, with ties, NaN and signed zeros, against XLA:CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import TARGETS, scalar_share, simulate, stablehlo

import tpusim

CASES = {
    "rows": lambda x: [jnp.sort(x)],
    "columns": lambda x: [jnp.argsort(x, axis=0), jnp.argsort(x, axis=0, descending=True)],
    "two keys": lambda x: lax.sort([(x > 0).astype(jnp.uint8), -x, x], num_keys=2),
    "one element": lambda x: [jnp.sort(x[:, :1])],
    "all": lambda x: [jnp.argsort(x.ravel())],
    "top k": lambda x: lax.top_k(x, 5),
    "top k of all": lambda x: lax.top_k(x.ravel().astype(jnp.bfloat16), 17),
    "head": lambda x: [jnp.argsort(x, descending=True)[:, 1:4], -jnp.sort(-x, axis=0)[:3]],
    "tail": lambda x: [jnp.argsort(x)[:, -6:], jnp.argsort(x.ravel())[::-1][:9:2]],
}
VALUES = [*range(-9, 9), -0.0, np.inf, -np.inf, np.nan]


def check(function, x, **options):
    result = simulate(stablehlo(function, x), [x], **options)
    for actual, expected in zip(result.outputs, jax.jit(function)(x), strict=True):
        np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))
        np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected))
    assert scalar_share(result.counters) == 0
    return result


@pytest.mark.parametrize("options", TARGETS[:3])
@pytest.mark.parametrize("name", CASES)
def test_sort(name, options):
    check(CASES[name], np.random.default_rng(0).choice(VALUES, (8, 37)).astype("f4"), **options)


@pytest.mark.parametrize(
    ("shape", "k", "options"),
    [
        ((1, 20011), 50, {}),
        ((3, 4099), 1, {}),
        ((1100, 8), 2, {}),
        ((131, 160), 6, {"target": "tpu-v4"}),
        # These rows do not fit into VMEM.
        ((2, 3001), 20, TARGETS[4]),
        ((2, 701), 701, TARGETS[4]),
        ((1, 131), 70, TARGETS[5]),
        ((5, 1025), 1025, {}),
    ],
)
def test_long_and_many_rows(shape, k, options):
    random = np.random.default_rng(1)
    x = np.where(
        random.random(shape) < 0.01, random.choice(VALUES, shape), random.normal(size=shape)
    )
    check(lambda x: lax.top_k(x, k), x.round(1).astype("f4"), **options)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "uint32", "bfloat16"])
def test_ranks_keep_the_order_of_every_type(dtype):
    x = np.random.default_rng(2).integers(-200, 200, (9, 70)).astype(jnp.dtype(dtype))
    check(lambda x: [jnp.sort(x), jnp.argsort(x)[:, -5:], *lax.top_k(x, 9)], x)


def time_us(function, *shape, dtype="float32"):
    x = jax.ShapeDtypeStruct(shape, dtype)
    return tpusim.compile(stablehlo(function, x)).time()["time_us"]


def test_only_what_is_kept_is_sorted():
    whole = time_us(jnp.sort, 4, 128256)
    assert time_us(lambda x: lax.top_k(x, 64), 4, 128256) < min(whole / 3, 4 * 50)
    assert time_us(lambda x: jnp.sort(x)[:, -64:], 4, 128256) < whole / 3


def test_a_key_is_computed_once_for_each_element():
    def by_two_keys(x):
        return lax.sort([x, x + 1], num_keys=2)

    def by_one_key(x):
        return lax.sort([x, x + 1], num_keys=1)

    assert time_us(by_one_key, 512, 256) < time_us(by_two_keys, 512, 256) / 2


def test_one_more_element_does_not_double_a_sort():
    assert time_us(jnp.argsort, 4097, dtype="int32") < 2 * time_us(jnp.argsort, 4096, dtype="int32")
