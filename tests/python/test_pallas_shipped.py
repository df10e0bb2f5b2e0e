"""The kernels that ship with JAX, unedited, against their references."""

import functools

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax.experimental.pallas.ops.tpu import flash_attention as flash
from jax.experimental.pallas.ops.tpu import (
    megablox,
    paged_attention,
    ragged_paged_attention,
    splash_attention,
)
from jax.experimental.pallas.ops.tpu.matmul import matmul
from pallas_support import check, in_32_bits, normal  # noqa: F401
from support import assert_close

import tpusim


def heads(*shape, dtype=np.float32):
    return [normal(*shape, dtype=dtype, seed=seed) / dtype(3) for seed in range(3)]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (ml_dtypes.bfloat16, 1e-2)])
def test_matmul(dtype, tolerance):
    function = functools.partial(matmul, block_shape=(128, 256), block_k=128)
    inputs = normal(256, 384, dtype=dtype), normal(384, 512, dtype=dtype)
    check(function, *inputs, reference=jnp.matmul, tolerance=tolerance)


@pytest.mark.parametrize("target", ["tpu-v6e", "tpu-v4"])
@pytest.mark.parametrize(("causal", "length"), [(False, 128), (False, 256), (True, 384)])
def test_flash_attention(causal, length, target):
    options = {"causal": causal, "sm_scale": 0.5}
    check(
        functools.partial(flash.flash_attention, **options),
        *heads(2, 2, length, 64),
        reference=lambda q, k, v: flash.mha_reference_no_custom_vjp(q, k, v, **options),
        target=target,
    )


def test_flash_attention_skips_masked_blocks():
    inputs = heads(1, 1, 512, 128, dtype=ml_dtypes.bfloat16)
    reference = functools.partial(flash.mha_reference_no_custom_vjp, causal=True)
    function = functools.partial(flash.flash_attention, causal=True)
    counters = check(function, *inputs, reference=reference, tolerance=2e-2, precision="default")
    assert counters["mxu"]["useful_macs"] == 10 * 2 * 128**3


def test_flash_attention_backward_with_bias_and_segments():
    segments = np.repeat(np.int32([[0, 1]]), [100, 156], 1)

    def gradients(attend):
        def loss(q, k, v, bias):
            ids = flash.SegmentIds(jnp.asarray(segments), jnp.asarray(segments))
            return jnp.sum(attend(q, k, v, bias, ids, causal=True) ** 2)

        return jax.grad(loss, (0, 1, 2, 3))

    inputs = *heads(1, 2, 256, 128), normal(1, 2, 256, 256)
    reference = gradients(flash.mha_reference_no_custom_vjp)
    check(gradients(flash.flash_attention), *inputs, reference=reference, tolerance=1e-4)


def test_splash_attention():
    mask = splash_attention.MultiHeadMask([splash_attention.LocalMask((384, 384), (100, 0), 0)] * 2)
    attend = splash_attention.make_splash_mha_single_device(mask)
    reference = splash_attention.make_masked_mha_reference(mask)
    check(lambda *qkv: attend(*qkv), *heads(2, 384, 128), reference=reference)


def attend_to_pages(query, keys, values, pages, length):
    """For the last tokens of one sequence. Keys are [page, position, head, feature]."""
    k, v = (x[pages].reshape(-1, *x.shape[2:])[:length] for x in (keys, values))
    return jax.nn.dot_product_attention(
        query, k, v, scale=1, mask=jnp.tri(len(query), length, length - len(query), bool)[None]
    )


def test_paged_attention():
    def reference(q, keys, values, lengths, pages):
        stored = [x.transpose(1, 2, 0, 3) for x in (keys, values)]
        rows = [attend_to_pages(q[i, None], *stored, pages[i], n) for i, n in enumerate(lengths)]
        return jnp.concatenate(rows)

    _, keys, values = heads(2, 24, 16, 128)
    pages = np.random.default_rng(0).permutation(24).astype(np.int32).reshape(3, 8)
    check(
        functools.partial(paged_attention.paged_attention, pages_per_compute_block=2),
        normal(3, 16, 128) / 3, keys, values, np.int32([5, 128, 70]), pages,
        reference=reference, tolerance=1e-2,
    )  # fmt: skip


def test_ragged_paged_attention():
    dtype = ml_dtypes.bfloat16
    inputs = (
        normal(32, 4, 128, dtype=dtype) / dtype(3), normal(12, 16, 4, 128, dtype=dtype),
        np.int32([40, 20]), np.arange(12, dtype=np.int32)[::-1].reshape(2, 6),
        np.int32([0, 12, 32]), np.int32([2]),
    )  # fmt: skip
    blocks = {"num_kv_pages_per_block": 2, "num_queries_per_block": 16}
    function = jax.jit(functools.partial(ragged_paged_attention.ragged_paged_attention, **blocks))
    (actual,) = tpusim.compile(function, inputs).run(*inputs).outputs
    expected = ragged_paged_attention.ref_ragged_paged_attention(*map(jnp.asarray, inputs))
    assert_close([np.float32(actual)], [np.float32(expected)], 1e-2)


def test_grouped_matmul():
    inputs = normal(384, 256), normal(3, 256, 128), np.int32([100, 0, 284])
    function = jax.jit(lambda *operands: megablox.gmm(*operands))
    (actual,) = tpusim.compile(function, inputs, matmul_precision="highest").run(*inputs).outputs
    assert_close([actual], [jax.lax.ragged_dot(*inputs)], 1e-6)
