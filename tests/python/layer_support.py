"""Whole layers in JAX, for the tests of where their tensors are kept."""

import jax
import jax.numpy as jnp


def bf16(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16)


def normalized(x):
    wide = x.astype(jnp.float32)
    return (wide * jax.lax.rsqrt(jnp.mean(wide**2, -1, keepdims=True) + 1e-5)).astype(x.dtype)


def feed_forward(x, weights):
    up, bias, down = weights
    return x + jnp.tanh(x @ up + bias) @ down


def feed_forward_shapes(width):
    return [(width, 4 * width), (4 * width,), (4 * width, width)]


def transformer(x, weights):
    *projections, out = weights[:4]
    heads = [(normalized(x) @ w).reshape(*x.shape[:2], -1, 64) for w in projections]
    x += jax.nn.dot_product_attention(*heads).reshape(x.shape) @ out
    return feed_forward(x, weights[4:])


def transformer_shapes(width):
    return [(width, width)] * 4 + feed_forward_shapes(width)


def in_turn(layer):
    """The model that applies `layer` once for each entry of a list of weights."""

    def model(x, layers):
        for weights in layers:
            x = layer(x, weights)
        return x

    return model
