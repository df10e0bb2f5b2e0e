"""The ways in which a gather or a scatter avoids moving single elements, against XLA:CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import TARGETS, assert_close, scalar_share, simulate, stablehlo, succeed

import tpusim


def weighted(x, indices, weights, axis):
    gathered = jnp.take(x, indices, axis, mode="clip")
    spread = weights.reshape(*weights.shape, *[1] * (x.ndim - axis - 1))
    return (gathered * spread).sum(axis + 1)


def masked_maximum(x, indices, weights):
    """NumPy is its oracle, because XLA:CPU drops a NaN from some maxima."""
    library = x.__array_namespace__()
    rows = library.take(x, indices, 0, mode="clip")
    return library.where((weights > 0)[..., None], rows, 0).max(1)


def picked(x, indices):
    return jnp.take_along_axis(x, indices, 1, mode="clip")


def frames(x):
    return x[:, jnp.arange(30)[:, None] * 7 + jnp.arange(24)]


# Each has the shape of its operand, that of its indices, and the op that it must not need.
CASES = {
    "columns": (lambda x, i, w: jnp.take(x, i, 1, mode="clip"), (131, 37), (150,), "gather"),
    "short rows": (lambda x, i, w: jnp.take(x, i, 1, mode="clip"), (70, 37, 3), (9, 11), "gather"),
    "sums of columns": (lambda x, i, w: weighted(x, i, w, 1), (131, 37), (67, 3), "gather"),
    "sums of rows": (lambda x, i, w: weighted(x, i, w, 1), (3, 37, 200), (13, 27), "gather"),
    "bags": (masked_maximum, (900, 130), (17, 11), "gather"),
    "batches": (jax.vmap(lambda x, i, w: weighted(x, i, w, 1)), (2, 40, 37), (2, 110, 4), "gather"),
    "frames": (lambda x, i, w: frames(x), (3, 230), (1,), "gather"),
    "first rows": (lambda x, i, w: x[jnp.arange(6)[None]], (40, 24), (1,), "gather"),
    "classes": (lambda x, i, w: picked(x, i), (3, 19, 50), (3, 1, 50), "gather"),
    "routes": (lambda x, i, w: jax.grad(lambda y: (picked(y, i) * w).sum())(x),
               (50, 37), (50, 5), "scatter"),
}  # fmt: skip


def inputs_of(name):
    _, shape, index_shape, _ = CASES[name]
    random = np.random.default_rng(0)
    x, weights = (random.normal(size=size).astype("f4") for size in (shape, index_shape))
    x.flat[5] = np.nan
    return x, random.integers(0, 45, index_shape, "i4"), weights


def check(name, **options):
    function, inputs = CASES[name][0], inputs_of(name)
    result = simulate(stablehlo(function, *inputs, keep_unused=True), inputs, **options)
    assert_close(result.outputs, [function(*inputs)])
    assert scalar_share(result.counters) == 0


@pytest.mark.parametrize("name", CASES)
def test_values_with_and_without(name):
    for options in (TARGETS[0], TARGETS[3], {"target": "tpu-v4"}, {"flags": ["--schedule=xla"]}):
        check(name, **options)


@pytest.mark.parametrize("name", CASES)
def test_only_xla_moves_each_slice(name, tmp_path):
    function, *_, op = CASES[name]
    source = tmp_path / "model.mlir"
    source.write_text(stablehlo(function, *inputs_of(name)))
    for schedule in ("best", "xla"):
        graph = succeed("tpuc", source, "--emit=graph", f"--schedule={schedule}")
        assert (f"kernel.{op}" in graph) == (schedule == "xla")


def test_a_scatter_of_columns_costs_about_as_much_as_one_of_rows():
    def time_us(axis):
        def scatter(x, indices, updates):
            return x.at[(slice(None),) * axis + (indices,)].add(updates)

        x = jax.ShapeDtypeStruct((1024, 1024), "float32")
        indices = jax.ShapeDtypeStruct((1024,), "int32")
        return tpusim.compile(stablehlo(scatter, x, indices, x)).time()["time_us"]

    assert time_us(1) < 2 * time_us(0)
