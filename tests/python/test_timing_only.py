"""A timing-only run computes values only where nothing else decides its course, and says so."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import succeed

import tpusim

X = np.ones((16, 16), np.float32)


def until_large(x):
    return jax.lax.while_loop(
        lambda v: jnp.sum(v) < 5000, lambda v: v @ jnp.eye(16, dtype=v.dtype) * 2, x
    )


def test_a_run_that_had_to_compute_values_says_so(workspace):
    program = tpusim.compile(jax.jit(until_large), (X,))
    counters = program.time(X)
    # The sum starts at 256, and passes 5000 with the fifth doubling.
    assert (counters["mode"], counters["mxu"]["useful_macs"]) == ("values", 5 * 16**3)
    program.save("m.tpux")
    np.savez("x.npz", x=X)
    assert "with values" in succeed("tpusim", "run", "m.tpux", "--input=x.npz", "--timing-only")
    with pytest.raises(tpusim.BadInput, match=r"run with values, giving \[x\]"):
        program.time()


def test_inputs_alone_are_no_reason_to_compute_values():
    repeat = jax.jit(lambda x, n: jax.lax.fori_loop(0, n, lambda _, v: v @ v, x))
    counters = tpusim.compile(repeat, (X, np.int32(0))).time(X, np.int32(3))
    assert (counters["mode"], counters["mxu"]["useful_macs"]) == ("timing", 3 * 16**3)
