"""Other ways to write attention's softmax and its masks, and attention inside loops."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_close, simulate, stablehlo, succeed

import tpusim

# Spans are whole units of 8 keys on this chip.
SMALL = {"set": {"mxu.size": 8, "vector.lanes": 8, "vmem.kernel_budget_mib": 1 / 16}}
LENGTH, DEPTH = 123, 8
SCORES_BYTES = 2 * LENGTH * LENGTH * 4
ZERO, LOWEST = np.float32(0), np.finfo(np.float32).min
Q, K, V, GRADIENT = np.random.default_rng(0).normal(size=(4, 2, LENGTH, DEPTH)).astype("f")
SINKS = np.float32([0.5, 200])[:, None, None]
# The first sequence is padded at its start, so its first rows are masked wholly.
IS_REAL = np.stack([np.arange(LENGTH) >= 20, np.arange(LENGTH) < 100])[:, None]


def check(function, *args, flags=(), **options):
    """Returns the MXUs' work in unmasked products, and the writes in tensors of scores."""
    flags = ["--no-vmem-residency", *flags]
    result = simulate(stablehlo(function, *args), args, flags=flags, **SMALL | options)
    assert_close(result.outputs, jax.tree.leaves(jax.jit(function)(*args)), 5e-5)
    return (
        result.counters["mxu"]["useful_macs"] / (2 * LENGTH * LENGTH * DEPTH),
        result.counters["hbm"]["write_bytes"] / SCORES_BYTES,
    )


def indices():
    return jnp.arange(LENGTH)[:, None], jnp.arange(LENGTH)


def causal():
    return jnp.tri(LENGTH, dtype=bool)


def attention(weigh):
    return lambda q, k, v, *more: weigh(q @ k.mT, *more) @ v


def with_sinks(scores, sinks):
    both = jnp.concatenate([scores, jnp.broadcast_to(sinks, (2, LENGTH, 1))], -1)
    return jax.nn.softmax(both - both.max(-1, keepdims=True))[..., :-1]


def by_reciprocal(scores):
    powers = jnp.exp(scores - scores.max(-1, keepdims=True))
    return powers * (1 / powers.sum(-1, keepdims=True))


SOFTMAXES = {
    "sinks": lambda s: with_sinks(s, SINKS),
    "logsumexp": lambda s: jnp.exp(s - jax.nn.logsumexp(s, -1, keepdims=True)),
    "log_softmax": lambda s: jnp.exp(jax.nn.log_softmax(s)),
    "reciprocal": by_reciprocal,
}


@pytest.mark.parametrize("name", SOFTMAXES)
@pytest.mark.parametrize("fill", [-np.inf, -1e9])
def test_a_softmax_of_another_form_is_blockwise_and_skips(name, fill):
    """The first rows are masked wholly."""
    mask = np.tri(LENGTH, k=-2, dtype=bool)
    function = attention(lambda s: SOFTMAXES[name](jnp.where(mask, s, fill)))
    products, written = check(function, Q, K, V, flags=["--blocks=1x16x32x8x8"])
    assert (products < 2 * 0.8, written < 0.2) == (True, True)


def test_sinks_are_concatenated_when_it_is_off():
    function = attention(with_sinks)
    assert check(function, Q, K, V, SINKS, flags=["--no-blockwise-attention"])[1] > 1


def test_the_gradient_of_sinks_keeps_no_scores():
    def weigh(scores, sinks):
        both = [jnp.broadcast_to(sinks, (2, LENGTH, 1)), jnp.where(causal(), scores, -1e9)]
        return jax.nn.softmax(jnp.concatenate(both, -1))[..., 1:]

    def step(gradient, *args):
        return jax.vjp(attention(weigh), *args)[1](gradient)

    assert check(step, GRADIENT, Q, K, V, SINKS / 100)[1] < 0.7


def test_an_infinite_score_gives_an_infinite_logarithm():
    def both(q, k, v, bias):
        scores = q @ k.mT + bias
        logarithm = jax.nn.logsumexp(scores, -1, keepdims=True)
        return jnp.exp(scores - logarithm) @ v, logarithm

    bias = np.zeros((LENGTH, LENGTH), np.float32)
    bias[3, 50], bias[4] = np.inf, -np.inf
    check(both, Q, K, V, bias)


def test_softmax_where_gives_zeros_in_a_row_without_keys():
    function = attention(lambda s, real: jax.nn.softmax(s, where=causal() & real))
    products, written = check(function, Q, K, V, IS_REAL)
    assert (products < 2 * 0.8, written < 0.2) == (True, True)


PADDED = {
    "selected": lambda s, live: jax.nn.softmax(jnp.where(live, s, -1e9)),
    "added": lambda s, live: jax.nn.softmax(s + jnp.where(live, ZERO, LOWEST)),
    "multiplied": lambda s, live: jax.nn.softmax(s + (1 - live.astype(s.dtype)) * LOWEST),
    "sinks": lambda s, live: with_sinks(jnp.where(~live, LOWEST, s), SINKS),
}


@pytest.mark.parametrize("name", PADDED)
def test_a_finite_mask_with_padding_skips_its_causal_part(name):
    function = attention(lambda s, real: PADDED[name](s, causal() & real))
    assert check(function, Q, K, V, IS_REAL)[0] < 2 * 0.8


def test_padding_and_a_mask_value_that_scores_change_skip_nothing():
    def weigh(scores, real):
        return jax.nn.softmax(scores * 20 + jnp.where(causal() & real, ZERO, -(2.0**25)))

    text = stablehlo(attention(weigh), Q, K, V, IS_REAL)
    counters = tpusim.compile(text, **SMALL).time()
    assert counters["mxu"]["useful_macs"] == 2 * 2 * LENGTH * LENGTH * DEPTH


@pytest.mark.parametrize(("slope", "skips"), [(1, True), (1000, False)])
def test_a_bias_of_positions_may_outweigh_an_added_mask(slope, skips):
    def weigh(scores):
        q, k = indices()
        bias = (k - q).astype("f") * slope
        return jax.nn.softmax(scores + jnp.where(causal(), ZERO, -65504) + bias)

    assert (check(attention(weigh), Q, K, V)[0] < 2 * 0.8) == skips


def test_a_bias_whose_slope_is_an_input_may_outweigh_an_added_mask():
    def weigh(scores, slope):
        q, k = indices()
        return jax.nn.softmax(
            scores + jnp.where(causal(), ZERO, -1e9) + (k - q).astype("f") * slope
        )

    check(attention(weigh), Q, K, V, np.float32(2e7))


def test_a_mask_value_that_is_an_input_adds_to_a_second_mask():
    """As in GPT-Neo. The hidden keys of a padded row reach -inf, so only the others count."""

    def weigh(scores, real, value):
        return PADDED["added"](jnp.where(causal(), scores, value), causal() & real)

    check(attention(weigh), Q, K, V, IS_REAL, LOWEST)


@pytest.mark.parametrize("scale", [jnp.multiply, jnp.divide])
def test_a_scale_that_is_an_input_does_not_stop_skipping(scale):
    function = attention(lambda s, by: jax.nn.softmax(jnp.where(causal(), scale(s, by), -1e9)))
    assert check(function, Q, K, V, np.float32(0.7))[0] < 2 * 0.8


def test_padding_and_scores_as_low_as_the_mask_value_are_a_fault():
    function = attention(lambda s, real: PADDED["selected"](s, causal() & real))
    with pytest.raises(tpusim.Error, match="as large as its mask value"):
        check(function, abs(Q) * 1e5, abs(K) * -1e5, V, IS_REAL)


def test_rows_that_padding_masks_wholly_have_their_gradients():
    function = attention(lambda s: PADDED["added"](s, causal() & IS_REAL))
    check(lambda g, *qkv: jax.vjp(function, *qkv)[1](g), GRADIENT, Q, K, V)


@pytest.mark.parametrize(
    ("mask", "share"),
    [
        (lambda q, k: (k <= q) & (q // 32 == k // 32), 0.4),
        (lambda q, k: q // 12 >= k // 12, 0.8),
        (lambda q, k: (k >= q - q % 24) & (k <= q), 0.4),
        (lambda q, k: (k <= q) & ((q - k) % 3 == 0), 0.8),
        (lambda q, k: jnp.cumsum(jnp.ones(LENGTH, "f")) - 1 <= q, 0.8),
    ],
    ids=["chunked", "block-causal", "remainder", "dilated", "counted-in-floats"],
)
def test_masks_with_quotients_and_floats(mask, share):
    function = attention(lambda s: jax.nn.softmax(jnp.where(mask(*indices()), s, -1e9)))
    assert check(function, Q, K, V)[0] < 2 * share


def test_the_gap_between_the_first_keys_and_a_window_is_skipped():
    def time(mask):
        def weigh(scores):
            q, k = jnp.arange(8192)[:, None], jnp.arange(8192)
            return jax.nn.softmax(jnp.where(mask(q, k), scores, -1e9))

        x = jax.ShapeDtypeStruct((1, 8192, 128), jnp.bfloat16)
        counters = tpusim.compile(jax.jit(attention(weigh)), (x, x, x)).time()
        return counters["mxu"]["useful_macs"] / (2 * 8192 * 8192 * 128)

    assert time(lambda q, k: (k <= q) & ((k < 4) | (q - k < 512))) < 0.35


def layers(x, weights, window=None):
    mask = causal()

    def layer(x, each):
        weight, width = each
        q, k = indices()
        # A width that is data may mask a whole row, which only -inf lets every kernel ignore.
        live, fill = (mask, -1e9) if width is None else (mask & (q - k < width), -jnp.inf)
        return x + jax.nn.softmax(jnp.where(live, x @ weight @ x.mT, fill)) @ x, None

    return lax.scan(layer, x, (weights, window))[0]


WEIGHTS = Q[:, :DEPTH] / 8


def test_a_mask_from_before_a_loop_is_skipped_in_it():
    assert check(layers, K, WEIGHTS)[0] < 4 * 0.8
    assert check(layers, K, WEIGHTS, flags=["--no-block-skipping"])[0] > 4


@pytest.mark.parametrize("window", [None, np.int32([200, 30])], ids=["causal", "by-layer"])
def test_the_gradient_of_a_scan_stacks_no_scores(window):
    step = jax.grad(lambda *args: (layers(*args, window) ** 2).sum(), (0, 1))
    products, written = check(step, K, WEIGHTS, timing_needs_inputs=True)
    # Each layer has eleven products of the scores' size.
    assert (products < 2 * 11 * 0.85, written < 3) == (True, True)
    if window is None:
        assert check(step, K, WEIGHTS, flags=["--no-blockwise-attention"])[1] > 6


@pytest.mark.parametrize("dtype", [jnp.int8, jnp.int4])
def test_decoding_in_a_loop_reads_the_filled_part_of_a_quantized_cache(dtype):
    def decode(q, keys, scales, position):
        mask = jnp.arange(2048) <= position

        def layer(i, q):
            cache = keys[i].astype(q.dtype) * scales[i]
            return jax.nn.softmax(jnp.where(mask, q @ cache.T, -1e30)) @ cache

        return lax.fori_loop(0, 2, layer, q)

    numbers = np.random.default_rng(0)
    keys = jnp.asarray(numbers.integers(-8, 8, (2, 2048, 128)), dtype)
    scales = numbers.uniform(0.01, 0.05, (2, 2048, 1)).astype("f")
    args = [numbers.normal(size=(8, 128)).astype("f"), keys, scales, np.int32(100)]
    result = simulate(stablehlo(decode, *args), args, timing_needs_inputs=True)
    assert_close(result.outputs, [jax.jit(decode)(*args)], 5e-5)
    assert result.counters["mxu"]["useful_macs"] == 2 * 2 * 8 * 256 * 128


@pytest.mark.parametrize(
    ("weigh", "cause"),
    [
        (lambda s, real: jax.nn.softmax(s), "it has no mask"),
        (lambda s, real: jax.nn.softmax(jnp.where(real, s, -1e9)), "its mask is data"),
        (lambda s, real: jax.nn.softmax(jnp.where(causal(), s, -1e4)), "only a penalty"),
        (
            lambda s, real: jax.nn.softmax(s + jnp.where(causal() & real, ZERO, -1e9)),
            "data may mask a whole row",
        ),
        (lambda s, real: (p := jax.nn.softmax(s)) + jnp.sort(p), "stores all its scores"),
    ],
)
def test_explain_names_the_cause(workspace, weigh, cause):
    (workspace / "model.mlir").write_text(stablehlo(attention(weigh), Q, K, V, IS_REAL))
    settings = [f"--set={key}={value}" for key, value in SMALL["set"].items()]
    assert re.search(f"skipping: .*{cause}", succeed("tpuc", "model.mlir", "--explain", *settings))
