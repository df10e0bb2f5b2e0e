"""Every arith and math op, on every type, gives mlir-runner's bits in both tiers."""

import itertools

import numpy as np
import pytest
from support import MLIR_TYPES, run_mlir_runner, simulate, tensor_type

REALS = ["f32", "bf16", "f16"]
INTEGERS = ["i1", "i8", "i16", "i32", "i64"]


def bits_of(element):
    return int(element.lstrip("bfi"))


def samples(element):
    if element == "i1":
        return np.array([False, True])
    dtype = MLIR_TYPES[element]
    if element in INTEGERS:
        limits = np.iinfo(dtype)
        near = [0, 1, 2, 3, 7, -1, -2, -7, 100, -100]
        return np.array([*near, limits.max, limits.max // 3, limits.min + 1], dtype)
    finite = [0, 0.5, 1, 1.5, 2.5, 1e-3, 3.14159, 17.3, 100.7]
    return np.array([*finite, *(-x for x in finite[1:]), np.inf, -np.inf, np.nan]).astype(dtype)


def check(element, expressions, *, ulps=0, keep=None):
    """Each expression is MLIR that defines %r from %a and %b, with the type of %r."""
    pairs = [p for p in itertools.product(samples(element), repeat=2) if not keep or keep(*p)]
    inputs = [np.array(column, MLIR_TYPES[element]) for column in zip(*pairs, strict=True)]
    shape = inputs[0].shape
    source, results = tensor_type(shape, element), [(shape, e) for _, e in expressions]
    types = [tensor_type(*result) for result in results]
    ops = "".join(
        f"""%empty{i} = tensor.empty() : {types[i]}
        %r{i} = linalg.generic {{indexing_maps = [#same, #same, #same],
                                 iterator_types = ["parallel"]}}
            ins(%x, %y : {source}, {source}) outs(%empty{i} : {types[i]}) {{
          ^bb0(%a: {element}, %b: {element}, %old: {result}):
            {body}
            linalg.yield %r : {result}
        }} -> {types[i]}\n"""
        for i, (body, result) in enumerate(expressions)
    )
    text = f"""#same = affine_map<(i) -> (i)>
      func.func @main(%x: {source}, %y: {source}) -> ({", ".join(types)}) {{
        {ops} return {", ".join(f"%r{i}" for i in range(len(types)))} : {", ".join(types)}
      }}"""

    expected = run_mlir_runner(text, inputs, results)
    vector = simulate(text, inputs).outputs
    scalar = simulate(text, inputs, flags=["--force-scalar"]).outputs
    for (body, result), got, other, want in zip(expressions, vector, scalar, expected, strict=True):
        if result in REALS:
            got, other, want = (x.astype(np.float64) for x in (got, other, want))
            spacing = 2.0 ** {"f32": -23, "f16": -10, "bf16": -7}[result]
            # The absolute part covers only the subnormals, which the machine flushes to zero.
            np.testing.assert_allclose(got, want, ulps * spacing, ulps * 1e-38, err_msg=body)
        else:
            np.testing.assert_array_equal(got, want, err_msg=body)
        np.testing.assert_array_equal(got, other, err_msg=body)


def binary(element, *ops):
    return [(f"%r = {op} %a, %b : {element}", element) for op in ops]


def unary(element, *ops):
    return [(f"%r = {op} %a : {element}", element) for op in ops]


def casts(element, op, results):
    return [(f"%r = arith.{op} %a : {element} to {result}", result) for result in results]


@pytest.mark.parametrize("element", INTEGERS)
def test_integer_ops(element):
    names = ["addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui"]
    predicates = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
    wider = [other for other in INTEGERS if bits_of(other) > bits_of(element)]
    narrower = [other for other in INTEGERS if bits_of(other) < bits_of(element)]
    check(element, [
        *binary(element, *(f"arith.{name}" for name in names)),
        *unary(element, "math.ctpop", "math.ctlz", "math.absi"),
        *((f"%r = arith.cmpi {p}, %a, %b : {element}", "i1") for p in predicates),
        *casts(element, "extsi", wider), *casts(element, "extui", wider),
        *casts(element, "trunci", narrower),
        *casts(element, "sitofp", REALS), *casts(element, "uitofp", REALS),
    ])  # fmt: skip


@pytest.mark.parametrize("element", INTEGERS[1:])
def test_integer_ops_where_they_are_defined(element):
    names = ["divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi"]
    check(element, binary(element, *(f"arith.{n}" for n in names)), keep=lambda a, b: b != 0)
    shifts = binary(element, "arith.shli", "arith.shrsi", "arith.shrui")
    check(element, shifts, keep=lambda a, b: 0 <= b < bits_of(element))
    check(element, binary(element, "math.ipowi"), keep=lambda a, b: a != 0 or b >= 0)


@pytest.mark.parametrize("element", REALS)
def test_exact_real_ops(element):
    names = ["addf", "subf", "mulf", "divf", "remf", "minimumf", "maximumf", "minnumf", "maxnumf"]
    predicates = [o + r for o in "ou" for r in ("eq", "ne", "lt", "le", "gt", "ge")]
    integer = f"i{bits_of(element)}"
    check(element, [
        *binary(element, "math.copysign", *(f"arith.{name}" for name in names)),
        *unary(element, "arith.negf", "math.absf", "math.floor", "math.ceil", "math.trunc",
               "math.round", "math.roundeven", "math.sqrt"),
        *((f"%r = arith.cmpf {p}, %a, %b : {element}", "i1") for p in [*predicates, "ord", "uno"]),
        *((f"%r = math.{test} %a : {element}", "i1") for test in ("isnan", "isfinite")),
        *casts(element, *(("truncf", REALS[1:]) if element == "f32" else ("extf", ["f32"]))),
        *casts(element, "bitcast", [integer]),
    ])  # fmt: skip
    check(element, casts(element, "fptosi", INTEGERS[1:]), keep=lambda a, b: np.isfinite(a))
    check(element, casts(element, "fptoui", INTEGERS[1:]), keep=lambda a, b: 0 <= a < 256)


def test_transcendentals():
    names = ["exp", "exp2", "log", "log2", "log10", "tanh", "erf", "erfc"]
    names += ["sin", "cos", "tan", "atan", "rsqrt", "cbrt"]
    ops = unary("f32", *(f"math.{name}" for name in names))
    check("f32", ops + binary("f32", "math.powf", "math.atan2"), ulps=3)


@pytest.mark.parametrize("name", ["expm1", "log1p"])
def test_functions_that_are_exact_near_zero(name):
    """LLVM expands these naively, so NumPy is their oracle."""
    x = np.array([1e-20, -1e-6, 1e-3, 0.5, 17], np.float32)
    text = f"""func.func @main(%x: tensor<5xf32>) -> tensor<5xf32> {{
      %y = math.{name} %x : tensor<5xf32>
      return %y : tensor<5xf32>
    }}"""
    (actual,) = simulate(text, [x]).outputs
    np.testing.assert_allclose(actual, getattr(np, name)(x.astype(np.float64)), 2e-7)
