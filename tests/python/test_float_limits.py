"""Floats at their limits: long sums keep their digits, no rewrite overflows, bf16 underflows."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from ml_dtypes import bfloat16
from support import TARGETS, assert_close, simulate, stablehlo


def run(function, *inputs, **options):
    return simulate(stablehlo(function, *inputs), inputs, **options).outputs


def pool(x, window, padding="VALID"):
    return lax.reduce_window(x, np.float32(0), lax.add, window, (1,) * x.ndim, padding)


def both_sums(x):
    zeros = (np.float32(0),) * 2
    return lax.reduce((x, 2 * x), zeros, lambda a, b: (a[0] + b[0], a[1] + b[1]), (0,))[1]


def ones_from(x):
    """Ones that the compiler cannot take for a broadcast."""
    return jnp.float32(x < 100)


def depthwise(x):
    numbers = ("NHC", "HIO", "NHC")
    kernel = ones_from(x[0, 1:, None])
    return lax.conv_general_dilated(x, kernel, [1], "VALID", None, None, numbers, x.shape[2])


# Each has a shape, and the number of its elements in each result.
SUMS = {
    "rows": (lambda x: x.sum(0), (100_000, 5), 100_000),
    "a prime number of rows": (lambda x: x.sum(0), (100_003, 16), 100_003),
    "images": (lambda x: x.sum((0, 1, 2)), (37, 61, 53, 3), 37 * 61 * 53),
    "around an axis": (lambda x: x.sum((0, 2)), (30_011, 4, 3), 90_033),
    "a middle axis": (lambda x: x.sum(1), (2, 50_000, 9), 50_000),
    "columns of a transpose": (lambda x: x.T.sum(1), (70_001, 8), 70_001),
    "everything": (lambda x: x.sum(), (3_000_017,), 3_000_017),
    "a broadcast": (lambda x: jnp.broadcast_to(x, (99_991, 8)).sum(0), (8,), 99_991),
    "a mask": (lambda x: jnp.where(jnp.arange(len(x))[:, None] < 60_000, x, 0).sum(0),
               (60_013, 4), 60_000),
    "two at once": (both_sums, (40_009, 8), 2 * 40_009),
    "a window": (lambda x: pool(x, (199, 211, 1)), (200, 212, 4), 199 * 211),
    "a padded window": (lambda x: pool(x, (40_013,), [(2, 2)])[1:2], (40_010,), 40_010),
    "a running sum": (lambda x: x.cumsum(0)[-1], (100_000, 2), 100_000),
    "dot products": (lambda x: jnp.einsum("nc,nc->c", x, ones_from(x)), (80_021, 8), 80_021),
    "a depthwise convolution": (depthwise, (1, 30_012, 4), 30_011),
}  # fmt: skip


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize("options", TARGETS[::3])
def test_a_long_sum_keeps_its_digits(name, options):
    """Added one by one, so many tenths would be off by 1e-4 or more."""
    function, shape, terms = SUMS[name]
    (total,) = run(function, np.full(shape, 0.1, np.float32), **options)
    np.testing.assert_allclose(total, terms / 10, rtol=5e-6)


@pytest.mark.parametrize("name", SUMS)
def test_a_long_sum_takes_each_term_once(name):
    function, shape, _ = SUMS[name]
    x = np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)
    assert_close(run(function, x), [function(jnp.asarray(x))], 0)


def filter_gradient(x):
    return lax.conv(x, ones_from(x[:, :, 2:, 2:]), (1, 1), "VALID")


@pytest.mark.parametrize(
    ("function", "shape", "terms"),
    [
        (lambda x: x.T @ jnp.ones_like(x), (80_021, 8), 80_021),
        (lambda x: x.T @ ones_from(x), (1_000_003, 2), 1_000_003),
        (filter_gradient, (2, 3, 201, 213), 3 * 199 * 211),
    ],
)
def test_a_long_sum_on_the_mxu(function, shape, terms):
    (total,) = run(function, np.full(shape, 0.1, np.float32), target="tpu-v5e")
    np.testing.assert_allclose(total, terms / 10, rtol=3e-5)
    x = np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)
    assert_close(run(function, x), [function(jnp.asarray(x))], 0)


@pytest.mark.parametrize("shape", [(1, 100_000), (100_000, 2)])
def test_the_scalar_tier_keeps_its_digits_and_its_infinities(shape):
    x = np.full(shape, 0.1, np.float32)
    y = x.copy()
    y.flat[10:12] = np.inf
    axis = int(np.argmax(shape))
    totals = run(lambda x, y: (x.sum(axis), y.sum(axis)), x, y, flags=["--force-scalar"])
    np.testing.assert_allclose(totals[0], 10_000, rtol=5e-6)
    assert (totals[1] == np.inf).all()


def normalized(weights):
    return weights / weights.sum(-1, keepdims=True)


WEIGHTS = {
    "no maximum": lambda s: normalized(jnp.exp(s)),
    "the maximum of columns": lambda s: normalized(jnp.exp(s - (s - 80).max(0, keepdims=True))),
    "the maximum of another row": lambda s: normalized(jnp.exp(s - s.max(1, keepdims=True)[::-1])),
    "the minimum": lambda s: normalized(jnp.exp(s - s.min(1, keepdims=True))),
    "softmax": jax.nn.softmax,
}


@pytest.mark.parametrize("size", [1e4, 2e38])
@pytest.mark.parametrize("name", WEIGHTS)
def test_a_weighted_mean_of_finite_values_is_finite(name, size):
    scores = np.zeros((8, 300), np.float32)
    scores[:4, 1:] = 80
    values = np.full((300, 16), size, np.float32)
    (mean,) = run(lambda s, v: WEIGHTS[name](s) @ v, scores, values)
    np.testing.assert_allclose(mean, size, rtol=1e-5)


@pytest.mark.parametrize("options", [TARGETS[0], TARGETS[4]])
def test_attention_to_huge_values_is_finite(options):
    q, k = np.zeros((8, 16), np.float32), np.zeros((2000, 16), np.float32)
    (mean,) = run(lambda q, k, v: jax.nn.softmax(q @ k.T) @ v, q, k, k + 2e38, **options)
    np.testing.assert_allclose(mean, 2e38, rtol=1e-4)


@pytest.mark.parametrize("zero_point", [0, -100, -1e9])
def test_quantized_weights_with_a_small_scale_keep_a_product_finite(zero_point):
    x, w = np.full((4, 256), 1e37, np.float32), np.full((256, 8), 127, np.int8)
    scale = np.full(8, 1e-12, np.float32)

    def function(x, w, scale):
        w = w.astype(np.float32)
        return x @ ((w - np.float32(zero_point) if zero_point else w) * scale)

    np.testing.assert_allclose(run(function, x, w, scale)[0], function(x, w, scale), rtol=1e-5)


TIERS = [[], ["--force-scalar"], ["--no-fusion"]]


@pytest.mark.parametrize("flags", TIERS)
def test_rounding_to_bf16_flushes_subnormals_and_keeps_their_sign(flags):
    x = np.float32([2**-126, 2**-127, -(2**-130), 1.1e-38, -1e-40])

    def function(x):
        narrow = x.astype(bfloat16)
        return narrow, narrow.astype(np.float32), narrow[:1] / 2

    narrow, wide, half = run(function, x, flags=flags)
    assert narrow.view(np.uint16).tolist() == [0x80, 0, 0x8000, 0, 0x8000]
    assert wide.tolist() == [2**-126, 0, 0, 0, 0]
    assert half.view(np.uint16) == 0


def test_the_mxu_flushes_what_it_rounds_to_bf16():
    a, b = np.full((8, 8), 1e-39, np.float32), np.full((8, 8), 1e30, np.float32)
    assert not run(jnp.matmul, a, b, precision="default")[0].any()


@pytest.mark.parametrize("flags", TIERS)
def test_moving_a_bf16_subnormal_keeps_it(flags):
    bits = np.arange(1, 13, dtype=np.uint16).reshape(3, 4)

    def function(x, bits):
        moved = jnp.concatenate([x.T.ravel(), jnp.where(bits > 0, x, 1).ravel()])
        return moved, lax.bitcast_convert_type(bits, bfloat16), x.view(np.uint16)

    outputs = [y.view(np.uint16) for y in run(function, bits.view(bfloat16), bits, flags=flags)]
    assert_close(outputs, [np.concatenate([bits.T.ravel(), bits.ravel()]), bits, bits])


@pytest.mark.parametrize("flags", TIERS[:2])
@pytest.mark.parametrize("function", [jnp.tanh, jnp.exp, jnp.sin, lambda x: x**1.5])
def test_a_function_passes_on_its_nan_so_that_top_k_finds_it(function, flags):
    x = np.float32([1, np.nan, 0.5, -np.nan])
    (order,) = run(lambda x: lax.top_k(function(x), 4)[1], x, flags=flags)
    assert order.tolist() == [1, 0, 2, 3]


def test_an_infinite_tap_gives_nan_on_padding():
    x, taps = np.ones((1, 1, 2), np.float32), np.float32([[[np.inf, 1, 1]]])
    (y,) = run(lambda x, taps: lax.conv(x, taps, [1], [(1, 1)]), x, taps)
    np.testing.assert_array_equal(y, [[[np.nan, np.inf]]])
