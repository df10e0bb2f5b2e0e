"""CHLO's functions against SciPy in f64, and the bitwise ones against NumPy and XLA:CPU."""

import jax
import numpy as np
import pytest
from scipy import special
from support import MLIR_TYPES, scalar_share, simulate, type_of

FUNCTIONS = {
    "acos": np.arccos, "acosh": np.arccosh, "asin": np.arcsin, "asinh": np.arcsinh,
    "atanh": np.arctanh, "bessel_i1e": special.i1e, "cosh": np.cosh, "sinh": np.sinh,
    "erf_inv": special.erfinv, "lgamma": special.gammaln, "digamma": special.digamma,
}  # fmt: skip


def numbers(dtype=np.float32):
    sizes = [0, 1, 2, 1 - 2**-24, 1 + 2**-23, 89.2, 65504, np.inf, np.nan]
    sizes += [*np.geomspace(1e-30, 1e30, 301), *np.linspace(0.003, 12, 700)]
    with np.errstate(over="ignore"):
        return np.array([*sizes, *np.negative(sizes)]).astype(dtype)


def run(line, *inputs):
    kind = type_of(inputs[0])
    arguments = ", ".join(f"%{name}: {kind}" for name in "xy"[: len(inputs)])
    body = f"%r = {line.replace('T', kind)}\nreturn %r : {kind}"
    result = simulate(f"func.func @main({arguments}) -> {kind} {{\n{body} }}", inputs)
    assert scalar_share(result.counters) == 0
    return result.outputs[0]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_real_functions(name):
    x = numbers()
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](x.astype(np.float64)).astype(np.float32)
    # At these, CHLO and SciPy differ by convention.
    if name == "digamma":
        expected[x == 0] = np.nan
    if name == "lgamma":
        expected[x == -np.inf] = np.inf
    # Near their roots, these two are differences of terms of about 1, whose errors remain.
    near_roots = 4e-6 if "gamma" in name else 0
    np.testing.assert_allclose(run(f"chlo.{name} %x : T -> T", x), expected, 4e-6, near_roots)


def test_lgamma_is_exactly_zero_at_its_roots():
    np.testing.assert_array_equal(run("chlo.lgamma %x : T -> T", np.float32([1, 2])), 0)


@pytest.mark.parametrize("order", [1, 2, 5])
def test_polygamma_far_below_zero(order):
    x = np.arange(-30.3, 30, dtype=np.float32)
    actual = run("chlo.polygamma %x, %y : T, T -> T", np.full_like(x, order), x)
    np.testing.assert_allclose(actual, special.polygamma(order, x.astype(np.float64)), 2e-5)


@pytest.mark.parametrize("element", ["f32", "f16", "bf16"])
def test_next_after(element):
    x = numbers(MLIR_TYPES[element])
    y = np.random.default_rng(0).permutation(x)
    with np.errstate(all="ignore"):
        expected = np.nextafter(x, y).astype(np.float32)
    actual = run("chlo.next_after %x, %y : T, T -> T", x, y)
    np.testing.assert_array_equal(actual.astype(np.float32), expected)


@pytest.mark.parametrize("element", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(("exponent", "mantissa"), [(5, 10), (8, 7), (4, 3), (2, 1), (11, 52)])
def test_reduce_precision(element, exponent, mantissa):
    x = numbers(MLIR_TYPES[element])
    actual = run(f"stablehlo.reduce_precision %x, format = e{exponent}m{mantissa} : T", x)
    expected = np.asarray(jax.lax.reduce_precision(x, exponent, mantissa))
    np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))
