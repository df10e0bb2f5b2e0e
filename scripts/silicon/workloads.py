"""The program behind each kind of measured row, written in JAX as its source describes it."""

import functools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

os.environ.setdefault("JAX_PLATFORMS", "cpu")

import jax
import jax.numpy as jnp
from jax import Array

Workload = tuple[Callable[..., object], Sequence[tuple[int, ...]]]
Size = int | str


def gemm(m: int, k: int, n: int) -> Workload:
    return jnp.dot, [(m, k), (k, n)]


def add(rows: int, cols: int) -> Workload:
    return jnp.add, [(rows, cols)] * 2


def exp(rows: int, cols: int) -> Workload:
    return jnp.exp, [(rows, cols)]


def copy(elements: int) -> Workload:
    """A plain copy would be optimized away, so the source adds 1."""
    return (lambda x: x + 1), [(elements,)]


def softmax(rows: int, cols: int) -> Workload:
    return jax.nn.softmax, [(rows, cols)]


def layernorm(rows: int, cols: int) -> Workload:
    def function(x: Array, scale: Array, shift: Array) -> Array:
        centred = x - x.mean(-1, keepdims=True)
        variance = (centred * centred).mean(-1, keepdims=True)
        return centred * jax.lax.rsqrt(variance + 1e-5) * scale + shift

    return function, [(rows, cols), (cols,), (cols,)]


def conv(
    batch: int, h: int, w: int, cin: int, cout: int, ksize: int, stride: int, pad: int
) -> Workload:
    function = functools.partial(
        jax.lax.conv_general_dilated,
        window_strides=(stride, stride),
        padding=[(pad, pad)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    return function, [(batch, h, w, cin), (ksize, ksize, cin, cout)]


def ffn_gated(tokens: int, hidden: int, inter: int) -> Workload:
    def function(x: Array, up: Array, down: Array) -> Array:
        gate, value = jnp.split(x @ up, 2, axis=-1)
        return jnp.dot(jax.nn.silu(gate) * value, down)

    return function, [(tokens, hidden), (hidden, 2 * inter), (inter, hidden)]


def ffn_erf(tokens: int, hidden: int, inter: int) -> Workload:
    def function(x: Array, up: Array, up_bias: Array, down: Array, down_bias: Array) -> Array:
        y = x @ up + up_bias
        return (0.5 * y * (1 + jax.lax.erf(y * math.sqrt(0.5)))) @ down + down_bias

    return function, [(tokens, hidden), (hidden, inter), (inter,), (inter, hidden), (hidden,)]


def attention(heads: int, seq: int, d: int) -> Workload:
    def function(q: Array, k: Array, v: Array) -> Array:
        """The scores are f32, as in the attention functions of JAX and PyTorch."""
        scores = jnp.matmul(q, k.mT, preferred_element_type=jnp.float32) / math.sqrt(d)
        return jax.nn.softmax(scores).astype(v.dtype) @ v

    return function, [(heads, seq, d)] * 3


class Decoder(NamedTuple):
    hidden: int
    inter: int
    heads: int
    width: int


# From each model's published configuration.
DECODERS = {"llama2_7b": Decoder(4096, 11008, 32, 128), "gemma_7b": Decoder(3072, 24576, 16, 256)}


def _decoder_layer(model: str, tokens: int, cached: int) -> Workload:
    hidden, inter, heads, width = DECODERS[model]

    def normalize(x: Array, scale: Array) -> Array:
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * scale

    def rotate(x: Array, cos: Array, sin: Array) -> Array:
        first, second = jnp.split(x, 2, axis=-1)
        return x * cos + jnp.concatenate([-second, first], axis=-1) * sin

    def function(x: Array, cos: Array, sin: Array, *rest: Array) -> tuple[Array, ...]:
        before, after, wq, wk, wv, wo, gate, up, down, *cache = rest
        y = normalize(x, before)
        q, k, v = ((y @ w).reshape(tokens, heads, width).swapaxes(0, 1) for w in (wq, wk, wv))
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        keys, values = cache or (k, v)
        scores = q @ keys.mT / math.sqrt(width)
        scores = scores if cache else jnp.where(jnp.tri(tokens, dtype=bool), scores, -jnp.inf)
        mixed = jax.nn.softmax(scores) @ values
        x += mixed.swapaxes(0, 1).reshape(tokens, -1) @ wo
        y = normalize(x, after)
        return x + (jax.nn.silu(y @ gate) * (y @ up)) @ down, k, v

    return function, [
        (tokens, hidden), *[(tokens, width)] * 2, *[(hidden,)] * 2, *[(hidden, heads * width)] * 3,
        (heads * width, hidden), *[(hidden, inter)] * 2, (inter, hidden),
        *[(heads, cached, width)] * (2 if cached else 0),
    ]  # fmt: skip


def llm_decode(model: str, seq: int) -> Workload:
    return _decoder_layer(model, 1, seq)


def llm_prefill(model: str, seq: int) -> Workload:
    return _decoder_layer(model, seq, 0)


_ALL: list[Callable[..., Workload]] = [
    gemm, ffn_gated, ffn_erf, add, exp, attention, llm_decode, llm_prefill,
    conv, layernorm, softmax, copy,
]  # fmt: skip
WORKLOADS = {workload.__name__: workload for workload in _ALL}
TYPES = {"bf16": jnp.bfloat16, "f32": jnp.float32}


def stablehlo(op: str, shape: Mapping[str, Size], element: str) -> str:
    function, shapes = WORKLOADS[op](**shape)
    arguments = [jax.ShapeDtypeStruct(dims, TYPES[element]) for dims in shapes]
    return str(jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",)).as_text())
