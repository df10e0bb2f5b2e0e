"""The work of the programs in validation/programs.csv, which JAXBench timed on a real v6e.

The shapes, the types and the order of the operations are JAXBench's.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax, nn

from bench.jax_layers import Layer, conv, group_norm, normalize, of_shapes

ROWS, WIDTH = 4096, 8192


def causal_attention(q: Array, k: Array, v: Array, bias: Array | None = None) -> Array:
    scores = q @ k.mT * q.shape[-1] ** -0.5
    scores = scores if bias is None else scores + bias
    return nn.softmax(jnp.where(jnp.tril(jnp.ones(scores.shape[-2:])), scores, -1e9)) @ v


def grouped_attention(q: Array, k: Array, v: Array) -> Array:
    k, v = (jnp.repeat(x, len(q) // len(x), axis=0) for x in (k, v))
    visible = jnp.tril(jnp.ones((q.shape[1],) * 2, bool))
    return nn.softmax(jnp.where(visible, q @ k.mT, -1e30)) @ v


def latent_attention(x: Array, *weights: Array) -> Array:
    q_down, q_up, kv_down, k_up, v_up, out = weights
    batch, length, _ = x.shape
    angles = jnp.arange(length)[:, None, None] * 1e4 ** (jnp.arange(32) / -32)
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)

    def by_head(y: Array) -> Array:
        return y.reshape(batch, length, 128, -1)

    def with_positions(content: Array, pairs: Array) -> Array:
        even, odd = pairs[..., 0::2], pairs[..., 1::2]
        turned = jnp.stack([even * cos - odd * sin, even * sin + odd * cos], -1)
        return jnp.concatenate([content, turned.reshape(pairs.shape)], -1).swapaxes(1, 2)

    q, latent = by_head(x @ q_down @ q_up), x @ kv_down
    shared = jnp.broadcast_to(latent[:, :, None, 512:], (batch, length, 128, 64))
    k, v = (by_head(latent[..., :512] @ up) for up in (k_up, v_up))
    q, k = with_positions(q[..., :128], q[..., 128:]), with_positions(k, shared)
    mixed = causal_attention(q, k, v.swapaxes(1, 2))
    return mixed.swapaxes(1, 2).reshape(batch, length, -1) @ out


def paged_attention() -> Layer:
    def decode(queries: Array, keys: Array, values: Array, *tables: Array) -> Array:
        lengths, pages, starts = tables

        def one(sequence: Array) -> Array:
            q = lax.dynamic_slice_in_dim(queries, starts[sequence], 1)
            k, v = (
                jnp.repeat(cache[pages[sequence]].reshape(4096, 8, 128), 8, axis=1)
                for cache in (keys, values)
            )
            scores = jnp.einsum("qhd,khd->hqk", q, k) * 128**-0.5
            weights = nn.softmax(jnp.where(jnp.arange(4096) < lengths[sequence], scores, -1e30))
            return jnp.einsum("hqk,khd->qhd", weights, v)[0]

        return jax.vmap(one)(jnp.arange(64))

    tables = [jax.ShapeDtypeStruct(shape, jnp.int32) for shape in ((64,), (64, 256), (65,))]
    return of_shapes(decode, (64, 64, 128), *[(16384, 16, 8, 128)] * 2, *tables)


def every_expert(x: Array, router: Array, gate: Array, up: Array, down: Array) -> Array:
    logits, chosen = lax.top_k(x @ router, 2)
    shares = (nn.one_hot(chosen, len(gate)) * nn.softmax(logits)[..., None]).sum(2)
    gated, lifted = (jnp.einsum("bsd,edf->bsef", x, weight) for weight in (gate, up))
    results = jnp.einsum("bsef,efd->bsed", nn.silu(gated) * lifted, down)
    return jnp.einsum("bsed,bse->bsd", results, shares)


def rms_norm(x: Array, scale: Array) -> Array:
    wide = x.astype(jnp.float32)
    return (wide * lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-5)).astype(x.dtype) * scale


def decaying_attention(q: Array, k: Array, v: Array, rates: Array) -> Array:
    elapsed = jnp.log(nn.sigmoid(rates) + 1e-8).cumsum(-1)
    visible = jnp.tril(jnp.ones((q.shape[2],) * 2, bool))
    decay = jnp.exp(jnp.where(visible, elapsed[..., None] - elapsed[..., None, :], -1e30))
    wide = (x.astype(jnp.float32) for x in (q, k))
    scores = jnp.einsum("bhqd,bhkd->bhqk", *wide) * decay
    total = scores.sum(-1, keepdims=True)
    total = jnp.maximum(abs(jnp.where(abs(total) < 1e-6, 1.0, total)), 1.0)
    return (scores / total).astype(v.dtype) @ v


def triangle_update(pairs: Array, mask: Array, scale: Array, *weights: Array) -> Array:
    masked = pairs * mask
    left, right = (masked @ weights[i] * nn.sigmoid(masked @ weights[i + 1]) for i in (0, 2))
    edges = jnp.einsum("ikc,jkc->ijc", left, right)
    edges = edges / jnp.sqrt((edges * edges).mean(-1, keepdims=True) + 1e-6) * scale
    return edges @ weights[4] * nn.sigmoid(pairs @ weights[5])


def dense(after: Callable[..., Array], *extra: tuple[int, ...], transposed: bool = False) -> Layer:
    """A large product with a bias, and then `after`, which also gets the `extra` operands."""

    def function(x: Array, weight: Array, bias: Array, *rest: Array) -> Array:
        return after(x @ (weight.T if transposed else weight) + bias, *rest)

    return of_shapes(function, (ROWS, WIDTH), (WIDTH, WIDTH), (WIDTH,), *extra)


def convolved(after: Callable[..., Array], images: tuple[int, ...], filters: int) -> Layer:
    """A 3x3 convolution of channels-first images, and then `after` with a scale and a shift."""

    def function(x: Array, weight: Array, bias: Array, scale: Array, shift: Array) -> Array:
        return after(conv(x, weight, padding="VALID") + bias, scale, shift)

    return of_shapes(function, images, (filters, images[1], 3, 3), *[(filters, 1, 1)] * 3)


def mish(x: Array) -> Array:
    return x * jnp.tanh(nn.softplus(x))


def row_logsumexp(x: Array) -> Array:
    return nn.logsumexp(x, axis=1, keepdims=True)


def summed_product(x: Array, weight: Array) -> Array:
    return (jnp.dot(x, weight.T, precision="highest") / 2).sum(1, keepdims=True) * 1.5


def pooled_sums(y: Array) -> Array:
    column = y.sum(1, keepdims=True).max(1, keepdims=True).mean(1, keepdims=True)
    return row_logsumexp(row_logsumexp(column))


def clamped_logsumexp(y: Array) -> Array:
    doubled = y * 2
    column = row_logsumexp(jnp.clip(doubled + doubled, -10, 10))
    return column * mish(column)


def instance_norm(y: Array, other: Array, scale: Array, shift: Array) -> Array:
    return (normalize(y[..., None, None], (2, 3))[..., 0, 0] * scale + shift + other) * other


def upsampled_volume(x: Array, weight: Array, bias: Array, scale: Array, shift: Array) -> Array:
    x = jnp.moveaxis(x, 1, -1)
    spread = jnp.zeros((len(x), *(2 * n - 1 for n in x.shape[1:4]), x.shape[4]), x.dtype)
    spread = spread.at[:, ::2, ::2, ::2].set(x)
    filters = jnp.flip(weight.transpose(2, 3, 4, 1, 0), (0, 1, 2))
    layouts = ("NDHWC", "DHWOI", "NDHWC")
    y = lax.conv_general_dilated(spread, filters, (1, 1, 1), [(2, 2)] * 3, None, None, layouts)
    return nn.gelu(normalize(jnp.moveaxis(y + bias, -1, 1), -1) * scale + shift)


def scaled_residual(x: Array, weight: Array, bias: Array) -> Array:
    y = x @ weight + bias
    return y * 0.5 + y


def two_layers(x: Array, first: Array, bias: Array, second: Array, last_bias: Array) -> Array:
    return nn.logsumexp(nn.sigmoid(x @ first.T + bias) @ second.T + last_bias, axis=1)


def least_of_groups(y: Array, scale: Array, shift: Array, bias: Array) -> Array:
    return (group_norm(y, 512) * scale + shift).min(1).reshape(1, 1, -1, 1) + bias


def stored_norm(y: Array, scale: Array, shift: Array, mean: Array, variance: Array) -> Array:
    return scale * ((y - mean) / jnp.sqrt(variance + 1e-5)) + shift


def hard_swish_residual(y: Array, scale: Array, shift: Array) -> Array:
    bounded = jnp.tanh(group_norm(y, 16) * scale + shift)
    return row_logsumexp(y + bounded * jnp.clip(bounded + 3, 0, 6) / 6)


def pooled_maximum(y: Array) -> Array:
    sums = lax.reduce_window(y[:, None], 0.0, lax.add, (1, 1, 16), (1, 1, 16), "VALID")
    return (nn.gelu(sums[:, 0] / 16) * 2).max(1)


_ROW: tuple[int, ...] = (WIDTH,)
_HEADS: Any = [(4, 64, 4096, 128)] * 3
# By the prefix of the program's name.
PROGRAMS: dict[str, Layer] = {
    "1p": of_shapes(causal_attention, *_HEADS),
    "3p": of_shapes(
        latent_attention, (4, 2048, 7168), (7168, 1536), (1536, 24576), (7168, 576),
        (512, 16384), (512, 16384), (16384, 7168),
    ),
    "4p": of_shapes(grouped_attention, (64, 4096, 128), (8, 4096, 128), (8, 4096, 128)),
    "5p": of_shapes(causal_attention, *_HEADS, (64, 4096, 4096)),
    "6p": paged_attention(),
    "8p": of_shapes(jnp.dot, (8192, 8192), (8192, 28672)),
    "10p": of_shapes(
        every_expert, (2, 4096, 4096), (4096, 8), *[(8, 4096, 14336)] * 2, (8, 14336, 4096)
    ),
    "12p": of_shapes(rms_norm, (8, 4096, WIDTH), _ROW),
    "14p": of_shapes(jnp.matmul, (8, 1024, 4096), (8, 4096, 14336)),
    "16p": of_shapes(
        decaying_attention, *[(4, 64, 4096, 64)] * 3, jax.ShapeDtypeStruct((4, 64, 4096), "f4")
    ),
    "17p": of_shapes(
        triangle_update, (1536, 1536, 128), (1536, 1536, 1), (128,), *[(128, 128)] * 6
    ),
    "18k": convolved(lambda y, _, shift: nn.relu(y) + shift, (128, 64, 128, 128), 128),
    "20k": dense(lambda y: nn.leaky_relu(y * 2, 0.1)),
    "21k": of_shapes(summed_product, (ROWS, WIDTH), (WIDTH, WIDTH)),
    "23k": dense(pooled_sums, transposed=True),
    "24k": dense(clamped_logsumexp, transposed=True),
    "26k": dense(instance_norm, (ROWS, WIDTH), _ROW, _ROW, transposed=True),
    "28k": of_shapes(upsampled_volume, (32, 32, 16, 32, 32), (32, 64, 4, 4, 4), *[(64,)] * 3),
    "30k": of_shapes(scaled_residual, (16384, 4096), (4096, 4096), (4096,)),
    "32k": of_shapes(two_layers, (16384, 2048), (4096, 2048), (4096,), (1024, 4096), (1024,)),
    "34k": convolved(
        lambda y, scale, shift: normalize(mish(y), (0, 2, 3)) * scale + shift,
        (64, 64, 128, 128), 128,
    ),
    "35k": dense(lambda y: nn.gelu(jnp.clip(y * 0.5, -2, 2))),
    "37k": dense(lambda y: nn.silu(y) * 2),
    "39k": convolved(lambda y, *_: nn.gelu(y).mean((2, 3)), (128, 8, 256, 256), 64),
    "40k": dense(least_of_groups, _ROW, _ROW, (1, WIDTH, 1, 1), transposed=True),
    "41k": dense(nn.relu),
    "43k": dense(lambda y, g, *norm: nn.softmax(g * stored_norm(y, *norm)), (1,), *[_ROW] * 4),
    "44k": dense(lambda y: nn.gelu(y / 10)),
    "46k": convolved(hard_swish_residual, (128, 8, 128, 128), 64),
    "47k": dense(lambda y, extra: jnp.clip(nn.gelu(jnp.tanh(nn.silu(y + extra))), -1, 1), _ROW),
    "48k": dense(lambda y, bias, *norm: nn.silu(stored_norm(y, *norm) + bias), (1,), *[_ROW] * 4),
    "49k": dense(pooled_maximum),
}  # fmt: skip
