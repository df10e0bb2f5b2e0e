"""Ragged products give XLA's values, and cost their real rows."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import FORMS, TARGETS, assert_close, scalar_share, simulate, spell

import tpusim


def draw(*shape, dtype=np.float32):
    generator = np.random.default_rng(shape)
    if np.issubdtype(dtype, np.integer):
        return generator.integers(0, 200, shape).astype(dtype)
    return generator.standard_normal(shape).astype(dtype)


def check(function, *inputs, form="pretty", tolerance=1e-5, **options):
    result = simulate(spell(form, function, *inputs), inputs, timing_needs_inputs=True, **options)
    assert_close(result.outputs, jax.tree.leaves(jax.jit(function)(*inputs)), tolerance)
    assert scalar_share(result.counters) == 0
    return result.counters


def with_gradients(x, w, sizes):
    y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
    return y, *pull_back(y)


@pytest.mark.parametrize("options", TARGETS[::2])
def test_a_product_and_its_gradients_multiply_only_the_real_rows(options):
    sizes = np.int32([0, 70, 1, 0, 33, 0])
    counters = check(with_gradients, draw(131, 37), draw(6, 37, 21), sizes, **options)
    assert counters["mxu"]["useful_macs"] == 3 * sizes.sum() * 37 * 21


@pytest.mark.parametrize("form", FORMS[1:3])
def test_each_form_of_text_has_the_op(form):
    counters = check(lax.ragged_dot, draw(20, 8), draw(3, 8, 5), np.int32([9, 4, 7]), form=form)
    assert counters["mxu"]["useful_macs"] == 20 * 8 * 5


def test_one_program_takes_any_sizes():
    x, w = draw(600, 140, dtype=jnp.bfloat16), draw(4, 140, 150, dtype=jnp.bfloat16)
    function = jax.jit(with_gradients)
    options = {"target": "tpu-v4", "set": {"mxu.size": 32, "vmem.mib": 1 / 2}}
    program = tpusim.compile(function, (x, w, np.zeros(4, np.int32)), **options)
    for sizes in np.int32([[0, 0, 0, 0], [0, 0, 0, 600], [150] * 4, [1, 500, 200, 7]]):
        assert_close(program.run(x, w, sizes).outputs, function(x, w, sizes), 2e-2)
    with pytest.raises(tpusim.Fault, match="group 2 has the negative size -4"):
        program.run(x, w, np.int32([1, 2, -4, 3]))


# The shapes of both operands and of the sizes, then the contracting, batch, ragged and group
# dimensions.
GENERAL = {
    "batch": [(2, 9, 5), (3, 2, 5, 4), (2, 3), ([2], [2]), ([0], [1]), 1, [0]],
    "shared sizes": [(9, 2, 5), (2, 4, 5, 3), (3,), ([2], [2]), ([1], [0]), 0, [3]],
    "more rows": [(2, 9, 3, 5), (3, 5, 4, 2), (2, 3), ([3], [1]), ([], []), 1, [0]],
    "last of three": [(2, 5, 3, 9), (5, 3, 4), (3,), ([1], [0]), ([], []), 3, [1]],
    "depth": [(2, 6, 9), (9, 2, 4), (2, 3), ([2], [0]), ([0], [1]), 2, []],
    "two depths": [(2, 9, 3, 6), (3, 9, 4, 2), (2, 3), ([0, 1, 2], [3, 1, 0]), ([], []), 1, []],
    "inner depth": [(2, 9, 6), (9, 4, 2), (3,), ([0, 1], [2, 0]), ([], []), 1, []],
    "ragged batch": [(9, 6, 5), (9, 5, 4), (3,), ([2], [1]), ([0], [0]), 0, []],
}


@pytest.mark.parametrize("name", GENERAL)
def test_any_dimension_numbers(name):
    left, right, groups, contracting, batch, ragged, grouped = GENERAL[name]
    numbers = lax.RaggedDotDimensionNumbers((contracting, batch), [ragged], grouped)
    function = functools.partial(lax.ragged_dot_general, ragged_dot_dimension_numbers=numbers)
    sizes = np.int32([[2, 0, 7], [3, 4, 1]] if len(groups) == 2 else [4, 0, 5])
    check(function, draw(*left), draw(*right), sizes, form="generic")


@pytest.mark.parametrize(
    ("left", "right", "result", "uses_mxu"),
    [
        (np.int8, np.int8, np.int32, True),
        (np.uint8, np.uint8, np.uint16, False),
        (np.int32, np.int32, np.int32, False),
        (jnp.bfloat16, jnp.bfloat16, np.float32, True),
        (np.float16, np.float16, np.float16, True),
    ],
)
def test_types(left, right, result, uses_mxu):
    function = functools.partial(lax.ragged_dot, preferred_element_type=result)
    inputs = draw(40, 9, dtype=left), draw(2, 9, 7, dtype=right), np.int32([11, 25])
    counters = check(function, *inputs, tolerance=2e-3)
    assert counters["mxu"]["useful_macs"] == 36 * 9 * 7 * uses_mxu


def test_the_columns_of_the_weights_can_be_sharded():
    inputs = draw(24, 16), draw(3, 16, 32), np.int32([9, 4, 11])
    mesh = jax.sharding.AbstractMesh((4,), ("model",))
    by_columns = jax.NamedSharding(mesh, jax.P(None, None, "model"))

    def sharded(x, w, sizes):
        return lax.ragged_dot(x, lax.with_sharding_constraint(w, by_columns), sizes)

    result = tpusim.compile(jax.jit(sharded), inputs, matmul_precision="highest").run(*inputs)
    assert_close(result.outputs, [lax.ragged_dot(*inputs)])
    assert result.counters["mxu"]["useful_macs"] == 24 * 16 * 32


def compile_for(function, *shapes, **options):
    specs = [jax.ShapeDtypeStruct(s, np.int32 if len(s) == 1 else jnp.bfloat16) for s in shapes]
    return tpusim.compile(jax.jit(function), specs, **options)


@pytest.mark.parametrize(("target", "rows"), [("tpu-v6e", 32768), ("tpu-v4", 16384)])
def test_24_experts_take_little_more_than_one_dense_product(target, rows):
    depth, columns = 2048, 2048
    dense = compile_for(jnp.dot, (rows, depth), (depth, columns), target=target).time()
    program = compile_for(lax.ragged_dot, (rows, depth), (24, depth, columns), (24,), target=target)
    generator = np.random.default_rng(0)
    for shares in ([1 / 24] * 24, generator.dirichlet([1] * 24), [0.5, *[0] * 22, 0.5]):
        counters = program.time(group_sizes=np.int32(generator.multinomial(rows, shares)))
        assert counters["mxu"]["useful_macs"] == rows * depth * columns
        assert counters["cycles"] < 1.3 * dense["cycles"]


@pytest.mark.parametrize("schedule", ["best", "xla"])
def test_only_the_experts_that_have_rows_are_read(schedule):
    def layer(x, dense, experts, sizes):
        return lax.ragged_dot(x @ dense, experts, sizes)

    shapes = (16, 512), (512, 512), (32, 512, 256), (32,)
    program = compile_for(layer, *shapes, flags=[f"--schedule={schedule}"])
    one, three = (
        program.time(sizes=np.bincount(experts, minlength=32).astype(np.int32))["hbm"]["read_bytes"]
        for experts in ([5] * 16, [0, 7] + [31] * 14)
    )
    assert three - one == 2 * 512 * 256 * 2
    assert one < 1.1 * (512 * 512 + 512 * 256) * 2


@pytest.mark.parametrize("options", TARGETS[::4])
def test_quantized_experts_are_read_only_if_they_have_rows(options):
    def quantized(x, w, scales, zero, sizes):
        return lax.ragged_dot(x, ((w.astype(x.dtype) - zero) * scales).mT, sizes)

    w = draw(32, 45, 70, dtype=np.int8)
    sizes = np.bincount([3] * 9 + [30] * 2, minlength=32).astype(np.int32)
    inputs = draw(12, 70), w, draw(32, 45, 1), draw(70), sizes
    assert check(quantized, *inputs, **options)["hbm"]["read_bytes"] < w.nbytes / 2
    assert check(quantized, *inputs, flags=["--no-fusion"])["hbm"]["read_bytes"] > w.nbytes


def test_blocks_can_be_pinned():
    inputs = draw(100, 64), draw(2, 64, 256), np.int32([70, 30])
    counters = check(lax.ragged_dot, *inputs, flags=["--blocks=32x128x16"])
    assert "f32[32,16]" in counters["kernels"][-1]["blocks"]
