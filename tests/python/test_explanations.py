"""What tpuc says about its own work: the IR after a pass, and why it declined an optimization."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import fail, stablehlo, succeed, tool

import tpusim

X = np.zeros((1024, 1024), np.float32)


def two_layers(x, w, v):
    return jnp.tanh(x @ w) @ v


@pytest.fixture
def model(workspace):
    (workspace / "model.mlir").write_text(stablehlo(two_layers, X, X, X))
    return workspace


def printed_ir(*flags):
    """The pairs of a pass's name and the IR after it."""
    parts = re.split(r"// ----- After (.*)\n", tool("tpuc", "model.mlir", *flags).stderr)
    return list(zip(parts[1::2], parts[2::2], strict=True))


def test_the_ir_after_one_pass(model):
    ((name, text),) = printed_ir("--print-ir-after", "form-groups")
    assert name == "form-groups"
    assert "kernel.group" in text
    assert "kernel.blocking" not in text


def test_the_ir_after_each_pass_is_valid_and_changes_no_program(model):
    succeed("tpuc", "model.mlir", "-o", "plain.tpux")
    printed = printed_ir("--print-ir-after", "all")
    assert (printed[0][0], printed[-1][0]) == ("check-ops", "select-arithmetic")
    assert (model / "model.tpux").read_bytes() == (model / "plain.tpux").read_bytes()
    (model / "all.mlir").write_text("// -----\n".join(text for _, text in printed))
    succeed("tpu-opt", "all.mlir", "--split-input-file")


def test_a_pass_that_does_not_run_is_an_error(model):
    message = fail(2, "tpuc", "model.mlir", "--no-fusion", "--print-ir-after", "hoist-scales")
    assert "no such pass runs" in message
    assert "assign-layouts" in message


@pytest.mark.parametrize("flags", [[], ["--target", "tpu-v4"], ["--schedule", "xla"]])
def test_the_named_pipelines_continue_a_compilation(model, flags):
    succeed("tpuc", "model.mlir", *flags, "--emit", "linalg", "-o", "start.mlir")
    pipelines = [f"--to-{stage}" for stage in ("graph", "groups", "kernels", "tpu")]

    def without_names(text):
        return re.sub(r'(label|blocks) = "[^"]*"', "", text).split()

    assert without_names(succeed("tpu-opt", "start.mlir", *pipelines)) == without_names(
        succeed("tpuc", "model.mlir", *flags, "--emit", "tpu")
    )


def softmax(x):
    return jax.nn.softmax(x)


def transposed_sum(x):
    y = x @ x
    return y + y.T


@pytest.mark.parametrize(
    ("function", "flags", "words"),
    [
        (
            two_layers,
            [],
            r"fusion: .*dot_general.* is not fused into .*dot_general.*: .*one matrix product",
        ),
        (
            softmax,
            ["--schedule", "xla"],
            "fusion: .*: XLA's schedule never goes over a block again",
        ),
        (transposed_sum, [], "fusion: .*dot.*: the second does not read the first's"),
        (two_layers, ["--no-fusion"], "fusion: nothing is fused"),
        (two_layers, ["--set", "vmem.mib=2"], r"placement: .*\[1024,1024\] \(4 MiB\) goes to HBM"),
        (two_layers, [], r"placement: .*\(4 MiB\) is not prefetched: .* leave HBM idle for only"),
        (softmax, [], "^No fusion or placement was declined.$"),
    ],
)
def test_why_an_optimization_was_declined(workspace, function, flags, words):
    arguments = [X] * function.__code__.co_argcount
    (workspace / "model.mlir").write_text(stablehlo(function, *arguments))
    succeed("tpuc", "model.mlir", *flags, "-o", "plain.tpux")
    assert re.search(words, succeed("tpuc", "model.mlir", *flags, "--explain"))
    assert (workspace / "model.tpux").read_bytes() == (workspace / "plain.tpux").read_bytes()


def test_python_passes_on_what_tpuc_prints(capsys):
    flags = ["--explain", "--print-ir-after=form-groups"]
    tpusim.compile(jax.jit(two_layers), (X, X, X), flags=flags)
    printed = capsys.readouterr()
    assert "is not fused into" in printed.out
    assert "kernel.group" in printed.err
