"""`jnp.linalg`, as JAX writes it for a TPU, against NumPy and SciPy in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from support import TARGETS, assert_close, scalar_share, simulate, stablehlo

import tpusim

SHAPES = [(1, 1), (7, 7), (2, 3, 6, 6), (11, 4), (2, 4, 9)]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def run(function, *inputs, iterates=False, **options):
    with jax.enable_x64(False):
        text = stablehlo(function, *inputs)
    result = simulate(text, inputs, timing_needs_values=iterates, **options)
    assert scalar_share(result.counters) == 0
    return result.outputs


def expect(outputs, *expected, tolerance=2e-5):
    assert_close(outputs, [np.asarray(x, np.float32) for x in expected], tolerance)


@pytest.mark.parametrize("shape", [*SHAPES, (3, 0)])
def test_lu_pivots_as_lapack_does(shape):
    a = normal(*shape)
    with jax.enable_x64(False):
        assert_close(run(jax.lax.linalg.lu, a), jax.lax.linalg.lu(a))


@pytest.mark.parametrize("options", TARGETS[1:5])
def test_systems_inverses_and_determinants(options):
    a, b = normal(2, 9, 9), normal(2, 9, 3, seed=1)

    def function(a, b):
        la = jnp.linalg
        return la.solve(a, b), la.inv(a), la.det(a), *la.slogdet(a)

    wide, la = a.astype(float), np.linalg
    expected = la.solve(wide, b), la.inv(wide), la.det(wide), *la.slogdet(wide)
    expect(run(function, a, b, **options), *expected, tolerance=1e-4)


def test_a_singular_matrix_has_the_determinant_zero():
    a = normal(5, 5)
    a[:, 1] = 0
    assert run(jnp.linalg.det, a)[0] == 0


@pytest.mark.parametrize("mode", ["reduced", "complete"])
@pytest.mark.parametrize("shape", SHAPES)
def test_qr_has_lapacks_signs(shape, mode):
    a = normal(*shape)
    expect(run(lambda a: jnp.linalg.qr(a, mode), a), *np.linalg.qr(a.astype(float), mode))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_no_square_overflows_or_vanishes(scale):
    a = normal(6, 6)
    a = (a + a.T) * np.float32(scale)
    r, values = run(lambda a: (jnp.linalg.qr(a)[1], jnp.linalg.eigvalsh(a)), a, iterates=True)
    wide = a.astype(float) / scale
    unscaled = [(x.astype(float) / scale).astype(np.float32) for x in (r, values)]
    expect(unscaled, np.linalg.qr(wide).R, np.linalg.eigvalsh(wide))


def test_qr_of_a_column_of_zeros():
    a = np.triu(normal(5, 4))
    a[:, 2] = 0
    expect(run(jnp.linalg.qr, a), *np.linalg.qr(a))


@pytest.mark.parametrize("triangle", "LU")
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 7, 7), (24, 24)])
def test_eigh_reads_one_triangle(shape, triangle):
    a = normal(*shape)
    values, vectors = run(
        lambda a: jnp.linalg.eigh(a, triangle, symmetrize_input=False), a, iterates=True
    )
    want_values, want_vectors = np.linalg.eigh(a.astype(float), triangle)
    expect([values], want_values)
    expect([abs(vectors)], abs(want_vectors), tolerance=1e-4)


def test_eigh_of_repeated_zero_and_nan_eigenvalues():
    a = np.float32([np.ones((5, 5)) + np.eye(5), np.zeros((5, 5)), np.full((5, 5), np.nan)])
    values, vectors = run(jnp.linalg.eigh, a, iterates=True)
    expect([values], [[1, 1, 1, 1, 6], [0] * 5, [np.nan] * 5])
    expect([(vectors * values[:, None]) @ vectors.mT], a)
    expect([vectors[:2].mT @ vectors[:2]], [np.eye(5)] * 2)


@pytest.mark.parametrize("shape", [(2, 6, 6), (9, 4), (3, 8)])
def test_svd(shape):
    a = normal(*shape)
    u, s, vt = run(lambda a: jnp.linalg.svd(a, full_matrices=False), a, iterates=True)
    expect([s, (u * s[..., None, :]) @ vt], np.linalg.svd(a.astype(float)).S, a)


def test_least_squares_and_the_pseudoinverse():
    a, b = normal(10, 4), normal(10, 2, seed=1)
    outputs = run(lambda a, b: (jnp.linalg.lstsq(a, b)[0], jnp.linalg.pinv(a)), a, b, iterates=True)
    expect(outputs, scipy.linalg.lstsq(a.astype(float), b)[0], np.linalg.pinv(a.astype(float)))


def test_a_size_that_is_given_at_compile_time():
    a = normal(5, 5)
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 5, 5"), np.float32)
    text = stablehlo(lambda a: jnp.linalg.qr(a), spec)
    outputs = simulate(text, [a[None]], shapes={"arg0": (1, 5, 5)}).outputs
    expect(outputs, *np.linalg.qr(a[None]))


def test_a_call_without_a_matrix_is_refused():
    text = """func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
      %0:2 = stablehlo.custom_call @Qr(%a) : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
      return %0#0 : tensor<4xf32>
    }"""
    with pytest.raises(tpusim.BadInput, match="matrices of floats"):
        tpusim.compile(text)
