"""Attention in one kernel, however it is written and however long its rows are."""

import math

import jax
import jax.numpy as jnp
import pytest
import torch
from support import TARGETS, assert_close, simulate, stablehlo
from torch_support import F, Function

import tpusim

# So small that a row of scores has to be cut.
SMALL = {"set": {"mxu.size": 16, "vector.lanes": 16, "vmem.kernel_budget_mib": 1 / 16}}


def repeated(x):
    batch, heads, length, width = x.shape
    return x[:, :, None].expand(batch, heads, 2, length, width).reshape(batch, -1, length, width)


def eager(q, k, v, mask):
    scores = q @ repeated(k).transpose(-1, -2) * 0.25
    return scores.masked_fill(~mask, -math.inf).softmax(-1) @ repeated(v)


FORMS = {
    "causal": lambda q, k, v, _: F.scaled_dot_product_attention(
        q, k, v, is_causal=True, enable_gqa=True
    ),
    "masked": lambda q, k, v, mask: F.scaled_dot_product_attention(
        q, repeated(k), repeated(v), mask
    ),
    "eager": eager,
}


def inputs():
    """The scores rise along a row, and some rows begin with many masked keys."""
    torch.manual_seed(0)
    q, (k, v) = torch.randn(1, 4, 70, 16), torch.randn(2, 1, 2, 1013, 16)
    k *= torch.linspace(1, 8, 1013)[:, None]
    return [q, k, v, torch.arange(1013) >= torch.arange(70)[:, None] * 14]


def check(model, args, **options):
    result = simulate(torch.export.export(model, tuple(args)), args, **options)
    assert_close([out.numpy() for out in result.outputs], [model(*args)], 2e-5)
    return result.counters


@pytest.mark.parametrize("form", FORMS)
def test_scores_of_long_rows_never_reach_hbm(form):
    args = inputs()
    counters = check(Function(FORMS[form]), args, flags=["--no-vmem-residency"], **SMALL)
    assert counters["hbm"]["write_bytes"] < 4 * 70 * 1013 / 2
    # A causal mask hides all but the first 70 keys.
    keys = counters["mxu"]["useful_macs"] / (2 * 4 * 70 * 16)
    assert 35 < keys <= 80 if form == "causal" else keys == 1013


@pytest.mark.parametrize("flag", ["--no-blockwise-attention", "--no-fusion"])
def test_scores_are_written_when_it_is_off(flag):
    counters = check(Function(eager), inputs(), flags=["--no-vmem-residency", flag], **SMALL)
    assert counters["hbm"]["write_bytes"] > 4 * 70 * 1013 * 4


@pytest.mark.parametrize("options", TARGETS)
def test_values_on_any_chip(options):
    q, k, v, mask = inputs()
    check(Function(eager), [q[:, :, :9], k[:, :, :301], v[:, :, :301], mask[:9, :301]], **options)


def test_a_wholly_masked_row_is_as_in_pytorch():
    args = inputs()
    args[3][5] = False
    for form in ("masked", "eager"):
        check(Function(FORMS[form]), args, **SMALL)


@pytest.mark.parametrize(("key_heads", "value_heads"), [(2, 6), (2, 1), (1, 2), (2, 3)])
def test_keys_and_values_may_have_different_numbers_of_heads(key_heads, value_heads):
    torch.manual_seed(0)
    args = [torch.randn(2, heads, 5, 8) for heads in (6, key_heads, value_heads)]
    check(Function(lambda *qkv: F.scaled_dot_product_attention(*qkv, enable_gqa=True)), args)


def test_weights_that_are_returned_are_final():
    def both(q, k, v, _):
        weights = (q[:, :2] @ k.transpose(-1, -2)).softmax(-1)
        return torch.cat([weights @ v, weights], -1)

    check(Function(both), inputs(), **SMALL)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_jax(dtype):
    q, k, v = (jnp.asarray(x.numpy(), dtype).transpose(0, 2, 1, 3) for x in inputs()[:3])
    text = stablehlo(jax.nn.dot_product_attention, q, k, v)
    result = simulate(text, [q, k, v], flags=["--no-vmem-residency"], **SMALL)
    tolerance = 2e-5 if dtype == jnp.float32 else 2e-2
    assert_close(result.outputs, [jax.nn.dot_product_attention(q, k, v)], tolerance)
    assert result.counters["hbm"]["write_bytes"] < 4 * 70 * 1013 / 2


def test_a_long_context_needs_no_memory_for_scores():
    q = torch.empty(1, 1, 20001, 128, dtype=torch.bfloat16, device="meta")
    model = Function(lambda q, k, v: F.scaled_dot_product_attention(q, k, v))
    counters = tpusim.compile(model, (q, q.clone(), q.clone()), target="tpu-v5e").time()
    assert counters["hbm"]["peak_bytes"] < 4.01 * q.nbytes
