"""A decoder like Llama's, an MLP and their training steps in JAX, with shardings by hand."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

Shapes = dict[str, tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class Sizes:
    layers: int = 32
    width: int = 4096
    hidden: int = 14336
    heads: int = 32
    kv_heads: int = 8
    vocabulary: int = 128256
    # The backward pass computes each layer again, instead of keeping its activations.
    remat: bool = False
    # The layers are the trips of a scan, over weights that are stacked.
    scan: bool = False

    def layer(self) -> Shapes:
        width, kv = self.width, self.width // self.heads * self.kv_heads
        return {
            "q": (width, width), "k": (width, kv), "v": (width, kv), "o": (width, width),
            "gate": (width, self.hidden), "up": (width, self.hidden), "down": (self.hidden, width),
            "first_norm": (width,), "second_norm": (width,),
        }  # fmt: skip

    def blocks(self) -> list[Shapes] | dict[str, Shapes]:
        if self.scan:
            return {"stacked": {name: (self.layers, *own) for name, own in self.layer().items()}}
        return [self.layer()] * self.layers

    def mlp(self) -> list[Shapes]:
        return [{name: self.layer()[name] for name in ("up", "down")}] * self.layers

    def decoder(self) -> dict[str, Any]:
        ends = {"embed": (self.vocabulary, self.width), "head": (self.width, self.vocabulary)}
        return {**ends, "norm": (self.width,), "layers": self.blocks()}


def mlp(weights: Any, x: Any) -> Any:
    for layer in weights:
        x = jax.nn.relu(x @ layer["up"]) @ layer["down"]
    return x


def _norm(x: Any, scale: Any) -> Any:
    wide = x.astype(jnp.float32)
    return (wide * jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-5)).astype(
        x.dtype
    ) * scale


def _rotate(x: Any) -> Any:
    half = x.shape[-1] // 2
    rates = 5e5 ** (-jnp.arange(half, dtype=jnp.float32) / half)
    angles = jnp.arange(x.shape[1], dtype=jnp.float32)[:, None, None] * rates
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    a, b = x[..., :half], x[..., half:]
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)


def block(sizes: Sizes, w: Any, x: Any) -> Any:
    batch, length, width = x.shape
    normed, depth = _norm(x, w["first_norm"]), width // sizes.heads
    q, k, v = ((normed @ w[name]).reshape(batch, length, -1, depth) for name in "qkv")
    q = _rotate(q).reshape(batch, length, sizes.kv_heads, -1, depth)
    scores = jnp.einsum("bqhgd,bkhd->bhgqk", q, _rotate(k)).astype(jnp.float32) * depth**-0.5
    shares = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -1e30))
    x += jnp.einsum("bhgqk,bkhd->bqhgd", shares.astype(x.dtype), v).reshape(x.shape) @ w["o"]
    normed = _norm(x, w["second_norm"])
    return x + (jax.nn.silu(normed @ w["gate"]) * (normed @ w["up"])) @ w["down"]


def blocks(sizes: Sizes, weights: Any, x: Any) -> Any:
    apply: Any = functools.partial(block, sizes)
    if sizes.remat:
        apply = jax.checkpoint(apply, prevent_cse=not sizes.scan)
    if sizes.scan:
        return jax.lax.scan(lambda x, layer: (apply(layer, x), None), x, weights["stacked"])[0]
    for layer in weights:
        x = apply(layer, x)
    return x


def loss(sizes: Sizes, weights: Any, tokens: Any) -> Any:
    x = _norm(blocks(sizes, weights["layers"], weights["embed"][tokens]), weights["norm"])
    odds = jax.nn.log_softmax((x @ weights["head"]).astype(jnp.float32))
    return -jnp.take_along_axis(odds, jnp.roll(tokens, -1, 1)[..., None], -1).mean()


def adam_step(loss_of: Callable[[Any, Any], Any], state: Any, batch: Any) -> Any:
    """`state` has the weights, and their two moments."""
    value, gradients = jax.value_and_grad(loss_of)(state[0], batch)
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state[1], gradients)
    second = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, state[2], gradients)
    weights = jax.tree.map(
        lambda w, m, v: w - 1e-3 * m / (jnp.sqrt(v) + 1e-4), state[0], first, second
    )
    return [weights, first, second], value


def by_hand(style: str, name: str, rank: int) -> PartitionSpec:
    """For a weight, or for "x", on a mesh with the axis "chips"."""
    dim = None
    if (name == "x" and style != "tensor") or (name != "x" and style == "fully sharded"):
        dim = 0
    elif style == "tensor" and name != "x" and rank == 2:
        dim = 0 if name in ("o", "down", "embed") else 1
    return PartitionSpec(*("chips" if i == dim else None for i in range(rank)))


def described(shapes: Any, dtype: Any, style: str | None, chips: int) -> Any:
    """Arguments without values. With no style, they have no sharding."""

    def describe(path: Any, shape: tuple[int, ...]) -> Any:
        stacks = [None for entry in path if getattr(entry, "key", "") == "stacked"]
        name = path[-1].key if path else "x"
        spec = PartitionSpec(*stacks, *by_hand(style or "", name, len(shape) - len(stacks)))
        sharding = NamedSharding(AbstractMesh((chips,), ("chips",)), spec) if style else None
        return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

    return jax.tree.map_with_path(describe, shapes, is_leaf=lambda x: isinstance(x, tuple))
