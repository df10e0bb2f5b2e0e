"""A tensor is overwritten in place only once it is whole, and only where its memory is writable."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import TARGETS, assert_close, simulate, stablehlo


def put(dest, rows, at=0):
    return jnp.asarray(dest).at[at : at + len(rows)].set(rows)


def flipped_and_flat(x):
    """A view that strides cannot express, so it needs a copy."""
    return x[::-1].reshape(-1, 8)


PROGRAMS = {
    "a broadcast, from itself": lambda x: put(b := jnp.broadcast_to(x.max(0), x.shape), -b[:2], 3),
    "a fill, from its filler": lambda x: put(b := jnp.full(x.shape, x.sum()), b[1:] * 3, 1),
    "a sum, from the same input": lambda x: put(x + x[0], x[:1] * x[0]),
    "twice in a row": lambda x: put(put(b := x[:1] + 0 * x, b[:1] + 1), b[:1] + 2, 5),
    "reversed between updates": lambda x: put(flipped_and_flat(put(x, -x[:1])), x[0, :8][None]),
    "transposed between updates": lambda x: put(put(x, x[1:2] * 2).T.reshape(x.shape), x[:1] * 0),
    "reversed before a loop": lambda x: lax.fori_loop(
        0, 3, lambda i, v: v.at[i].add(1), flipped_and_flat(x.at[2].set(7))
    ),
    "reversed between constants": lambda x: flipped_and_flat(x.at[1].set(0)).at[0].set(5),
}


@pytest.mark.parametrize("options", TARGETS[::2])
@pytest.mark.parametrize("donated", [(), (0,)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_an_update_gives_the_values_of_xla(name, donated, options):
    x = np.random.default_rng(0).normal(size=(24, 16)).astype(np.float32)

    def function(x):
        return PROGRAMS[name](x).reshape(x.shape)

    text = stablehlo(function, x, donate_argnums=donated)
    assert_close(simulate(text, [x], **options).outputs, [function(jnp.asarray(x))])
