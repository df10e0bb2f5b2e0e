"""What makes the tools fast on large models changes no program, no counter and no value."""

import functools

import jax
import jax.numpy as jnp
import jax_decoder as decoder
import numpy as np
import pytest
import torch
import transformers
from support import BIN, fail, stablehlo, succeed, tool
from torch import nn

import tpusim
from bench.measure import usage_of
from tpusim._torch.importer import write_stablehlo

pytestmark = pytest.mark.filterwarnings("ignore")

SIZES = decoder.Sizes(layers=7, width=256, hidden=512, heads=4, kv_heads=2, vocabulary=512)
FOLDED, GAVE_UP = "are left out until tiling", "all layers are compiled"


def exported(model, *args, **kwargs):
    def write(path):
        program = torch.export.export(model.eval(), args, kwargs)
        write_stablehlo(program, path, path.with_suffix(".safetensors"))

    return write


def bert(path):
    config = transformers.BertConfig(
        hidden_size=64, intermediate_size=128, num_hidden_layers=7, num_attention_heads=2
    )
    exported(transformers.BertModel(config), torch.ones(2, 24, dtype=torch.long))(path)


def encoder_and_decoder(path):
    model = nn.Transformer(32, 2, 7, 8, 64, batch_first=True)
    exported(model, torch.ones(2, 9, 32), torch.ones(2, 5, 32))(path)


def llama(path, style=None, chips=1):
    arguments = [
        decoder.described(shapes, jnp.bfloat16, style, chips)
        for shapes in (SIZES.blocks(), (4, 64, SIZES.width))
    ]
    path.write_text(stablehlo(functools.partial(decoder.blocks, SIZES), *arguments))


def stack(path, layer, finish=lambda outputs: outputs[-1]):
    """Nine layers, each of which gets its number, its weight and all outputs before it."""

    def model(weights, x):
        outputs = [x]
        for number, weight in enumerate(weights):
            outputs.append(layer(number, weight, outputs))
        return finish(outputs)

    square = jax.ShapeDtypeStruct((128, 128), jnp.float32)
    path.write_text(stablehlo(model, [square] * 9, square))


def dense(_, weight, outputs):
    return jnp.tanh(outputs[-1] @ weight)


def assert_folding_changes_nothing(path, *flags):
    """Returns the log."""
    folded = tool("tpuc", path, *flags, "-v", "--report", "--verify-each", "-o", "folded.tpux")
    assert folded.returncode == 0, folded.stderr
    report = succeed("tpuc", path, *flags, "--no-layer-folding", "--report", "-o", "whole.tpux")
    assert folded.stdout.splitlines() == report.splitlines()
    ours, reference = (succeed("tpuc", f"{n}.tpux", "--emit=asm") for n in ("folded", "whole"))
    assert ours.splitlines() == reference.splitlines()
    return folded.stderr


@pytest.mark.parametrize(
    "write",
    [
        bert,
        encoder_and_decoder,
        llama,
        functools.partial(llama, style="tensor", chips=2),
        functools.partial(stack, layer=dense, finish=list),
    ],
    ids=["bert", "encoder and decoder", "llama", "sharded", "every output"],
)
def test_equal_layers_are_folded_and_give_the_same_program(write, workspace):
    write(workspace / "model.mlir")
    for flags in ([], ["--target=tpu-v5p"], ["--schedule=xla", "--target=tpu-v5e"]):
        log = assert_folding_changes_nothing("model.mlir", *flags)
        assert FOLDED in log
        assert flags or GAVE_UP not in log


@pytest.mark.parametrize(
    ("layer", "finish"),
    [
        (lambda n, w, xs: jnp.tanh(xs[-1] @ w) * (n + 2), list),
        (lambda n, w, xs: jnp.tanh(xs[-1] @ w) * (3 if n == 4 else 2), list),
        (lambda _, w, xs: jnp.tanh(xs[-1] @ w) + xs[0], list),
        (lambda n, w, xs: jnp.tanh(xs[-1] @ w) + xs[max(n - 2, 0)], lambda xs: xs[-1]),
        (dense, sum),
        (dense, lambda xs: xs[4] * xs[-1]),
        (dense, lambda xs: (xs[5], xs[-1])),
    ],
    ids=["constants", "one odd", "shared", "skips", "summed", "one read", "one returned"],
)
def test_layers_that_are_nearly_equal_give_the_same_program(layer, finish, workspace):
    stack(workspace / "model.mlir", layer, finish)
    assert_folding_changes_nothing("model.mlir")


def pack(h, z):
    return jnp.concatenate([jnp.sin(z[:64]), h[:64]])


CARRIED = {
    "sine": lambda h, z: (h, jnp.sin(z)),
    "decay": lambda h, z: (h, z * 0.9),
    "transpose": lambda h, z: (h, z.T),
    "reverse": lambda h, z: (h, z[::-1]),
    "read by each layer": lambda h, z: (h + z + z.T, z.T),
    "sum": lambda h, z: (h, z * 0.5 + h),
    "queue": lambda h, z: (h, jnp.concatenate([z[16:], h[:16]])),
    "packed": lambda h, z: (h, pack(h, z)),
    "small product": lambda h, z: (h, z * (z[:, :1] @ z[:1])),
}


@pytest.mark.parametrize("step", CARRIED.values(), ids=CARRIED)
@pytest.mark.parametrize(("layers", "is_constant"), [(9, False), (10, False), (12, True)])
def test_a_value_beside_the_layers_takes_every_step(step, layers, is_constant, workspace):
    def model(weights, h, z):
        z = jnp.full_like(z, 0.25) if is_constant else z
        for weight in weights:
            h, z = step(jnp.tanh(h @ weight), z)
        return h, z[:16]

    square = jax.ShapeDtypeStruct((128, 128), jnp.float32)
    (workspace / "model.mlir").write_text(stablehlo(model, [square] * layers, square, square))
    assert_folding_changes_nothing("model.mlir")


def test_a_fault_names_the_same_signal_when_steps_are_skipped(workspace):
    step = ["sem.signal 8, 1, core=1", *["dma.copy.f32 vmem[0], hbm[r0], shape=[1000], sem=0",
            "sem.wait 0, 1"] * 9, "sem.wait 8, 1"]  # fmt: skip
    lines = [".cores 2", ".input x f32[1000]", "s.buffer r0, x", *step * 200]
    (workspace / "stray.s").write_text("\n".join([*lines[:-1], "sem.idle 8, 1", "halt"]))
    succeed("tpuc", "stray.s", "--target=tpu-v4")
    plain = fail(3, "tpusim", "run", "stray.tpux", "--no-fast-forward")
    assert "has had no wait" in plain
    assert fail(3, "tpusim", "run", "stray.tpux") == plain


@pytest.mark.parametrize(
    ("style", "chips", "target"),
    [(None, 1, "tpu-v6e"), (None, 1, "tpu-v4"), ("tensor", 2, "tpu-v5e"),
     ("fully sharded", 4, "tpu-v5p")],
)  # fmt: skip
def test_shortcuts_change_no_counter_and_no_bit(style, chips, target, workspace, monkeypatch):
    llama(workspace / "model.mlir", style, chips)
    program = tpusim.compile("model.mlir", target=target)
    plain = program.time(fast_forward=False, all_chips=True)
    assert program.time(all_chips=True) == plain

    random = np.random.default_rng(0)
    inputs = [(random.normal(size=x.shape) / 8).astype(jnp.bfloat16) for x in program.inputs]
    outputs = set()
    for threads in "1", "2", "5":
        monkeypatch.setenv("TPUSIM_THREADS", threads)
        result = program.run(*inputs)
        assert result.counters | {"mode": "timing"} == plain
        assert np.isfinite(result.outputs[0].astype(np.float32)).all()
        outputs.add(result.outputs[0].tobytes())
    assert len(outputs) == 1


@pytest.mark.parametrize("threads", ["0", "-1", "two", "2.5"])
def test_a_bad_number_of_threads_is_refused(threads, monkeypatch):
    x = np.ones(4, np.float32)
    program = tpusim.compile(stablehlo(jnp.tanh, x))
    monkeypatch.setenv("TPUSIM_THREADS", threads)
    with pytest.raises(tpusim.BadInput, match=f"TPUSIM_THREADS is '{threads}'"):
        program.run(x)


def test_memory_grows_in_step_with_the_layers_of_a_table(workspace):
    def peak_mib(layers):
        rows = "".join(f"layer{i}, 64, 64, 64\n" for i in range(layers))
        (workspace / "layers.csv").write_text("Layer, M, N, K\n" + rows)
        return usage_of(BIN / "tpuc", "layers.csv", runs=1).mib

    base, small, large = map(peak_mib, (1, 1000, 4000))
    assert large - base < 6 * (small - base) + 20
