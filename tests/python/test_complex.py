"""Complex numbers and Fourier transforms, against XLA:CPU and NumPy's f64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from jax import lax
from support import FORMS, TARGETS, scalar_share, simulate, spell, stablehlo, succeed

import tpusim


def numbers(*shape):
    random = np.random.default_rng(0)
    return (random.normal(size=shape) + 1j * random.normal(size=shape)).astype(np.complex64)


def assert_close(actual, expected, tolerance):
    for got, want in zip(actual, map(np.asarray, expected), strict=True):
        assert (got.shape, got.dtype.kind) == (want.shape, want.dtype.kind)
        np.testing.assert_allclose(got + 0j, want, rtol=0, atol=tolerance * np.abs(want).max())


FUNCTIONS = [
    "abs", "angle", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctanh", "conj", "cos",
    "cosh", "exp", "expm1", "log", "log1p", "reciprocal", "sign", "sin", "sinh", "sqrt", "square",
    "tan", "tanh",
]  # fmt: skip


def test_functions_keep_their_digits_and_their_branch_cuts():
    on_cuts = [complex(x, y) for x in (-3, -0.5, 2) for y in (0.0, -0.0)]
    z = np.complex64([*numbers(40), *numbers(20) * 1e-4, *numbers(20) * 12, *on_cuts])
    # An export would replace CHLO's functions by formulas of its own.
    text = spell("generic", lambda z: [getattr(jnp, name)(z) for name in FUNCTIONS], z)
    for name, actual in zip(FUNCTIONS, simulate(text, [z]).outputs, strict=True):
        expected = getattr(np, name)(z.astype(np.complex128))
        np.testing.assert_allclose(actual, expected, rtol=2e-6, err_msg=name)


def test_magnitudes_and_quotients_do_not_overflow():
    z = np.complex64([3e30 + 4e30j, 3e-30 - 4e-30j])
    size, one = simulate(stablehlo(lambda z, w: (abs(z), z / w), z, z), [z, z]).outputs
    np.testing.assert_allclose(size, [5e30, 5e-30], rtol=1e-6)
    np.testing.assert_allclose(one, [1, 1], rtol=1e-6)


def mixture(z, w):
    ids = jnp.array([3, 0, 3])
    looped = lax.fori_loop(0, 3, lambda i, v: v * w[0] + i, z)
    return [
        (z * w - z / w + 2j) ** w, z @ w.T.conj(), z.sum(0), z.prod(1), z.cumsum(1), jnp.sort(z),
        jnp.where(z.real > 0, z, np.complex64([1j] * 6)), z.at[ids].add(w[ids]), lax.rsqrt(z),
        jnp.pad(z[::-1, 1:], 1, constant_values=z[0, 0]), z == w.at[0].set(z[0]), looped,
        lax.cond(z[0, 0].real > 0, jnp.negative, jnp.conj, w), jnp.fft.irfft(z), z.imag + 0j,
    ]  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_programs(form):
    z, w = numbers(2, 5, 6)
    # XLA:CPU turns a transform into a call of its own library.
    function = (lambda z, w: mixture(z, w)[:-2]) if form == "optimized hlo" else mixture
    result = simulate(spell(form, function, z, w), [z, w], timing_needs_inputs=True)
    assert_close(result.outputs, jax.jit(function)(z, w), 1e-5)


@pytest.mark.parametrize(
    ("shape", "rank", "options"),
    [
        ((3, 1), 1, {}),
        ((5, 400), 1, {}),
        ((2, 1155), 1, {}),
        ((2, 521), 1, {}),
        ((2 * 1031,), 1, {}),
        ((300, 514), 1, {}),
        ((67, 2), 2, {"set": {"mxu.size": 16}}),
        ((2, 6, 9), 2, TARGETS[4]),
        ((3, 520, 4), 3, TARGETS[1]),
    ],
)
def test_transforms(shape, rank, options):
    def transforms(fft, z):
        axes, half = range(-rank, 0), z[..., : shape[-1] // 2 + 1]
        return [
            fft.fftn(z, axes=axes), fft.ifftn(z, axes=axes), fft.rfftn(z.real, axes=axes),
            fft.irfftn(half, shape[-rank:], axes),
        ]  # fmt: skip

    z = numbers(*shape)
    text = stablehlo(lambda z: transforms(jnp.fft, z), z)
    result = simulate(text, [z], precision="default", **options)
    assert_close(result.outputs, transforms(np.fft, z.astype(np.complex128)), 1e-6)
    assert scalar_share(result.counters) == 0


def test_a_long_transform_is_far_from_quadratic():
    def macs(length):
        text = stablehlo(jnp.fft.rfft, jax.ShapeDtypeStruct((length,), "float32"))
        return tpusim.compile(text).time()["mxu"]["useful_macs"]

    assert macs(2**16) < 2**32 / 50
    assert macs(40009) < 40009**2 / 2


def test_one_more_column_does_not_double_the_time():
    def cycles(length):
        text = stablehlo(jnp.fft.fft, jax.ShapeDtypeStruct((1024, length), "complex64"))
        return tpusim.compile(text).time()["cycles"]

    # These are 2^10 and 25 * 41, and then 10 * 103 and a prime.
    for lengths in ([1024, 1025], [1030, 1031]):
        times = list(map(cycles, lengths))
        assert max(times) < 2 * min(times)


def test_files_and_buffers_hold_complex_numbers(tmp_path):
    z = np.asfortranarray(numbers(3, 4))
    program = tpusim.compile(stablehlo(lambda z: (z.real, z * 1j), z))
    program.save(tmp_path / "model.tpux")
    np.savez(tmp_path / "in.npz", z=z)
    safetensors.numpy.save_file({"z": np.ascontiguousarray(z)}, tmp_path / "in.safetensors")
    for extension, load in (("npz", np.load), ("safetensors", safetensors.numpy.load_file)):
        given, written = (tmp_path / f"{name}.{extension}" for name in ("in", "out"))
        succeed("tpusim", "run", tmp_path / "model.tpux", "--input", given, "--output", written)
        np.testing.assert_array_equal(load(written)["out1"], z * 1j, strict=True)

    device = tpusim.Device()
    turned = program.run(device.put(z), device=device).outputs[1]
    assert (turned.shape, turned.dtype) == (z.shape, z.dtype)
    np.testing.assert_array_equal(program.run(turned, device=device).outputs[1].get(), -z)
