"""Masked attention and its gradients, with random masks and sizes and on any chip."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, random_target, seeds, simulate, stablehlo

# Each takes the indices of the queries and of the keys, a width, and each sequence's position.
MASKS = [
    lambda q, k, width, at: k <= q,
    lambda q, k, width, at: k < q - width // 4,
    lambda q, k, width, at: (k <= q + 3) & (q - k < width),
    lambda q, k, width, at: abs(q - k) <= width,
    lambda q, k, width, at: (k <= q) | (k < width),
    lambda q, k, width, at: 3 * k >= 2 * q - width,
    lambda q, k, width, at: k < at,
    lambda q, k, width, at: (k <= q + at[0]) & (k > q + at[0] - width),
    lambda q, k, width, at: (k <= q) & (k <= at % 97),
    lambda q, k, width, at: (k <= q) & (q // width == k // width),
    lambda q, k, width, at: ((q + 5) // width >= k // width) & (k < at),
    lambda q, k, width, at: (k <= q) & ((k < 3) | (q - k < width)),
    lambda q, k, width, at: (k <= q) & (jnp.sin((k * at).astype("f")) > -0.3) & (k > 2),
]
SOFTMAXES = [
    jax.nn.softmax,
    jax.nn.softmax,
    lambda s: jnp.exp(jax.nn.log_softmax(s)),
    lambda s: jax.nn.softmax(jnp.concatenate([s, jnp.ones_like(s[..., :1])], -1))[..., :-1],
]


@pytest.mark.parametrize("seed", seeds(len(MASKS)))
def test_random_masked_attention(seed):
    choose, numbers = random.Random(seed), np.random.default_rng(seed)
    options = random_target(choose)
    if options.get("set", {}).get("vector.lanes", 128) > 16 or choose.random() < 0.5:
        options = {"set": {"mxu.size": 8, "vector.lanes": 8, "cores": choose.choice([1, 2, 3]),
                           "vmem.kernel_budget_mib": 1 / choose.choice([8, 16, 64])}}  # fmt: skip
    batch, heads, group = (choose.randint(1, 2) for _ in range(3))
    keys, depth = choose.randint(40, 160), choose.choice([4, 8])
    queries = choose.choice([1, keys, choose.randint(30, 160)])
    mask, width = MASKS[seed % len(MASKS)], choose.randint(1, keys // 2)
    fill = np.float32(choose.choice([-np.inf, -1e9, np.finfo(np.float32).min]))
    adds, differentiates = choose.random() < 0.4, choose.random() < 0.5
    softmax, loops = choose.choice(SOFTMAXES), choose.random() < 0.3

    def attend(q, k, v, at):
        live = mask(jnp.arange(queries)[:, None], jnp.arange(keys), width, at[:, None, None, None])
        if loops:
            return jax.lax.scan(lambda x, _: (layer(x, k, v, live), None), q, length=2)[0]
        return layer(q, k, v, live)

    def layer(q, k, v, live):
        scores = q @ jnp.repeat(k, group, 1).mT * 0.5
        scores = (
            scores + jnp.where(live, np.float32(0), fill) if adds else jnp.where(live, scores, fill)
        )
        return softmax(scores) @ jnp.repeat(v, group, 1)

    def step(q, k, v, at, gradient):
        mixed, backward = jax.vjp(lambda *qkv: attend(*qkv, at), q, k, v)
        return [mixed, *(backward(gradient) if differentiates else ())]

    q, gradient = numbers.normal(size=(2, batch, heads * group, queries, depth)).astype("f")
    k, v = numbers.normal(size=(2, batch, heads, keys, depth)).astype("f")
    args = [q, k, v, numbers.integers(-2, keys + 5, batch, np.int32), gradient]
    expected = jax.jit(step)(*args)
    text = stablehlo(step, *args, keep_unused=True)
    flags = ["--no-vmem-residency"] * choose.randint(0, 1)
    outputs = simulate(text, args, flags=flags, timing_needs_inputs=True, **options).outputs
    # A row of -inf is NaN. Its gradients spread NaN to every key, but we skip some keys.
    count = 1 if np.isnan(expected[0]).any() else len(expected)
    assert_close(outputs[:count], expected[:count], 5e-5)
