"""What people write in JAX, as StableHLO and as HLO, against XLA:CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import FORMS, TARGETS, assert_close, scalar_share, simulate, spell

GENERATOR = np.random.default_rng(0)


def real(*shape):
    return GENERATOR.normal(size=shape).astype(np.float32)


def whole(limit, *shape):
    return GENERATOR.integers(0, limit, shape).astype(np.int32)


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def transformer_loss(weights, tokens, labels):
    def layer(x, w):
        heads = (jax.nn.standardize(x) @ w["qkv"]).reshape(*tokens.shape, 3, 2, 8)
        mixed = jax.nn.dot_product_attention(*jnp.unstack(heads, axis=2), is_causal=True)
        x += mixed.reshape(x.shape)
        return x + jax.nn.gelu(jax.nn.standardize(x) @ w["up"]) @ w["down"], None

    x, _ = lax.scan(layer, weights["embedding"][tokens], weights["layers"])
    return cross_entropy(x @ weights["embedding"].T, labels)


def cnn_loss(weights, images, labels):
    def convolve(x, filters, stride):
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, filters, (stride, stride), "SAME", None, None, layout)

    x = jax.nn.relu(jax.nn.standardize(convolve(images, weights["first"], 1), (0, 1, 2)))
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    x = jnp.tanh(convolve(x, weights["second"], 2))
    return cross_entropy(x.mean((1, 2)) @ weights["head"], labels)


def adam_case(loss_of, weights, *batch):
    def step(weights, mean, square, count, *batch):
        loss, gradient = jax.value_and_grad(loss_of)(weights, *batch)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
        square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, square, gradient)

        def update(w, m, v):
            return w - 0.1 * m / (1 - 0.9**count) / (jnp.sqrt(v / (1 - 0.999**count)) + 1e-8)

        return loss, gradient, jax.tree.map(update, weights, mean, square), mean, square

    weights = jax.tree.map(lambda w: w / 4, weights)
    squares = jax.tree.map(lambda w: np.abs(w) + 0.1, weights)
    return step, weights, weights, squares, np.float32(3), *batch


def lstm(weights, xs):
    def step(state, x):
        keep, add, new, out = jnp.split(jnp.concatenate([state[0], x], 1) @ weights, 4, 1)
        cell = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(add) * jnp.tanh(new)
        hidden = jax.nn.sigmoid(out) * jnp.tanh(cell)
        return (hidden, cell), hidden

    return lax.scan(step, (jnp.zeros((3, 8), "float32"),) * 2, xs)


def sampler(seed, table):
    def step(token, key):
        logits, tokens = lax.top_k(table[token], 5)
        token = tokens[jax.random.categorical(key, logits)]
        return token, token

    return lax.scan(step, jnp.int32(0), jax.random.split(jax.random.key(seed), 6))[1]


def distributions(seed):
    key = jax.random.key(seed)
    return [
        jax.random.normal(key, (5, 7), "float32"), jax.random.uniform(key, (9,), "bfloat16"),
        jax.random.randint(key, (11,), -3, 90, "int32"), jax.random.permutation(key, 13),
        jax.random.bernoulli(jax.random.fold_in(key, 4), np.float32(0.3), (8,)),
    ]  # fmt: skip


def selections(x):
    return x.argmax(1), x.argmin(), *lax.top_k(x, 3), jnp.cumsum(x, 1), lax.cummax(x, 1, True)


LAYERS = {"qkv": real(2, 16, 48), "up": real(2, 16, 24), "down": real(2, 24, 16)}
FILTERS = {"first": real(3, 3, 3, 6), "second": real(3, 3, 6, 8), "head": real(8, 5)}
CASES = {
    "transformer step": adam_case(
        transformer_loss, {"embedding": real(29, 16), "layers": LAYERS}, *whole(29, 2, 2, 7)
    ),
    "cnn step": adam_case(cnn_loss, FILTERS, real(4, 10, 10, 3), whole(5, 4)),
    "lstm": (lstm, real(13, 32), real(6, 3, 5)),
    "sampler": (sampler, np.uint32(7), real(40, 40)),
    "distributions": (distributions, np.uint32(7)),
    "selections": (selections, real(3, 700).round(1)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CASES)
def test_program(name, form):
    function, *args = CASES[name]
    with jax.enable_x64(False):
        text, expected = spell(form, function, *args), jax.jit(function)(*args)
    result = simulate(text, jax.tree.leaves(args), **TARGETS[FORMS.index(form)])
    assert_close(result.outputs, jax.tree.leaves(expected), 2e-5)
    assert scalar_share(result.counters) == 0


def test_a_sampler_that_rejects():
    def draw(seed):
        return jax.random.gamma(jax.random.key(seed), np.float32(2.5), (4,), "float32")

    args = [np.uint32(3)]
    with jax.enable_x64(False):
        text, expected = spell("pretty", draw, *args), draw(*args)
    assert_close(simulate(text, args, timing_needs_inputs=True).outputs, [expected])


@pytest.mark.parametrize("form", FORMS[:3])
@pytest.mark.parametrize("flags", range(16))
def test_triangular_solve(flags, form):
    names = ["left_side", "lower", "transpose_a", "unit_diagonal"]
    options = {name: bool(flags >> i & 1) for i, name in enumerate(names)}

    def solve(a, b):
        return lax.linalg.triangular_solve(a, b if options["left_side"] else b.mT, **options)

    args = [real(2, 9, 9) / 4 + np.eye(9, dtype=np.float32), real(2, 9, 4)]
    result = simulate(spell(form, solve, *args), args, **TARGETS[flags % len(TARGETS)])
    assert_close(result.outputs, [solve(*args)], 1e-4)
    assert scalar_share(result.counters) == 0


@pytest.mark.parametrize("form", FORMS[:3])
def test_cholesky(form):
    roots = real(3, 11, 20)
    matrices = roots @ roots.mT
    matrices[1] *= -1
    result = simulate(spell(form, jnp.linalg.cholesky, matrices), [matrices])
    assert_close(result.outputs, [jnp.linalg.cholesky(matrices)])
