"""The ops that JAX does not write, in both syntaxes, against XLA:CPU."""

import re

import numpy as np
import pytest
from jax.extend.mlir import ir
from jax.interpreters.mlir import make_ir_context
from support import MLIR_TYPES, assert_close, run_xla, simulate

import tpusim

ADD = """({ ^bb0(%p: <f32>, %q: <f32>):
    %s = stablehlo.add %p, %q : <f32>
    stablehlo.return %s : <f32> })"""

# The inputs' types, the results' types, and a body from %a, %b, ... to %r. `<` starts a tensor.
CASES = {
    "map": ("<5x3xf32> <5x3xi32>", "<5x3xf32>", """
        %r = "stablehlo.map"(%a, %b) <{dimensions = array<i64: 0, 1>}> ({
          ^bb0(%p: <f32>, %q: <i32>):
            %f = stablehlo.convert %q : (<i32>) -> <f32>
            %s = stablehlo.multiply %p, %f : <f32>
            stablehlo.return %s : <f32>
        }) : (<5x3xf32>, <5x3xi32>) -> <5x3xf32>"""),
    "tuples": ("<3xf32> <2xi32>", "<2xi32>", """
        %t = stablehlo.tuple %b, %a : tuple<<2xi32>, <3xf32>>
        %u = stablehlo.tuple %a, %t : tuple<<3xf32>, tuple<<2xi32>, <3xf32>>>
        %v = stablehlo.get_tuple_element %u[1]
            : (tuple<<3xf32>, tuple<<2xi32>, <3xf32>>>) -> tuple<<2xi32>, <3xf32>>
        %r = stablehlo.get_tuple_element %v[0] : (tuple<<2xi32>, <3xf32>>) -> <2xi32>"""),
    "if": ("<i1> <4xf32>", "<4xf32>", """
        %r = "stablehlo.if"(%a)
            ({ %n = stablehlo.negate %b : <4xf32> stablehlo.return %n : <4xf32> },
            { stablehlo.return %b : <4xf32> }) : (<i1>) -> <4xf32>"""),
    "case out of range": ("<i32> <4xf32>", "<4xf32>", """
        %r = "stablehlo.case"(%a) ({ stablehlo.return %b : <4xf32> },
            { %n = stablehlo.abs %b : <4xf32> stablehlo.return %n : <4xf32> })
            : (<i32>) -> <4xf32>"""),
    "narrowing bitcast": ("<3xf32>", "<3x4xi8>",
        "%r = stablehlo.bitcast_convert %a : (<3xf32>) -> <3x4xi8>"),
    "widening bitcast": ("<3x4xi16>", "<3xui64>",
        "%r = stablehlo.bitcast_convert %a : (<3x4xi16>) -> <3xui64>"),
    "dot": ("<3x4xf32> <4xf32>", "<3xf32>",
        "%r = stablehlo.dot %a, %b, precision = [HIGH, HIGHEST] : (<3x4xf32>, <4xf32>) -> <3xf32>"),
    "broadcast": ("<3xi32>", "<2x4x3xi32>",
        "%r = stablehlo.broadcast %a, sizes = [2, 4] : (<3xi32>) -> <2x4x3xi32>"),
    "implicit broadcast": ("<4x1xf32> <3xf32>", "<4x3xf32>",
        "%r = chlo.broadcast_subtract %a, %b : (<4x1xf32>, <3xf32>) -> <4x3xf32>"),
    "dimension size": ("<4x7xf32>", "<i32>",
        "%r = stablehlo.get_dimension_size %a, dim = 1 : (<4x7xf32>) -> <i32>"),
    "index select": ("<4x7x2xf32> <3xui8>", "<4x3x2xf32>", """
        %r = "stablehlo.torch_index_select"(%a, %b) <{batch_dims = 0 : i64, dim = 1 : i64}>
            : (<4x7x2xf32>, <3xui8>) -> <4x3x2xf32>"""),
    "batch norm in training": ("<6x3x5xf32> <3xf32> <3xf32>", "<6x3x5xf32> <3xf32> <3xf32>", """
        %r:3 = "stablehlo.batch_norm_training"(%a, %b, %c)
            <{epsilon = 0.001 : f32, feature_index = 1 : i64}>
            : (<6x3x5xf32>, <3xf32>, <3xf32>) -> (<6x3x5xf32>, <3xf32>, <3xf32>)"""),
    "batch norm": ("<6x3xf32> <3xf32> <3xf32> <3xf32>", "<6x3xf32>", """
        %v = stablehlo.abs %d : <3xf32>
        %r = "stablehlo.batch_norm_inference"(%a, %b, %c, %d, %v)
            <{epsilon = 0.001 : f32, feature_index = 1 : i64}>
            : (<6x3xf32>, <3xf32>, <3xf32>, <3xf32>, <3xf32>) -> <6x3xf32>"""),
    "its gradient": ("<6x3xf32> <3xf32> <3xf32> <6x3xf32>", "<6x3xf32> <3xf32> <3xf32>", """
        %v = stablehlo.abs %c : <3xf32>
        %r:3 = "stablehlo.batch_norm_grad"(%a, %b, %c, %v, %d)
            <{epsilon = 0.001 : f32, feature_index = 1 : i64}>
            : (<6x3xf32>, <3xf32>, <3xf32>, <3xf32>, <6x3xf32>)
            -> (<6x3xf32>, <3xf32>, <3xf32>)"""),
    "all_reduce on one chip": ("<4xf32>", "<4xf32>", f"""
        %r = "stablehlo.all_reduce"(%a) <{{replica_groups = dense<0> : <1x1xi64>}}> {ADD}
            : (<4xf32>) -> <4xf32>"""),
    "scatter of two": ("<9xf32> <9xi32> <20x1xui8> <20xf32> <20xi32>", "<9xf32> <9xi32>", """
        %r:2 = "stablehlo.scatter"(%a, %b, %c, %d, %e) <{scatter_dimension_numbers =
            #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
                               index_vector_dim = 1>}> ({
          ^bb0(%p: <f32>, %i: <i32>, %q: <f32>, %j: <i32>):
            %less = stablehlo.compare LT, %p, %q : (<f32>, <f32>) -> <i1>
            %s = stablehlo.select %less, %q, %p : <i1>, <f32>
            %k = stablehlo.select %less, %j, %i : <i1>, <i32>
            stablehlo.return %s, %k : <f32>, <i32>
        }) : (<9xf32>, <9xi32>, <20x1xui8>, <20xf32>, <20xi32>) -> (<9xf32>, <9xi32>)"""),
    "zeta": ("<9xf32> <9xf32>", "<9xf32>", """
        %x = stablehlo.cosine %a : <9xf32>
        %two = chlo.constant dense<2.5> : <9xf32>
        %s = stablehlo.add %x, %two : <9xf32>
        %q = stablehlo.exponential %b : <9xf32>
        %r = chlo.zeta %s, %q : <9xf32>, <9xf32> -> <9xf32>"""),
    "polygamma": ("<4xf32>", "<4xf32>", """
        %n = stablehlo.iota dim = 0 : <4xf32>
        %q = stablehlo.exponential %a : <4xf32>
        %r = chlo.polygamma %n, %q : <4xf32>, <4xf32> -> <4xf32>"""),
}  # fmt: skip
for algorithm, words in [("THREE_FRY", 2), ("PHILOX", 2), ("PHILOX", 3), ("DEFAULT", 2)]:
    for output in ["<ui32>", "<3x5xui32>", "<3x4x5xui32>", "<7xui64>", "<5x2xui8>"]:
        state = f"<{words}xui64>"
        CASES[f"{algorithm} {state} {output}"] = (state, f"{state} {output}", f"""
            %r:2 = stablehlo.rng_bit_generator %a, algorithm = {algorithm}
                : ({state}) -> ({state}, {output})""")  # fmt: skip


def function_of(inputs, results, body):
    arguments = ", ".join(f"%{n}: {t}" for n, t in zip("abcde", inputs.split(), strict=False))
    types = ", ".join(results.split())
    returned = ", ".join(f"%r#{i}" for i in range(len(results.split())))
    text = f"func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {returned} : {types} }}"
    return re.sub(r"<((\d+x)*(b?f|u?i)\d+)>", r"tensor<\1>", text)


def random_inputs(types):
    generator = np.random.default_rng(0)
    for kind in types.split():
        *shape, element = kind.strip("<>").split("x")
        shape = list(map(int, shape))
        limit = {"ui8": 7, "ui64": 2**63}.get(element, 1000)
        values = (
            generator.normal(size=shape) if "f" in element else generator.integers(0, limit, shape)
        )
        yield np.asarray(values).astype(MLIR_TYPES[element])


@pytest.mark.parametrize("name", CASES)
def test_op(name):
    text, inputs = function_of(*CASES[name]), list(random_inputs(CASES[name][0]))
    expected = run_xla(text, inputs)
    with make_ir_context():
        generic = ir.Module.parse(text).operation.get_asm(print_generic_op_form=True)
    for source in (text, generic):
        assert_close(simulate(source, inputs, timing_needs_inputs=True).outputs, expected)


def test_a_body_may_sum_in_a_wider_type():
    body = f"""%z = stablehlo.constant dense<0.0> : <bf16>
               %r = "stablehlo.reduce"(%a, %z) <{{dimensions = array<i64: 0>}}> {ADD}
                   : (<301xbf16>, <bf16>) -> <f32>"""
    ones = np.ones(301, MLIR_TYPES["bf16"])
    assert simulate(function_of("<301xbf16>", "<f32>", body), [ones]).outputs == [301]


@pytest.mark.parametrize(("outer", "inner", "row"), [(43, 3, 4), (-5, 3, 3), (0, 99, 10)])
def test_each_slice_of_a_slice_clamps_its_own_start(outer, inner, row):
    """XLA:CPU may add the starts before it clamps them, so these rows follow the specification."""
    body = """%z = stablehlo.constant dense<0> : <i32>
        %s = stablehlo.dynamic_slice %a, %b, %z, sizes = [11, 6]
            : (<12x6xf32>, <i32>, <i32>) -> <11x6xf32>
        %r = stablehlo.dynamic_slice %s, %c, %z, sizes = [1, 6]
            : (<11x6xf32>, <i32>, <i32>) -> <1x6xf32>"""
    text = function_of("<12x6xf32> <i32> <i32>", "<1x6xf32>", body)
    x = np.arange(72, dtype=np.float32).reshape(12, 6)
    result = simulate(text, [x, np.int32(outer), np.int32(inner)], timing_needs_inputs=True)
    assert_close(result.outputs, [x[row : row + 1]], 0)


@pytest.mark.parametrize(("kind", "mean", "deviation"), [("UNIFORM", 3.5, 0.866), ("NORMAL", 2, 5)])
def test_rng_has_its_distribution(kind, mean, deviation):
    draw = (
        f"stablehlo.rng %a, %b, %n, distribution = {kind} : (<f32>, <f32>, <1xi64>) -> <9999xf32>"
    )
    body = f"""%n = stablehlo.constant dense<9999> : <1xi64>
               %x = {draw}
               %y = {draw}
               %r:2 = stablehlo.optimization_barrier %x, %y : <9999xf32>, <9999xf32>"""
    text = function_of("<f32> <f32>", "<9999xf32> <9999xf32>", body)
    x, y = simulate(text, [np.float32(2), np.float32(5)]).outputs
    assert (x.mean(), x.std()) == pytest.approx((mean, deviation), abs=0.04 * deviation)
    assert abs(np.corrcoef(x, y)[0, 1]) < 0.04


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("%x = stablehlo.convert %a : (<4xf32>) -> <4xf64>", "f64"),
        ("%x = stablehlo.convert %a : (<4xf32>) -> tensor<4xf8E8M0FNU>", "f8E8M0FNU"),
        ("%x = stablehlo.custom_call @mine(%a) : (<4xf32>) -> <4xf32>", "@mine"),
    ],
)  # fmt: skip
def test_refusal_names_the_cause_and_the_line(body, cause):
    text = function_of("<4xf32>", "<4xf32>", body + "\n%r = stablehlo.abs %a : <4xf32>")
    with pytest.raises(tpusim.BadInput, match=f"^<text>:2.*unsupported.*{cause}"):
        tpusim.compile(text)
