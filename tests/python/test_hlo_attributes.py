"""Every attribute in HLO text is obeyed, known to be harmless, or refused by name."""

import re

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_close, simulate, spell

import tpusim

X = np.random.default_rng(0).normal(size=(4, 6)).astype(np.float32)

POOL = """HloModule pool
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[4,6] parameter(0)
  zero = f32[] constant(0)
  y = f32[4,3] reduce-window(x, zero), window={size=1x2 stride=1x2}, to_apply=add
  ROOT z = f32[4,4] dot(y, y), lhs_contracting_dims={1}, rhs_contracting_dims={1}
}"""


def test_an_unknown_attribute_of_any_instruction_is_refused():
    def function(x):
        y = lax.fori_loop(0, 2, lambda i, y: y.at[i].add(x[i + 1]), jnp.sort(x))
        return jnp.tanh(y @ x.T).sum(0)

    lines = spell("hlo", function, X).splitlines()
    places = {
        m[1]: i for i, line in enumerate(lines) if (m := re.search(r" = .*? ([a-z-]+)\(", line))
    }
    assert {"parameter", "constant", "while", "sort", "scatter", "dot", "tanh"} <= set(places)
    for opcode, i in places.items():
        text = "\n".join([*lines[:i], lines[i] + ", novel=1", *lines[i + 1 :]])
        with pytest.raises(
            tpusim.BadInput, match=f":{i + 1}: unsupported attribute 'novel' of '{opcode}'"
        ):
            tpusim.compile(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pool", "pool, novel=true", "'novel' of the module"),
        ("}\nENTRY", '}, execution_thread="host"\nENTRY', "'execution_thread' of a computation"),
        ("stride=1x2", "stride=1x2 novel=1x1", "'window={novel}'"),
        ("to_apply=add", "to_apply=add, dimensions={0}", "'dimensions' of 'reduce-window'"),
        ("to_apply=add", "to_apply=add, to_apply=add", "a second attribute 'to_apply'"),
        ("dot(y, y)", "dot(y, y), sparsity=L.1@2:4", "'sparsity'"),
        ("dot(y, y)", "dot(y, y), operand_precision={packed_nibble,default}", "packed_nibble"),
        ("dot(y, y)", "dot(y, y), algorithm=dot_novel", "dot_novel"),
        ("dot(y, y)", 'dot(y, y), frontend_attributes={_xla_compute_type="host"}', "=host"),
    ],
)
def test_an_attribute_that_is_not_obeyed_is_refused(old, new, message):
    with pytest.raises(tpusim.BadInput, match=re.escape(message)):
        tpusim.compile(POOL.replace(old, new))


def test_a_result_accuracy_is_met_or_refused():
    def asking(accuracy):
        return f"""ENTRY main {{
          x = f32[4,6] parameter(0)
          ROOT y = f32[4,6] exponential(x), result_accuracy={accuracy}
        }}"""

    for accuracy in ["{mode=highest}", "{tolerance={atol=0,rtol=0,ulps=2}}"]:
        assert_close(simulate(asking(accuracy), [X]).outputs, [np.exp(X)])
    with pytest.raises(tpusim.BadInput, match="cannot meet its result_accuracy"):
        tpusim.compile(asking("{tolerance={atol=0,rtol=1e-12,ulps=0}}"))


def test_notes_and_labels_change_nothing():
    noted = POOL.replace(
        "dot(y, y)",
        """dot(y, y), control-predecessors={zero},
        frontend_attributes={team="a"}, backend_config={"x":1}, statistics={visualizing_index=1}""",
    )
    pooled = X.reshape(4, 3, 2).sum(2)
    assert_close(simulate(noted, [X]).outputs, [pooled @ pooled.T])
