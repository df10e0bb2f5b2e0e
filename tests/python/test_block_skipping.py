"""Attention leaves out what its mask hides, and its backward pass keeps no scores."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import transformers
from support import assert_close, simulate, stablehlo
from torch_support import F, Function

import torch_tpu
import tpusim

# Spans are whole units of 8 keys on this chip.
SMALL = {"set": {"mxu.size": 8, "vector.lanes": 8, "vmem.kernel_budget_mib": 1 / 16}}
LENGTH, DEPTH = 123, 8
PRODUCT_MACS = 2 * LENGTH * LENGTH * DEPTH
ROWS, COLUMNS = np.ogrid[:LENGTH, :LENGTH]
LOWEST = np.finfo(np.float32).min
BLOCKS = "--blocks=1x16x32x8x8"


def normal(*shape):
    return np.random.default_rng(math.prod(shape)).normal(size=shape).astype(np.float32)


Q, K, V, GRADIENT = normal(4, 2, LENGTH, DEPTH)


def attention(apply_mask):
    return lambda q, k, v, *more: jax.nn.softmax(apply_mask(q @ k.mT, *more)) @ v


def causal(fill, shift=0):
    return attention(lambda s: jnp.where(jnp.tri(LENGTH, k=shift, dtype=bool), s, fill))


def check(function, args, flags=(), **options):
    text = stablehlo(function, *args)
    result = simulate(text, args, flags=["--no-vmem-residency", *flags], **SMALL | options)
    assert_close(result.outputs, jax.tree.leaves(jax.jit(function)(*args)), 3e-5)
    return result.counters


def products(counters):
    """The work on the MXUs, in unmasked products."""
    return counters["mxu"]["useful_macs"] / PRODUCT_MACS


@pytest.mark.parametrize(
    "function",
    [
        causal(-jnp.inf),
        causal(-1e9),
        attention(lambda s: s + (1 - jnp.tril(jnp.ones(s.shape[-2:], s.dtype))) * LOWEST),
        attention(lambda s: jnp.where(ROWS >= COLUMNS, s, -1e9)),
    ],
    ids=["-inf", "-1e9", "added", "constant"],
)
def test_causal_attention_does_about_half_the_work(function):
    assert products(check(function, [Q, K, V], [BLOCKS])) < 2 * 0.6


@pytest.mark.parametrize("flag", ["--no-block-skipping", "--schedule=xla"])
def test_nothing_is_skipped_when_it_is_off(flag):
    assert products(check(causal(-jnp.inf), [Q, K, V], [flag])) == 2


def test_a_window_costs_about_its_band():
    def windowed(*qkv):
        qkv = (x[:, :, None] for x in qkv)
        return jax.nn.dot_product_attention(*qkv, is_causal=True, local_window_size=(15, 0))

    assert products(check(windowed, [Q, K, V])) < 2 * 40 / LENGTH


def test_a_row_that_a_finite_value_masks_wholly_averages_all_keys():
    assert products(check(causal(-1e9, shift=-3), [Q, K, V], [BLOCKS])) < 2 * 0.8


@pytest.mark.parametrize("fill", [LOWEST, -jnp.inf])
def test_a_causal_mask_is_skipped_beside_padding_that_masks_whole_rows(fill):
    padded = attention(lambda s, real: jnp.where(jnp.tri(LENGTH, dtype=bool) & real, s, fill))
    assert products(check(padded, [Q, K, V, np.arange(LENGTH) >= 20], [BLOCKS])) < 2 * 0.6


def test_a_mild_penalty_is_no_mask():
    assert products(check(causal(-1e4), [Q * 1e2, K * 1e2, V])) == 2


def test_scores_as_low_as_the_mask_value_are_a_fault_and_not_a_wrong_result():
    args = [abs(Q) * 1e5, abs(K) * -1e5, V]
    with pytest.raises(tpusim.Error, match=r"as large as its mask value.*--no-block-skipping"):
        check(causal(-1e9), args)


def decode(q, keys, values, position):
    scores = q @ jnp.repeat(keys, 3, 1).mT
    live = jnp.arange(keys.shape[2]) <= position[:, None, None, None]
    return jax.nn.softmax(jnp.where(live, scores, -1e30)) @ jnp.repeat(values, 3, 1)


def test_decoding_reads_the_filled_part_of_the_cache_once():
    q, (keys, values) = normal(2, 6, 1, 128), normal(2, 2, 2, 1100, 128)
    program = tpusim.compile(
        jax.jit(decode), (q, keys, values, np.int32([0])), matmul_precision="highest"
    )
    # With a negative position every key is masked, and so all count alike.
    for position, read in [(0, 256), (600, 768), (1099, 1100), (2**31 - 1, 1100), (-1, 1100)]:
        args = q, keys, values, np.int32([position])
        result = program.run(*args)
        assert_close(result.outputs, [decode(*args)], 3e-5)
        assert result.counters["hbm"]["read_bytes"] == q.nbytes + 2 * 4 + 8 * read * 128 * 4
        assert program.time(position=args[3]) == result.counters | {"mode": "timing"}

    blind = program.time()
    assert blind["hbm"]["read_bytes"] > keys.nbytes + values.nbytes
    assert ["attention reads every key" in text for text in blind["assumptions"]] == [True]


def test_each_sequence_has_its_own_length():
    q, (keys, values) = normal(4, 6, 1, 128), normal(2, 4, 2, 2048, 128)
    args = [q, keys, values, np.int32([10, 2047, 50, 300])]
    counters = check(decode, args, timing_needs_inputs=True, set={})
    assert counters["hbm"]["read_bytes"] < 0.65 * (keys.nbytes + values.nbytes)


def gradients(function):
    def step(q, k, v, gradient):
        mixed, backward = jax.vjp(function, q, k, v)
        return mixed, backward(gradient)

    return step


def test_the_backward_pass_is_blockwise_and_skips():
    args, scores_bytes = [Q, K, V, GRADIENT], 2 * LENGTH * LENGTH * 4
    counters = check(gradients(causal(-1e9)), args)
    assert counters["hbm"]["write_bytes"] < 0.6 * scores_bytes
    # The four kernels have two, two, three and four products.
    assert products(check(gradients(causal(-1e9)), args, ["--no-block-skipping"])) == 11
    assert products(counters) < 11 * 0.8
    plain = check(gradients(causal(-1e9)), args, ["--no-blockwise-attention"])
    assert (products(plain), plain["hbm"]["write_bytes"] > 2 * scores_bytes) == (6, True)


def test_a_maximum_that_is_returned_is_exact():
    def with_maximum(q, k, v):
        scores = jnp.where(jnp.tri(LENGTH, k=-2, dtype=bool), q @ k.mT, -jnp.inf)
        peak = scores.max(-1, keepdims=True)
        return jnp.exp(scores - jnp.maximum(peak, LOWEST)) @ v, peak

    assert products(check(with_maximum, [Q, K, V], [BLOCKS])) < 2 * 0.7


def test_causal_attention_takes_at_most_six_tenths_of_the_time():
    def time(is_causal):
        qkv = tuple(torch.empty(3, 1, 4, 8192, 128, dtype=torch.bfloat16, device="meta"))
        model = Function(lambda *x: F.scaled_dot_product_attention(*x, is_causal=is_causal))
        return tpusim.compile(model, tuple(x.clone() for x in qkv)).time()["cycles"]

    assert time(is_causal=True) <= 0.6 * time(is_causal=False)


@pytest.mark.filterwarnings("ignore")
def test_hugging_face_skips_in_prefill_and_in_a_static_cache():
    config = transformers.LlamaConfig(
        hidden_size=32, intermediate_size=8, num_hidden_layers=1, num_attention_heads=4,
        num_key_value_heads=2, vocab_size=10, attn_implementation="eager",
    )  # fmt: skip
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    tokens = torch.randint(10, (1, LENGTH))
    expected = model(tokens).logits.detach()

    result = tpusim.compile(model, (tokens,), matmul_precision="highest", **SMALL).run(tokens)
    assert_close([result.outputs[0].numpy()], [expected], 3e-5)
    (kernel,) = (k for k in result.counters["kernels"] if k["name"] == "model.layers.0.self_attn")
    assert products(kernel) < 4 * 0.65

    model.generation_config.cache_implementation = "static"
    step = transformers.TorchExportableModuleWithStaticCache(model, 1, 8192, device="cpu")
    named = {"input_ids": tokens[:, :1], "cache_position": torch.tensor([0])}
    result = tpusim.compile(step, kwargs=named, matmul_precision="highest").run(**named)
    assert_close([result.outputs[0].numpy()], [expected[:, :1]], 3e-5)
    assert result.counters["hbm"]["read_bytes"] < step.key_cache_0.nbytes / 4


@pytest.mark.parametrize("compiled", [False, True])
def test_training_on_the_device_keeps_no_scores(device, compiled):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    def step(function, where):
        q, k, v = (
            torch.tensor(x[None], device=where, requires_grad=True) for x in (Q, K[:1], V[:1])
        )
        mixed = function(q, k, v)
        mixed.backward(torch.tensor(GRADIENT[None], device=where))
        return [x.detach().cpu().numpy() for x in (mixed, q.grad, k.grad, v.grad)]

    with (
        torch_tpu.configure(set=SMALL["set"] | {"vmem.mib": 1 / 8}, schedule="best"),
        torch_tpu.profile() as profile,
    ):
        results = step(torch.compile(attend, backend="tpu") if compiled else attend, device)
    assert_close(results, step(attend, "cpu"), 3e-5)
    assert profile.counters["hbm"]["write_bytes"] < 0.6 * 2 * LENGTH * LENGTH * 4
    # The three kernels have two, three and four products.
    assert products(profile.counters) < 9 * 0.8
