"""Every attribute of a Pallas kernel is obeyed, known to be harmless, or refused by name."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from pallas_support import check, in_32_bits, normal, refusal  # noqa: F401
from support import ROOT, stablehlo
from test_pallas_mistakes import with_body

import tpusim

X = normal(32, 128)
ROWS = pl.BlockSpec((8, 128), lambda i: (i, 0))


def copy(x, o):
    o[...] = x[...]


@pytest.fixture
def text():
    def body(x, whole, o, buffer, semaphore):
        pltpu.async_copy(whole.at[:8], buffer, semaphore).wait()
        y = jax.lax.fori_loop(0, pl.program_id(0), lambda _, y: y + buffer[...], x[...])
        o[...] = jnp.dot(y, y.T @ y, precision="highest")

    return stablehlo(pl.pallas_call(
        body, X, grid=(4,), in_specs=[ROWS, pl.BlockSpec(memory_space=pl.ANY)], out_specs=ROWS,
        scratch_shapes=[pltpu.VMEM((8, 128), X.dtype), pltpu.SemaphoreType.DMA],
    ), X, X)  # fmt: skip


def refused(text):
    with pytest.raises(tpusim.BadInput) as caught:
        tpusim.compile(text)
    return str(caught.value)


def changed_ops(text, change):
    """Calls `change` on each op of the kernel."""
    from jax._src.interpreters.mlir import make_ir_context
    from jax._src.lib import tpu
    from jax.extend.mlir import ir

    def visit(op):
        change(op, op.name.removeprefix("stable_mosaic."))
        return ir.WalkResult.ADVANCE

    def on_text(body):
        with make_ir_context() as context:
            tpu.register_dialect(context)
            context.allow_unregistered_dialects = True
            module = ir.Module.parse(body)
            module.operation.walk(visit)
            return module.operation.get_asm(print_generic_op_form=True)

    return with_body(text, on_text)


def with_attribute(text, op_name, attribute, value="unit"):
    from jax.extend.mlir import ir

    def change(op, name):
        if name == op_name:
            op.attributes[attribute] = ir.Attribute.parse(value)

    return changed_ops(text, change)


def test_an_unknown_attribute_of_any_op_is_refused(text):
    names = set()
    tpusim.compile(changed_ops(text, lambda _, name: names.add(name)))
    assert {"builtin.module", "func.func", "scf.yield", "arith.addf", "tpu.matmul"} <= names
    for name in names:
        message = refused(with_attribute(text, name, "tpu.novel"))
        assert f"unsupported attribute 'tpu.novel' of '{name}'" in message


@pytest.mark.parametrize(
    ("op", "attribute", "value"),
    [
        ("scf.for", "unsignedCmp", "unit"),
        ("tpu.enqueue_dma", "strict_ordering", "true"),
        ("tpu.wait_dma2", "strict_ordering", "true"),
        ("tpu.matmul", "precision", '"precision<tf32>"'),
        ("arith.addf", "roundingmode", "1 : i32"),
        ("func.func", "dimension_semantics", "[#tpu.dimension_semantics<subcore_parallel>]"),
    ],
)
def test_an_attribute_that_is_not_obeyed_is_refused(text, op, attribute, value):
    assert f"unsupported attribute '{attribute}" in refused(
        with_attribute(text, op, attribute, value)
    )


def test_the_attributes_that_mosaic_defines_have_all_been_considered():
    """A newer jaxlib that gives one of our ops another attribute fails here."""
    import inspect

    from jaxlib.mosaic.python import _tpu_ops_gen

    known = (ROOT / "compiler/import/mosaic/MosaicTranslator.cpp").read_text()
    supported = re.search(r"\| Mosaic.*", (ROOT / "docs/reference/operations.md").read_text())[0]
    classes = re.findall(
        r'OPERATION_NAME = "(.*)"\n((?:(?!class ).*\n)*)', inspect.getsource(_tpu_ops_gen)
    )
    ours = [(name, source) for name, source in classes if f"`{name}`" in supported]
    assert len(ours) > 20
    for name, source in ours:
        row = re.search(rf'\{{"{name}",\s*\{{&T::\w+(.*?)\}}', known, re.DOTALL)
        listed = re.findall(r"\w+", row[1]) if row else []
        assert set(re.findall(r'attributes\["(\w+)"\]', source)) <= set(listed), name


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("window_bounds", "novel = 1, window_bounds", "'novel' of the window of input 0"),
        ("window_bounds = array<i64: 8", "window_bounds = array<i64: 4", "'window_bounds'"),
        ("window_bounds", "revisit_mode = #tpu.revisit_mode<any>, window_bounds",
         "'revisit_mode = any' of the window of output 0"),
    ],
)  # fmt: skip
def test_a_window_that_is_not_obeyed_is_refused(text, old, new, named):
    assert named in refused(with_body(text, lambda body: body.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (r"{\22body", r"{\22novel\22: 1, \22body", "field 'novel'"),
        (r"{\22custom_call", r"{\22novel\22: 1, \22custom_call", "field 'novel'"),
        (r"{\22custom_call", r"{\22device_type\22: \22DEVICE_TYPE_SPARSECORE\22, \22custom_call",
         "SparseCore"),
        ("result_layouts = [dense<[1, 0]>", "result_layouts = [dense<[0, 1]>", "result_layouts"),
        ("kernel_name =", "novel, kernel_name =", "novel"),
    ],
)  # fmt: skip
def test_a_call_that_is_not_obeyed_is_refused(text, old, new, named):
    assert old in text
    assert named in refused(text.replace(old, new))


def with_params(**params):
    return pl.pallas_call(copy, X, compiler_params=pltpu.CompilerParams(**params))


def test_hints_to_the_real_compiler_change_nothing():
    hinted = with_params(
        allow_input_fusion=[True], internal_scratch_in_bytes=1024, disable_bounds_checks=True,
        skip_device_barrier=True, has_side_effects=True,
        flags={"XLA_TPU_FORCE_LP_LLO_SCHEDULER": True},
    )  # fmt: skip
    cycles = [check(call, X, reference=lambda x: x)["cycles"] for call in (hinted, with_params())]
    assert cycles[0] == cycles[1]
    assert "flag 'xla_novel'" in refusal(with_params(flags={"xla_novel": 1}), X)


def test_a_kernel_with_side_effects_is_not_dropped_silently():
    assert "has_side_effect" in refusal(lambda x: (with_params(has_side_effects=True)(x), x)[1], X)


def test_an_output_stays_in_the_memory_that_it_asks_for():
    def twice(first):
        return lambda x: pl.pallas_call(copy, X)(pl.pallas_call(copy, first)(x))

    free, pinned = (
        check(twice(first), X, reference=lambda x: x)["hbm"]["write_bytes"]
        for first in (X, pltpu.HBM(X.shape, X.dtype))
    )
    assert (free, pinned) == (X.nbytes, 2 * X.nbytes)
    assert "(VMEM)" in refusal(twice(pltpu.VMEM(X.shape, np.float32)), X)
