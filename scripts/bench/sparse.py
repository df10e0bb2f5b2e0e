"""The time of work that depends on data, beside that of its dense or elementwise counterpart."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, nn

import tpusim
from bench.measure import heading, report

Shape = tuple[int, ...]


def time_us(function: Callable[..., Any], *shapes: Shape, **given: Any) -> float:
    """The function takes bf16 tensors of `shapes`, and then the `given` integers."""
    tensors = [jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in shapes]
    program = tpusim.compile(jax.jit(function), (*tensors, *given.values()))
    return float(program.time(**given)["time_us"])


def compare(work: str, time: float, counterpart: str, its_time: float) -> None:
    report(work, f"{time:.1f} us", counterpart, f"{time / its_time:.2f}x")


def gradients(function: Callable[..., Array], gradient: Array, *arguments: Array) -> Any:
    return jax.vjp(function, *arguments)[1](gradient)


def attention() -> None:
    shape = (1, 8192, 8, 128)
    full = nn.dot_product_attention
    causal = partial(full, is_causal=True)
    window = partial(full, local_window_size=(1023, 0))
    unmasked = time_us(full, *[shape] * 3)
    for name, masked in (("causal attention", causal), ("a window of 1,024", window)):
        time = time_us(masked, *[shape] * 3)
        compare(f"{name}, 8,192 tokens, 8 heads", time, "no mask", unmasked)
    masked_time, unmasked = (time_us(partial(gradients, f), *[shape] * 4) for f in (causal, full))
    compare("the gradients of that causal attention", masked_time, "no mask", unmasked)

    def decode(q: Array, keys: Array, values: Array, lengths: Array) -> Array:
        return full(q, keys, values, key_value_seq_lengths=lengths)

    shapes = (8, 1, 32, 128), *[(8, 8192, 8, 128)] * 2
    part, whole = (time_us(decode, *shapes, lengths=np.full(8, n, "i4")) for n in (1024, 8192))
    compare("decoding 8 sequences at 1,024 of 8,192 keys", part, "a full cache", whole)


def experts() -> None:
    for rows, depth, columns in ((32768, 2048, 1408), (8192, 2048, 1408), (256, 2048, 1408)):
        sizes = np.bincount(np.random.default_rng(0).choice(24, rows), minlength=24).astype("i4")
        ragged = time_us(lax.ragged_dot, (rows, depth), (24, depth, columns), group_sizes=sizes)
        dense = time_us(jnp.matmul, (rows, depth), (depth, columns))
        batched = time_us(jnp.matmul, (24, -(-rows // 24), depth), (24, depth, columns))
        name = f"`ragged_dot`, {rows:,} rows, 24 experts of {depth}x{columns}"
        compare(name, ragged, "one dense product", dense)
        compare("the same", ragged, "24 equal dense products", batched)


def orderings() -> None:
    shape = (1, 128256)
    top = time_us(partial(lax.top_k, k=50), shape)
    compare("top-50 of 128,256 logits", top, "negation", time_us(jnp.negative, shape))
    shape = (4096, 4096)
    scans: dict[str, Callable[[Array], Array]] = {
        "argmax": partial(jnp.argmax, axis=1),
        "cumulative sum": partial(jnp.cumsum, axis=1),
        "associative scan": partial(lax.associative_scan, jnp.maximum, axis=1),
    }
    for name, scan in scans.items():
        compare(
            f"{name}, 4096x4096", time_us(scan, shape), "negation", time_us(jnp.negative, shape)
        )


def main() -> None:
    heading("work, in bf16 on tpu-v6e", "time", "compared with", "ratio")
    attention()
    experts()
    orderings()
