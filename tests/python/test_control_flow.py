"""Loops and branches, against XLA:CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import TARGETS, assert_close, scalar_share, simulate, stablehlo

import tpusim


def rnn(x, w):
    def step(h, row):
        h = jnp.tanh(h @ w + row)
        return h, h

    return lax.scan(step, jnp.zeros(19, "float32"), x)


def rotating(x, w):
    return lax.fori_loop(0, 4, lambda _, s: (s[1].T, s[2] + s[0], s[0]), (w, w * 2, w + 1))


def updated_and_swapped(x, w):
    return lax.fori_loop(0, 5, lambda i, s: (s[1].at[i].set(s[0][0]), s[0] * s[1][1]), (x, x + 1))


def nested(x, w):
    def outer(i, total):
        return lax.fori_loop(0, i, lambda j, t: t + x[i] * x[j], total)

    return lax.fori_loop(0, 5, outer, w[0])


def branch_on_the_counter(x, w):
    def body(i, y):
        return lax.switch(i % 4 - 1, [jnp.sin, lambda v: v @ w, lambda v: v], y) + i

    return lax.fori_loop(0, 6, body, x)


def doubling_counter(x, w):
    return lax.while_loop(lambda s: s[0] < 40, lambda s: (s[0] * 2, s[1] * 0.5 + s[0]), (1, x))


COUNTED = {
    "rnn": rnn,
    "rnn gradient": jax.grad(lambda x, w: rnn(x, w)[1].sum(), (0, 1)),
    "rotating": rotating,
    "updated and swapped": updated_and_swapped,
    "nested": nested,
    "branch on the counter": branch_on_the_counter,
    "doubling counter": doubling_counter,
    "no trips": lambda x, w: lax.fori_loop(3, 1, lambda i, y: y + 1, x),
    "cumulative in reverse": lambda x, w: lax.scan(lambda c, v: (c + v, c), w[0], x, reverse=True),
}
BY_DATA = {
    "until small": lambda x, w: lax.while_loop(lambda y: (y * y).sum() > 1, lambda y: y / 2, x),
    "either side": lambda x, w: [
        lax.cond(x.sum() * sign > 0, lambda: (x @ w, 1), lambda: (x, 2)) for sign in (1, -1)
    ],
    "loop in a test": lambda x, w: lax.while_loop(
        lambda y: lax.fori_loop(0, 3, lambda i, t: t + y[i, 0] ** 2, 0.0) < 50, lambda y: y * 2, x
    ),
}


def inputs():
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(np.float32) / 4 for shape in [(7, 19), (19, 19)]]


@pytest.mark.parametrize("options", TARGETS[::2])
@pytest.mark.parametrize("name", COUNTED)
def test_counted_loops_are_timed_without_data(name, options):
    args = inputs()
    result = simulate(stablehlo(COUNTED[name], *args, keep_unused=True), args, **options)
    assert_close(result.outputs, jax.tree.leaves(jax.jit(COUNTED[name])(*args)))
    assert scalar_share(result.counters) == 0


@pytest.mark.parametrize("options", TARGETS[::2])
@pytest.mark.parametrize("name", BY_DATA)
def test_data_decides(name, options):
    args = inputs()
    text = stablehlo(BY_DATA[name], *args, keep_unused=True)
    result = simulate(text, args, timing_needs_values=True, **options)
    assert_close(result.outputs, jax.tree.leaves(jax.jit(BY_DATA[name])(*args)))
    with pytest.raises(tpusim.BadInput, match=r"timing depends on .*x"):
        tpusim.compile(text, **options).time()


def test_a_trip_count_is_the_only_input_that_timing_needs():
    def repeat(x, count):
        return lax.fori_loop(0, count, lambda _, y: jnp.tanh(y @ y), x)

    program = tpusim.compile(stablehlo(repeat, inputs()[1], np.int32(0)))
    with pytest.raises(tpusim.BadInput, match="timing depends on the values of 'count'"):
        program.time()
    calls = [program.time(count=count)["mxu"]["useful_macs"] // 19**3 for count in (0, 3, 10)]
    assert calls == [0, 3, 10]


def test_a_loop_stays_a_loop_and_reads_its_weights_once():
    w = jax.ShapeDtypeStruct((512, 512), jnp.bfloat16)

    def power(trips):
        return stablehlo(lambda x, w: lax.fori_loop(0, trips, lambda _, y: y @ w, x).sum(), w, w)

    short, long = tpusim.compile(power(2)), tpusim.compile(power(200))
    assert len(short.disassemble().splitlines()) == len(long.disassemble().splitlines())
    assert max(kernel["calls"] for kernel in long.time()["kernels"]) == 200
    assert short.time()["hbm"]["read_bytes"] == long.time()["hbm"]["read_bytes"]


def test_a_donated_buffer_is_updated_in_place_by_a_loop():
    def fill(cache, rows):
        return lax.fori_loop(0, 3, lambda i, c: c.at[i * 2].set(rows[i]), cache)

    args = [np.zeros((4096, 19), np.float32), inputs()[0]]
    result = simulate(stablehlo(fill, *args, donate_argnums=0), args)
    assert_close(result.outputs, [fill(*map(jnp.asarray, args))])
    assert result.counters["hbm"]["write_bytes"] < args[0].nbytes / 10
