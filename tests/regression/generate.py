"""Writes the suite's models. They are committed, so the baseline does not move with JAX."""

from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec


def t(*shape, dtype=jnp.bfloat16):
    return jax.ShapeDtypeStruct(shape, dtype)


POD = AbstractMesh((4,), ("chips",))


def on_pod(shape, *axes, dtype=jnp.bfloat16):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(POD, PartitionSpec(*axes)))


@jax.shard_map(mesh=POD, in_specs=PartitionSpec("chips"), out_specs=PartitionSpec("chips"))
def dispatch(x, here, sizes, there):
    return lax.ragged_all_to_all(x, jnp.zeros_like(x), here, sizes, there, sizes, axis_name="chips")


def conv(x, w, stride=1, groups=1, layout=("NHWC", "HWIO", "NHWC")):
    return lax.conv_general_dilated(x, w, (stride, stride), "SAME", None, None, layout, groups)


def layer_norm(x, scale, bias):
    centred = x.astype(jnp.float32) - x.mean(-1, jnp.float32, keepdims=True)
    normal = centred * lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
    return normal.astype(x.dtype) * scale + bias


def attention(q, k, v, causal=False):
    scores = jnp.einsum("hqd,hkd->hqk", q, k, preferred_element_type=jnp.float32) / 8
    if causal:
        scores = jnp.where(jnp.tri(q.shape[1], dtype=bool), scores, -1e9)
    return jax.nn.softmax(scores).astype(v.dtype) @ v


def attention_gradients(q, k, v, gradient):
    return jax.vjp(partial(attention, causal=True), q, k, v)[1](gradient)


def sink_attention(q, k, v, sinks, is_real):
    """Chunked and causal, with padding, and with a sink for each head."""
    rows, columns = jnp.arange(q.shape[1])[:, None], jnp.arange(q.shape[1])
    live = (columns <= rows) & (rows // 1024 == columns // 1024) & is_real
    scores = jnp.where(live, jnp.matmul(q, k.mT, preferred_element_type=jnp.float32), -1e9)
    both = jnp.concatenate([scores, jnp.broadcast_to(sinks, (*q.shape[:2], 1))], -1)
    return jax.nn.softmax(both)[..., :-1].astype(v.dtype) @ v


def stacked_attention_gradients(x, weights, gradient):
    def layer(y, w):
        return y + attention(y @ w, y, y, causal=True), None

    return jax.vjp(lambda *args: lax.scan(layer, *args)[0], x, weights)[1](gradient)


def decode(q, keys, values, lengths):
    return jax.nn.dot_product_attention(q, keys, values, key_value_seq_lengths=lengths)


def halves(packed):
    return jnp.stack([packed >> 4, packed & 15], -1).reshape(len(packed), -1)


def max_pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def transformer_layer(x, qkv, out, up, down, scale, bias):
    q, k, v = (layer_norm(x, scale, bias) @ qkv).reshape(-1, 3, 12, 64).transpose(1, 2, 0, 3)
    x += attention(q, k, v, causal=True).swapaxes(0, 1).reshape(x.shape) @ out
    return x + jax.nn.gelu(layer_norm(x, scale, bias) @ up) @ down


def stacked_layers(x, up, down):
    return lax.scan(lambda y, w: (y + jax.nn.gelu(y @ w[0]) @ w[1], None), x, (up, down))[0]


def bottleneck(x, reduce, spatial, expand):
    return jax.nn.relu(x + conv(jax.nn.relu(conv(jax.nn.relu(conv(x, reduce)), spatial)), expand))


def small_cnn(x, stem, body, head):
    features = jax.nn.relu(conv(max_pool(jax.nn.relu(conv(x, stem, 2))), body, 2))
    return jax.nn.log_softmax(features.mean((1, 2)) @ head)


def ragged_gradients(x, experts, dy, sizes):
    return jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, experts)[1](dy)


def quantized_experts(x, experts, scales, sizes):
    blocks = experts.astype(x.dtype).reshape(len(experts), -1, 128, scales.shape[2], 128)
    return lax.ragged_dot(x, (blocks * scales[:, :, None, :, None]).reshape(experts.shape), sizes)


wide, f32, i8 = t(8192, 4096), jnp.float32, jnp.int8
MODELS = {
    "pod-sequence-attention": (attention, *[on_pod((8, 2048, 64), None, "chips")] * 3),
    "pod-ragged-all-to-all": (dispatch, on_pod((4096, 2048), "chips"),
                              *[on_pod((64,), "chips", dtype=jnp.int32)] * 3),
    "pod-fused-ffn": (lambda x, both, down: jnp.multiply(*jnp.split(x @ both, 2, 1)) @ down,
                      on_pod((2048, 2048)), on_pod((2048, 16384), None, "chips"),
                      on_pod((8192, 2048), "chips")),
    "pod-sharded-scan": (lambda x, ws: lax.scan(lambda y, w: (jnp.tanh(y @ w), None), x, ws)[0],
                         on_pod((16384, 2048), "chips"), on_pod((4, 2048, 2048), None, "chips")),
    "gemm-small": (jnp.dot, t(128, 384), t(384, 384)),
    "gemm-unaligned": (jnp.dot, t(1531, 773), t(773, 2203)),
    "gemm-one-row": (jnp.dot, t(1, 4096), t(4096, 14336)),
    "gemm-f32": (jnp.dot, t(1024, 1024, dtype=f32), t(1024, 1024, dtype=f32)),
    "gemm-int8": (partial(jnp.dot, preferred_element_type=jnp.int32),
                  t(2048, 2048, dtype=i8), t(2048, 2048, dtype=i8)),
    "gemm-int8-weights": (lambda x, w, s: x @ (w.astype(x.dtype) * s),
                          t(8, 4096), t(4096, 4096, dtype=i8), t(4096)),
    "gemm-int4": (partial(jnp.dot, preferred_element_type=jnp.int32),
                  t(2048, 4096, dtype=jnp.int4), t(4096, 2048, dtype=jnp.int4)),
    "gemm-int4-groups": (lambda x, w, s: x @ (w.astype(x.dtype) * s).reshape(4096, -1),
                         t(8, 4096), t(64, 64, 4096, dtype=jnp.int4), t(64, 1, 4096)),
    "gemm-int4-pairs": (lambda x, p: x @ halves(p).astype(x.dtype).T,
                        t(8, 4096), t(4096, 2048, dtype=jnp.uint8)),
    "gemm-fp8-weights": (lambda x, w, s: x @ w.astype(x.dtype) * s,
                         t(8, 4096), t(4096, 4096, dtype=jnp.float8_e4m3fn), t(4096)),
    "gemm-transposed": (lambda a, b: a.T @ b.T, t(2048, 1024), t(1536, 2048)),
    "gemm-batched": (jnp.matmul, t(48, 256, 64), t(48, 64, 256)),
    "ragged-dot": (lax.ragged_dot, t(16384, 2048), t(24, 2048, 768), t(24, dtype=jnp.int32)),
    "ragged-decode": (lax.ragged_dot, t(8, 2048), t(128, 2048, 1536), t(128, dtype=jnp.int32)),
    "ragged-fp8-blocks": (quantized_experts, t(8, 2048), t(64, 2048, 1024, dtype=jnp.float8_e4m3fn),
                          t(64, 16, 8), t(64, dtype=jnp.int32)),
    "ragged-gradients": (ragged_gradients, t(8192, 1024), t(8, 1024, 2048), t(8192, 2048),
                         t(8, dtype=jnp.int32)),
    "conv-3x3": (conv, t(64, 14, 14, 256), t(3, 3, 256, 256)),
    "conv-stem": (partial(conv, stride=2), t(8, 224, 224, 3), t(7, 7, 3, 64)),
    "conv-depthwise": (partial(conv, groups=384), t(8, 28, 28, 384), t(3, 3, 1, 384)),
    "conv-nchw": (partial(conv, layout=("NCHW", "OIHW", "NCHW")),
                  t(8, 128, 28, 28), t(128, 128, 3, 3)),
    "conv-transposed": (partial(lax.conv_transpose, strides=(2, 2), padding="SAME"),
                        t(8, 32, 32, 256), t(3, 3, 256, 128)),
    "conv-three-filters": (partial(lax.conv_transpose, strides=(2, 2), padding="SAME"),
                           t(8, 64, 64, 64), t(3, 3, 64, 3)),
    "conv-gradients": (lambda x, w, g: jax.vjp(conv, x, w)[1](g),
                       t(8, 56, 56, 64), t(3, 3, 64, 64), t(8, 56, 56, 64)),
    "gemm-row-sums": (lambda x, w: jnp.tanh(x @ w).sum(1), t(2048, 4096), t(4096, 8192)),
    "upsampling": (lambda x: x.repeat(2, 2).repeat(2, 3), t(8, 320, 32, 32)),
    "max-pool-gradient": (lambda x, g: jax.vjp(max_pool, x)[1](g),
                          t(8, 112, 112, 64), t(8, 56, 56, 64)),
    "global-pool-gradient": (jax.grad(lambda x: lax.reduce_window(
        x, -jnp.inf, lax.max, (1, 28, 28, 1), (1,) * 4, "VALID").sum()), t(32, 28, 28, 256)),
    "stencil": (lambda x: x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2], wide),
    "few-classes": (jax.nn.softmax, t(1 << 19, 8)),
    "concatenated-products": (lambda x, a, b: jnp.tanh(jnp.hstack([x @ a, x @ b])),
                              t(4096, 512), t(512, 1024), t(512, 2048)),
    "max-pool": (max_pool, t(8, 112, 112, 64)),
    "add": (jnp.add, wide, wide),
    "chain": (lambda x, y: jnp.tanh(x * y + 1) * x, wide, wide),
    "softmax": (jax.nn.softmax, wide),
    "layer-norm": (layer_norm, wide, t(4096), t(4096)),
    "column-sum": (lambda x: x.sum(0), wide),
    "argmax": (lambda x: x.argmax(1), t(256, 4096, dtype=f32)),
    "cumsum": (lambda x: x.cumsum(1), t(256, 4096, dtype=f32)),
    "top-k": (lambda x: lax.top_k(x, 50), t(4, 128256, dtype=f32)),
    "argsort": (jnp.argsort, t(16384, dtype=jnp.int32)),
    "embedding-gradient": (lambda rows, ids: jax.ops.segment_sum(rows, ids, 8000),
                           t(4096, 1024), t(4096, dtype=jnp.int32)),
    "resize-columns": (lambda x, taps, weights: (x.at[:, taps].get(mode="clip") * weights).sum(2),
                       t(8192, 56), t(112, 2, dtype=jnp.int32), t(112, 2, dtype=f32)),
    "embedding-bag": (lambda table, ids: table[ids].sum(1),
                      t(100000, 128), t(1024, 20, dtype=jnp.int32)),
    "router-top-k": (lambda x: lax.top_k(x, 8), t(4096, 256, dtype=f32)),
    "transpose": (jnp.transpose, t(4096, 2048)),
    "embedding": (lambda table, ids: table[ids], t(32000, 1024), t(2048, dtype=jnp.int32)),
    "attention": (attention, *[t(16, 1024, 64)] * 3),
    "attention-causal": (partial(attention, causal=True), *[t(4, 8192, 128)] * 3),
    "attention-window": (partial(jax.nn.dot_product_attention, local_window_size=(1023, 0)),
                         *[t(1, 8192, 4, 128)] * 3),
    "attention-gradients": (attention_gradients, *[t(2, 4096, 128)] * 4),
    "attention-scan-gradients": (stacked_attention_gradients, t(2, 4096, 128), t(2, 128, 128),
                                 t(2, 4096, 128)),
    "attention-sinks": (sink_attention, *[t(4, 4096, 128)] * 3, t(4, 1, 1, dtype=f32),
                        t(4096, dtype=jnp.bool)),
    "attention-decode": (decode, t(4, 1, 32, 128), *[t(4, 4096, 8, 128)] * 2,
                         t(4, dtype=jnp.int32)),
    "gated-ffn": (lambda x, gate, up, down: (jax.nn.silu(x @ gate) * (x @ up)) @ down,
                  t(512, 2048), t(2048, 8192), t(2048, 8192), t(8192, 2048)),
    "transformer-layer": (transformer_layer, t(1024, 768), t(768, 2304), t(768, 768),
                          t(768, 3072), t(3072, 768), t(768), t(768)),
    "stacked-layers": (stacked_layers, t(512, 1024), t(6, 1024, 4096), t(6, 4096, 1024)),
    "bottleneck": (bottleneck, t(16, 28, 28, 512), t(1, 1, 512, 128), t(3, 3, 128, 128),
                   t(1, 1, 128, 512)),
    "small-cnn": (small_cnn, t(16, 96, 96, 3), t(5, 5, 3, 64), t(3, 3, 64, 256), t(256, 1000)),
}  # fmt: skip

if __name__ == "__main__":
    for name, (function, *arguments) in MODELS.items():
        text = jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",)).as_text()
        (Path(__file__).parent / "models" / f"{name}.mlir").write_text(text)
