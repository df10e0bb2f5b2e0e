"""Cumulative reductions, associative scans and selections, against XLA:CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import TARGETS, assert_close, scalar_share, simulate, stablehlo, succeed

import tpusim


def recurrence(earlier, later):
    return earlier[0] * later[0], earlier[1] * later[0] + later[1]


def last_positive(x, axis):
    """Its body is associative, but not commutative."""

    def keep_later(a, b):
        return tuple(lax.select(b[0] > 0, new, old) for old, new in zip(a, b, strict=True))

    return lax.reduce((x, 2 * x), (np.float32(0),) * 2, keep_later, [axis])


def spoiled(x):
    return jnp.where(x > 2.8, jnp.nan, x.round())


CASES = {
    "sum": lambda x, axis: [jnp.cumsum(x, axis), lax.cumsum((x * 9).astype("i1"), axis, True)],
    "product": lambda x, axis: [lax.cumprod(1 + x / 64, axis, reverse=True)],
    "maximum": lambda x, axis: [lax.cummax(spoiled(x), axis), lax.cumlogsumexp(x, axis)],
    "argmax": lambda x, axis: [spoiled(x).argmax(axis), x.astype(jnp.bfloat16).argmin(axis)],
    "selection": last_positive,
    "recurrence": lambda x, axis: lax.associative_scan(recurrence, (jnp.cos(x), x), axis=axis),
    "backward": lambda x, axis: lax.associative_scan(recurrence, (jnp.cos(x), x), True, axis)[1:],
}
# Each shape is a different way to fill the lanes, and meets each target in turn.
SHAPES = [((2311,), 0), ((5, 397), 1), ((701, 9), 1), ((2, 211, 3), 1), ((43, 150), 0)]


def count_scans(text, folder):
    (folder / "model.mlir").write_text(text)
    return succeed("tpuc", folder / "model.mlir", "--emit", "graph").count("kernel.scan")


@pytest.mark.parametrize(
    ("name", "number"),
    [(name, number) for name in list(CASES)[:-2] for number in range(len(SHAPES))]
    + [("recurrence", 4), ("backward", 2)],
)
def test_scan(name, number, tmp_path):
    shape, axis = SHAPES[number]
    x = np.random.default_rng(number).normal(size=shape).astype(np.float32)
    function = jax.jit(lambda x: CASES[name](x, axis))
    text, options = stablehlo(function, x), TARGETS[(number + list(CASES).index(name)) % 5]
    result = simulate(text, [x], **options)
    assert_close(result.outputs, function(x))
    assert scalar_share(result.counters) == 0
    if number == 0 or name in ("recurrence", "backward"):
        assert count_scans(text, tmp_path) > 0


def test_small_tensors_are_lowered_directly(tmp_path):
    x = np.random.default_rng(0).normal(size=(3, 11)).astype(np.float32)
    function = jax.jit(lambda x: [y for name in ("sum", "argmax") for y in CASES[name](x, 1)])
    text = stablehlo(function, x)
    assert_close(simulate(text, [x]).outputs, function(x))
    assert count_scans(text, tmp_path) == 0


def test_a_recursion_whose_levels_differ_is_no_scan():
    x = np.random.default_rng(0).normal(size=(40, 64)).astype(np.float32)

    def function(x):
        return [lax.associative_scan(lambda a, b: a - b if a.shape[1] == 4 else a + b, x, axis=1)]

    assert_close(simulate(stablehlo(function, x), [x]).outputs, jax.jit(function)(x))


@pytest.mark.parametrize("dtype", ["float32", "int4"])
def test_a_scan_without_a_kernel_of_its_own_is_not_quadratic(dtype):
    def running_maximum(x, floor):
        start = floor if dtype == "float32" else np.array(-8, dtype)
        return lax.reduce_window(x, start, lax.max, (1, x.shape[1]), (1, 1), ((0, 0), (4095, 0)))

    x = (np.random.default_rng(0).normal(size=(8, 4096)) * 2).clip(-8, 7).astype(dtype)
    floor = np.array(3 if dtype == "float32" else -8, dtype)
    result = simulate(stablehlo(running_maximum, x, floor, keep_unused=True), [x, floor])
    expected = np.maximum.accumulate(np.maximum(x.astype("f"), floor.astype("f")), 1)
    np.testing.assert_array_equal(result.outputs[0].astype("f"), expected)
    # One vector instruction for each place of the window would take four times as long.
    assert result.counters["cycles"] < x.size // 1024 * 4096 // 4


def test_an_initial_value_that_is_no_identity_counts_for_each_place_of_padding():
    x = np.ones(100, np.float32)
    text = stablehlo(
        lambda x: lax.reduce_window(x, x.dtype.type(2), lax.add, [100], [1], [(99, 0)]), x
    )
    assert_close(simulate(text, [x]).outputs, [np.arange(201, 101, -1, dtype=np.float32)])


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_a_long_sum_keeps_its_digits(dtype):
    x = np.random.default_rng(0).random(300_007).astype(dtype)
    (actual,) = simulate(stablehlo(jnp.cumsum, x), [x]).outputs
    np.testing.assert_allclose(
        actual.astype("f8"), x.astype("f8").cumsum(), rtol=4 * float(jnp.finfo(dtype).eps)
    )


@pytest.mark.parametrize("reverse", [False, True])
def test_a_sum_through_many_blocks_keeps_its_digits(reverse):
    def running_sum(x):
        return lax.cumsum(x, reverse=reverse)

    x, step = np.full(200_003, 0.1, "f4"), -1 if reverse else 1
    result = simulate(stablehlo(running_sum, x), [x], **TARGETS[4])
    np.testing.assert_allclose(result.outputs[0], x.astype("f8").cumsum()[::step], rtol=3e-6)
    assert len(result.counters["kernels"]) == 1


@pytest.mark.parametrize(("shape", "axis"), [((65537,), 0), ((1025, 1013), 1)])
def test_a_scan_takes_at_most_three_elementwise_passes(shape, axis):
    def time_us(function):
        text = stablehlo(function, jax.ShapeDtypeStruct(shape, "float32"))
        return tpusim.compile(text).time()["time_us"]

    limit = 3 * time_us(jnp.negative)
    assert time_us(lambda x: x.argmax(axis)) < limit
    assert time_us(lambda x: lax.cumsum(x, axis, reverse=True)) < limit
    assert time_us(lambda x: lax.associative_scan(jnp.maximum, x, axis=axis)) < limit
