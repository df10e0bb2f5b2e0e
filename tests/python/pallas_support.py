"""Runs Pallas kernels on the simulator and in Pallas's interpreter."""

import jax
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from support import assert_close, scalar_share, simulate, stablehlo

import tpusim


@pytest.fixture(autouse=True)
def in_32_bits():
    """Mosaic has no 64-bit types."""
    with jax.enable_x64(False):
        yield


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def pallas_call(*args, **kwargs):
    """Waits for its inputs, since Pallas decides when it is made whether to interpret."""
    return lambda *inputs: pl.pallas_call(*args, **kwargs)(*inputs)


def interpret(function, *inputs):
    with pltpu.force_tpu_interpret_mode():
        return jax.jit(function)(*inputs)


def check(function, *inputs, reference=None, tolerance=1e-5, **options):
    """Returns the counters."""
    expected = reference(*inputs) if reference else interpret(function, *inputs)
    options.setdefault("timing_needs_inputs", True)
    result = simulate(jax.jit(function), inputs, args=inputs, **options)
    assert_close(result.outputs, jax.tree.leaves(expected), tolerance)
    assert scalar_share(result.counters) == 0
    return result.counters


def refusal(function, *inputs, **options):
    with pytest.raises(tpusim.BadInput) as caught:
        tpusim.compile(stablehlo(function, *inputs), **options)
    return str(caught.value)


def fault(function, *inputs):
    program = tpusim.compile(jax.jit(function), inputs)
    with pytest.raises(tpusim.Fault) as caught:
        program.run(*inputs)
    return str(caught.value)
