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


def by_blocks(w, scales, depth, columns):
    """Reshapes give each block of weights its scale, in f32, and the result is narrowed."""
    blocks = w.astype(np.float32).reshape(len(w), -1, depth, w.shape[2] // columns, columns)
    return (blocks * scales[:, :, None, :, None]).reshape(w.shape).astype(jnp.bfloat16)


def by_repeats(w, scales, depth, columns):
    """The last blocks may be partial."""
    spread = scales.repeat(depth, 1).repeat(columns, 2)[:, : w.shape[1], : w.shape[2]]
    return w.astype(np.float32) * spread


# The stored weights' type and shape, the scales' shape, and how they make the weights.
EXPERTS = {
    "zero points": ("int8", (45, 70), (45, 1), lambda w, s: ((w - s[0, :1]) * s).mT),
    "int4": ("int4", (70, 45), (1, 45), lambda w, s: w.astype(s.dtype) * s),
    "cast": ("float32", (70, 45), (1, 1), lambda w, _: w.astype(jnp.bfloat16)),
    "groups": ("uint4", (70, 45), (5, 45), lambda w, s: by_blocks(w, s, 14, 1)),
    "groups along rows": ("int8", (45, 70), (45, 2), lambda w, s: by_blocks(w, s, 1, 35).mT),
    "blocks": ("float8_e4m3fn", (70, 45), (7, 3), lambda w, s: by_blocks(w, s, 10, 15)),
    "partial blocks": ("int4", (70, 45), (5, 3), lambda w, s: by_repeats(w, s, 16, 16)),
}


@pytest.mark.parametrize("form", EXPERTS)
def test_quantized_experts_are_read_only_if_they_have_rows(form):
    dtype, shape, scale_shape, dequantize = EXPERTS[form]

    def quantized(x, w, scales, sizes):
        return lax.ragged_dot(x, dequantize(w, scales).astype(x.dtype), sizes)

    w = (draw(48, *shape, dtype=np.int32) % 8).astype(dtype)
    sizes = np.bincount([3] * 9 + [47] * 2, minlength=48).astype(np.int32)
    inputs = draw(12, 70), w, draw(48, *scale_shape), sizes
    stored = w.size * jax.dtypes.itemsize_bits(w.dtype) / 8
    # Blocks of 8 lie within one scale's weights, and those of 32 span several.
    for flags in ([], ["--blocks=8x32x8"], ["--blocks=8x8x32"]):
        assert check(quantized, *inputs, flags=flags)["hbm"]["read_bytes"] < stored / 2
    assert check(quantized, *inputs, flags=["--no-fusion"])["hbm"]["read_bytes"] > stored


def test_int4_experts_meet_int8_rows_on_the_mxu():
    def product(x, w, sizes):
        return lax.ragged_dot(x, w.astype(x.dtype), sizes, preferred_element_type=np.int32)

    w = draw(32, 64, 40, dtype=np.int8).astype(jnp.int4)
    counters = check(product, draw(9, 64, dtype=np.int8), w, np.int32([0, 9] + [0] * 30))
    assert counters["mxu"]["useful_macs"] == 9 * 64 * 40
    assert counters["hbm"]["read_bytes"] < w.size / 4


def test_sizes_may_be_a_list_and_a_skew_has_a_limit():
    program = compile_for(lax.ragged_dot, (300, 64), (6, 64, 64), (6,))
    lopsided = program.time(group_sizes=[300, 0, 0, 0, 0, 0])
    assumed = "the sizes of the groups of ragged products have a skew of 6, the most that 6 parts"
    assert program.time(skew=100) == lopsided | {"assumptions": [f"{assumed} can have"]}
    assert {kernel["source"].split(":")[0].split("/")[-1] for kernel in lopsided["kernels"]} == {
        "test_ragged.py"
    }
    with pytest.raises(tpusim.BadInput, match=r"'group_sizes' has 0\.5, which i32 cannot hold"):
        program.time(group_sizes=[0.5] * 6)


def test_blocks_can_be_pinned():
    inputs = draw(100, 64), draw(2, 64, 256), np.int32([70, 30])
    counters = check(lax.ragged_dot, *inputs, flags=["--blocks=32x128x16"])
    assert "f32[32,16]" in counters["kernels"][-1]["blocks"]
