"""A loop over stacked weights costs about what its unrolled layers do, and gives their values."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from layer_support import (
    bf16,
    feed_forward,
    feed_forward_shapes,
    in_turn,
    transformer,
    transformer_shapes,
)
from support import assert_close, random_target, seeds, simulate, stablehlo

import tpusim

LAYERS = 6


def scanned(layer):
    return lambda x, stacks: lax.scan(lambda y, w: (layer(y, w), None), x, stacks)[0]


def counted(layer):
    return lambda x, stacks: lax.fori_loop(
        0, len(stacks[0]), lambda i, y: layer(y, [stack[i] for stack in stacks]), x
    )


def indexed(layer):
    return lambda x, stacks: lax.scan(
        lambda y, i: (layer(y, [stack[i] for stack in stacks]), None), x, jnp.arange(len(stacks[0]))
    )[0]


def gradient(model):
    return jax.grad(lambda x, weights: model(x, weights).astype(jnp.float32).var(), 1)


@pytest.mark.parametrize(
    ("loop", "layer", "x", "shapes", "target"),
    [
        (scanned, feed_forward, (8, 1024), feed_forward_shapes(1024), "tpu-v6e"),
        (counted, feed_forward, (512, 1024), feed_forward_shapes(1024), "tpu-v6e"),
        (indexed, feed_forward, (256, 512), feed_forward_shapes(512), "tpu-v5p"),
        (scanned, transformer, (2, 256, 512), transformer_shapes(512), "tpu-v5e"),
    ],
)
def test_a_loop_takes_the_time_of_its_unrolled_layers(loop, layer, x, shapes, target):
    stacks = [bf16(LAYERS, *shape) for shape in shapes]
    layers = [[bf16(*shape) for shape in shapes]] * LAYERS
    looped, unrolled = (
        tpusim.compile(stablehlo(model, bf16(*x), weights), target=target).time()
        for model, weights in [(loop(layer), stacks), (in_turn(layer), layers)]
    )
    assert looped["cycles"] < 1.1 * unrolled["cycles"]
    assert looped["hbm"]["write_bytes"] <= unrolled["hbm"]["write_bytes"]


def test_each_slice_is_read_once_and_a_trip_ahead():
    x, stacks = bf16(2048, 256), [bf16(LAYERS, *shape) for shape in feed_forward_shapes(256)]
    counters = tpusim.compile(stablehlo(scanned(feed_forward), x, stacks)).time()
    assert counters["hbm"]["read_bytes"] == 2 * sum(t.size for t in [x, *stacks])
    products = [kernel for kernel in counters["kernels"] if kernel["calls"] == LAYERS]
    assert len(products) == 2
    for kernel in products:
        assert kernel["blocks"].count("input") == kernel["blocks"].count("from vmem")


def test_stacked_outputs_are_written_once_and_never_cleared():
    def outputs(x, stack):
        return lax.scan(lambda y, w: (y, jnp.tanh(y @ w)), x, stack)[1]

    text = stablehlo(outputs, bf16(256, 128), bf16(LAYERS, 128, 512))
    counters = tpusim.compile(text).time()
    assert counters["hbm"]["write_bytes"] == LAYERS * 256 * 512 * 2
    assert len(counters["kernels"]) == 1


def attend(x, cache, at):
    cache = lax.dynamic_update_slice(cache, x[None], (at, at * 0))
    return jnp.tanh(cache.mean(0)), cache


def caches_scanned(x, caches, at):
    return lax.scan(lambda y, cache: attend(y, cache, at), x, caches)


def caches_carried(x, caches, at):
    def layer(i, state):
        y, cache = attend(state[0], state[1][i], at)
        return y, state[1].at[i].set(cache)

    return lax.fori_loop(0, len(caches), layer, (x, caches))


@pytest.mark.parametrize("step", [caches_scanned, caches_carried])
def test_stacked_caches_are_updated_where_they_lie(step):
    generator = np.random.default_rng(0)
    x, caches = (generator.normal(size=s).astype(np.float32) for s in [(40,), (3, 200, 40)])
    args = [x, caches, np.int32(17)]
    result = simulate(stablehlo(step, *args, donate_argnums=1), args)
    assert_close(result.outputs, jax.jit(step)(*args))
    assert result.counters["hbm"]["write_bytes"] <= 4 * x.nbytes


def test_the_gradient_of_a_scan():
    generator = np.random.default_rng(0)
    shapes = [(12, 16), *[(4, *shape) for shape in feed_forward_shapes(16)]]
    x, *stacks = (generator.normal(size=shape).astype(np.float32) / 4 for shape in shapes)
    function = gradient(scanned(feed_forward))
    result = simulate(stablehlo(function, x, stacks), [x, *stacks])
    assert_close(result.outputs, jax.jit(function)(x, stacks))
    assert result.counters["hbm"]["write_bytes"] == sum(stack.nbytes for stack in stacks)


def random_loop(seed):
    """Reads and writes slices of two stacks in a random order, so that lives often conflict."""

    def function(x, a, b, w):
        choose = random.Random(seed)

        def body(i, state):
            values, stacks = [state[0], state[1]], list(state[2:])
            for _ in range(choose.randint(2, 7)):
                at = choose.choice([i, i, i, len(a) - 1 - i, i + 1, i // 2, 2 * i - 1])
                which, value = choose.randrange(2), choose.choice(values[-3:])
                match choose.randrange(7):
                    case 0 | 1:
                        values.append(choose.choice([stacks[which], b])[at])
                    case 2:
                        stacks[which] = lax.dynamic_update_index_in_dim(stacks[which], value, at, 0)
                    case 3:
                        stacks[which] = stacks[which].at[at].set(values[-1])
                    case 4:
                        values.append(jnp.tanh(value @ w[at]))
                    case 5:
                        values.append(choose.choice([value, value[::-1]]) + choose.choice(values))
                    case 6:
                        values.append(value.at[i].set(1))
            return *choose.choices(values[-3:], k=2), *stacks

        start = (x, x * 2, choose.choice([a, a + 1]), choose.choice([b, jnp.ones_like(b)]))
        return lax.fori_loop(0, choose.choice([1, 3, 4, 4, 4, 5]), body, start)

    return function


@pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")
@pytest.mark.parametrize("seed", seeds(10))
def test_random_loops_over_stacks(seed):
    choose, generator = random.Random(-seed), np.random.default_rng(seed)
    shapes = [(12, 10), (4, 12, 10), (4, 12, 10), (4, 10, 10)]
    args = [generator.normal(size=shape).astype(np.float32) for shape in shapes]
    donated = [i for i in range(3) if choose.random() < 0.5]
    text = stablehlo(random_loop(seed), *args, donate_argnums=donated, keep_unused=True)
    flags = choose.choice([[], [], ["--no-vmem-residency"], ["--schedule=xla"]])
    result = simulate(text, args, flags=flags, **random_target(choose))
    assert_close(result.outputs, jax.jit(random_loop(seed))(*args), 1e-4)
