"""Every attribute of a StableHLO program is obeyed, is a mere hint, or is refused by name."""

import re

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from support import FORMS, assert_close, simulate, spell

import tpusim

Preset = lax.DotAlgorithmPreset
X = np.linspace(0.5, 2, 12, dtype=np.float32).reshape(3, 4)


def program(op="", module="", function="", argument="", result="", properties=""):
    return f"""module attributes {{{module}}} {{
      func.func @main(%x: tensor<3x4xf32> {{{argument}}}) -> (tensor<3x4xf32> {{{result}}})
          attributes {{{function}}} {{
        %0 = "stablehlo.tanh"(%x) <{{{properties}}}> {{{op}}} : (tensor<3x4xf32>) -> tensor<3x4xf32>
        return %0 : tensor<3x4xf32>
      }}
    }}"""


PLACES = {
    "op": "'stablehlo.tanh'",
    "properties": "'stablehlo.tanh'",
    "module": "'builtin.module'",
    "function": "'func.func'",
    "argument": "argument 0 of @main",
    "result": "result 0 of @main",
}


@pytest.mark.parametrize("place", PLACES)
def test_an_unknown_attribute_is_refused_wherever_it_stands(place):
    with pytest.raises(tpusim.BadInput, match=f"attribute 'acme.saturate' on {PLACES[place]}"):
        tpusim.compile(program(**{place: "acme.saturate = true"}))


def many_ops(x, i):
    y = lax.conv(x[None, None], x[None, None, :2, :2], (1, 1), "SAME")[0, 0]
    y = jnp.sort(y.at[i].add(1)[i] @ x.T @ x).cumsum(1)
    y = lax.fori_loop(0, 2, lambda _, v: lax.erf(v) * v.max(), y)
    return jnp.pad(jnp.where(y > 1, y, 0), 1), lax.top_k(x, 2)


def test_an_unknown_property_is_refused_on_each_op():
    text = spell("generic", many_ops, X, np.int32([0, 2]))
    tpusim.compile(text)
    starts = {m[1]: m for m in re.finditer(r'"((?:stable|c)hlo\.\w+)"\([^)]*\)( <\{)?', text)}
    assert len(starts) > 15
    for name, start in starts.items():
        added = "novel = 1, " if start[2] else " <{novel = 1}>"
        with pytest.raises(tpusim.BadInput, match=f"attribute 'novel' on '{name}'"):
            tpusim.compile(text[: start.end()] + added + text[start.end() :])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("offset_dims", "offset_dimensions", "field 'offset_dimensions'"),
        ("start_index_map = [0]", "start_index_map = 0", "field 'start_index_map'"),
        ("#stablehlo.gather<", "#stablehlo.scatter<", "kind 'scatter'"),
        ("precision DEFAULT", "precision PACKED_NIBBLE", "PACKED_NIBBLE"),
        ("comparison_type SIGNED", "comparison_type UNSIGNED", "compare_type UNSIGNED"),
        ("comparison_type FLOAT", "comparison_type FUZZY", "compare_type FUZZY"),
        ("array<i1: false, false>", "array<i1: true>", "invalid window"),
    ],
)
def test_an_unknown_field_or_case_is_refused(old, new, message):
    text = spell("generic", many_ops, X, np.int32([0, 2]))
    assert old in text
    with pytest.raises(tpusim.BadInput, match=message):
        tpusim.compile(text.replace(old, new))


def test_the_hints_of_exporters_pass():
    text = program(
        op='mhlo.frontend_attributes = {note = "x"}, xla_shape = "f32[3,4]{0,1}"',
        module="mhlo.cross_program_prefetches = [], mhlo.is_dynamic = false, "
        'torch.debug_module_name = "Net", mhlo.num_replicas = 1 : i32',
        function='execution_thread = "main"',
        argument='jax.arg_info = "x", mhlo.layout_mode = "default", mhlo.memory_kind = "device"',
        result='jax.result_info = ""',
    )
    assert_close(simulate(text, [X]).outputs, [np.tanh(X)])


@pytest.mark.parametrize(
    "placement",
    [
        {"argument": 'mhlo.memory_kind = "pinned_host"'},
        {"op": 'mhlo.frontend_attributes = {_xla_compute_type = "host"}'},
    ],
)
def test_work_or_memory_on_the_host_is_refused(placement):
    with pytest.raises(tpusim.BadInput, match=r"unsupported placement.*host"):
        tpusim.compile(program(**placement))


def test_a_custom_call_keeps_its_properties_in_generic_syntax():
    def function(x):
        return lax.approx_min_k(x, 2)

    assert_close(simulate(spell("generic", function, X), [X]).outputs, function(X))


@pytest.mark.parametrize("form", ["pretty", "generic"])
@pytest.mark.parametrize(
    ("function", "accuracy", "is_met"),
    [
        (lax.exp, lax.AccuracyMode.HIGHEST, True),
        (lax.exp, lax.Tolerance(ulps=1), True),
        (lax.log, lax.Tolerance(rtol=1e-6), True),
        (lax.sin, lax.Tolerance(atol=1e-6), True),
        (lax.exp, lax.Tolerance(atol=1e-6), False),
        (lax.sin, lax.Tolerance(atol=1e-9), False),
        (lax.tanh, lax.Tolerance(rtol=1e-8), False),
        (lax.rsqrt, lax.Tolerance(ulps=1), False),
    ],
)
def test_a_tolerance_is_met_or_refused(form, function, accuracy, is_met):
    text = spell(form, lambda x: function(x, accuracy=accuracy), X)
    if is_met:
        exact = getattr(np, function.__name__)(X.astype(float))
        np.testing.assert_allclose(simulate(text, [X]).outputs[0], exact, rtol=2**-23)
    else:
        with pytest.raises(tpusim.BadInput, match="cannot meet its result_accuracy"):
            tpusim.compile(text)


def to_tf32(x):
    return np.asarray(lax.reduce_precision(x, 8, 10))


def two_terms(x):
    high = x.astype(ml_dtypes.bfloat16).astype(np.float32)
    return high + (x - high).astype(ml_dtypes.bfloat16)


@pytest.mark.parametrize("form", ["pretty", "hlo"])
@pytest.mark.parametrize("precision", ["default", "highest"])
@pytest.mark.parametrize(
    ("algorithm", "rounded"),
    [
        (Preset.BF16_BF16_F32, lambda x: x.astype(ml_dtypes.bfloat16)),
        (Preset.F16_F16_F32, np.float16),
        (Preset.TF32_TF32_F32, to_tf32),
        (Preset.BF16_BF16_F32_X3, two_terms),
        (Preset.BF16_BF16_F32_X6, np.float32),
        (Preset.F32_F32_F32, np.float32),
    ],
)
def test_an_algorithm_rounds_as_it_says_whatever_the_flag(form, precision, algorithm, rounded):
    a = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)
    inputs = a, np.eye(16, dtype=np.float32)
    text = spell(form, lambda a, b: lax.dot(a, b, precision=algorithm), *inputs)
    (product,) = simulate(text, inputs, precision=precision).outputs
    np.testing.assert_array_equal(product, np.float32(rounded(a)))


@pytest.mark.parametrize("form", ["pretty", "hlo"])
@pytest.mark.parametrize(
    "algorithm", [Preset.BF16_BF16_F32_X9, Preset.TF32_TF32_F32_X3, Preset.F64_F64_F64]
)
def test_an_algorithm_that_the_mxu_lacks_is_refused(form, algorithm):
    text = spell(form, lambda x: lax.dot(x, x.T, precision=algorithm), X)
    with pytest.raises(tpusim.BadInput, match=r"unsupported algorithm|f64"):
        tpusim.compile(text)


@pytest.mark.parametrize("result", ["bf16", "f16", "i32"])
@pytest.mark.parametrize("is_convolution", [False, True])
def test_a_narrow_result_does_not_narrow_the_operands(result, is_convolution):
    """Each sum is (4096 + 1/2 - 4096) * 8, and the half is lost in any narrower type."""
    op = "dot_general %a, %b, batching_dims = [0] x [0], contracting_dims = [2] x [1]"
    if is_convolution:
        op = """convolution(%a, %b) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
                {batch_group_count = 1 : i64, feature_group_count = 1 : i64}"""
    text = f"""func.func @main(%a: tensor<1x3x2xf32>, %b: tensor<1x2x5xf32>)
        -> tensor<1x3x5x{result}> {{
      %0 = stablehlo.{op} : (tensor<1x3x2xf32>, tensor<1x2x5xf32>) -> tensor<1x3x5x{result}>
      return %0 : tensor<1x3x5x{result}>
    }}"""
    inputs = np.tile(np.float32([4096.5, -4096]), (1, 3, 1)), np.full((1, 2, 5), 8, np.float32)
    assert (simulate(text, inputs).outputs[0] == 4).all()


@pytest.mark.parametrize("form", FORMS[:2])
@pytest.mark.parametrize("shape", [(101,), (13, 16), (3, 7, 9)])
def test_a_large_bool_constant(form, shape):
    mask = np.random.default_rng(0).random(shape) < 0.5
    x = np.ones(shape, np.float32)
    text = spell(form, lambda x: jnp.where(mask, x, 0), x)
    assert 'dense<"0x' in text
    assert_close(simulate(text, [x]).outputs, [np.float32(mask)])


def test_a_bool_constant_with_a_bit_for_each_element_still_reads():
    text = """func.func @main() -> tensor<10xi1> {
      %0 = stablehlo.constant dense<"0x0502"> : tensor<10xi1>
      return %0 : tensor<10xi1>
    }"""
    assert np.flatnonzero(simulate(text, []).outputs[0]).tolist() == [0, 2, 9]


@pytest.mark.parametrize("form", FORMS)
def test_rng_draws_anew_in_each_trip_of_nested_loops(form):
    def draw(zero, _):
        return zero, lax.cond(zero == 0, lambda: lax.rng_uniform(zero, zero + 1, (50,)), ones)

    def ones():
        return jnp.ones(50, np.float32)

    def function(zero):
        return lax.scan(lambda z, _: lax.scan(draw, z, length=3), zero, length=4)[1]

    zero = np.float32(0)
    (drawn,) = simulate(spell(form, function, zero), [zero], timing_needs_inputs=True).outputs
    assert len(np.unique(drawn)) > 595
    assert abs(drawn.mean() - 0.5) < 0.05
