"""tpuc and tpusim as a user types them."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from support import BIN, ROOT, assert_close, check_counters, fail, succeed

ADD = """func.func @main(%x: tensor<2x3xf32>, %y: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = stablehlo.add %x, %y : tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def folder(workspace):
    (workspace / "add.mlir").write_text(ADD)
    succeed("tpuc", "add.mlir")
    return workspace


class Mlp(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.fc2 = torch.nn.Linear(20, 30), torch.nn.Linear(30, 5)

    def forward(self, pixels):
        return self.fc2(self.fc1(pixels).relu())


def test_a_pt2_file_from_end_to_end(folder):
    model, pixels = Mlp(), torch.randn(4, 20)
    torch.export.save(torch.export.export(model, (pixels,)), "mlp.pt2")
    safetensors.numpy.save_file({"pixels": pixels.numpy()}, "in.safetensors")
    succeed("tpuc", "mlp.pt2", "--matmul-precision", "highest", "--target", "tpu-v5e")

    def run(program, name):
        succeed("tpusim", "run", program, "--input", "in.safetensors",
                "--output", f"{name}.npz", "--json", f"{name}.json")  # fmt: skip
        return [(folder / f"{name}.{suffix}").read_bytes() for suffix in ("npz", "json")]

    assert run("mlp.tpux", "a") == run("mlp.tpux", "b")
    assert_close([np.load("a.npz")["out0"]], [model(pixels).detach()], 1e-6)
    counters = json.loads((folder / "a.json").read_text())
    check_counters(counters)
    assert (counters["format"], counters["target"], counters["mode"]) == (1, "tpu-v5e", "values")
    line = Mlp.forward.__code__.co_firstlineno + 1
    assert [(k["name"], k["source"], k["tier"], k["calls"]) for k in counters["kernels"]] == [
        (name, f"test_command_line.py:{line}", "matrix", 1) for name in ("fc1", "fc2")
    ]

    succeed("tpuc", "mlp.tpux", "--emit", "asm", "-o", "again.s")
    succeed("tpuc", "again.s", "--target", "tpu-v5e")
    assert succeed("tpuc", "again.tpux", "--emit", "asm") == (folder / "again.s").read_text()
    assert run("again.tpux", "c") == run("mlp.tpux", "a")


def test_a_pt2_file_that_returns_a_model_output(folder):
    transformers = pytest.importorskip("transformers")
    config = transformers.BertConfig(
        vocab_size=9, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    tokens = torch.ones(1, 3, dtype=torch.long)
    exported = torch.export.export(transformers.BertModel(config).eval(), (tokens,))
    torch.export.save(exported, "bert.pt2")
    assert ".input input_ids i64[1,3]" in succeed("tpuc", "bert.pt2", "--emit", "asm")


def test_without_inputs_the_run_is_timing_only_and_says_so(folder):
    assert "timing-only" in succeed("tpusim", "run", "add.tpux")
    usual, slow = (
        json.loads(succeed("tpusim", "run", "add.tpux", "--json", "-", *more))
        for more in ([], ["--set", "hbm.latency_ns=900"])
    )
    assert usual["mode"] == "timing"
    assert slow["cycles"] > usual["cycles"]


def test_inputs_in_every_form(folder):
    np.savez_compressed("x.npz", arg0=np.asfortranarray(X))
    np.save("y.npy", (10 * X).astype(">f4"))
    succeed("tpusim", "run", "add.tpux", "--input", "x.npz", "--input", "arg1=y.npy",
            "--output", "out.safetensors")  # fmt: skip
    np.testing.assert_array_equal(safetensors.numpy.load_file("out.safetensors")["out0"], 11 * X)


@pytest.mark.parametrize(
    ("stage", "word"),
    [
        ("stablehlo", "stablehlo.add"),
        ("linalg", "linalg.generic"),
        ("graph", "linalg.generic"),
        ("groups", "kernel.group"),
        ("kernels", "kernel.call"),
        ("tpu", "tpu.vloop"),
        ("asm", "v.add.f32"),
    ],
)
def test_each_stage_prints(folder, stage, word):
    text = succeed("tpuc", "add.mlir", "--emit", stage)
    assert word in text
    if stage != "asm":
        (folder / "stage.mlir").write_text(text)
        assert succeed("tpu-opt", "stage.mlir").strip() == text.strip()


def test_bytecode_and_a_target_file(folder):
    succeed("tpu-opt", "add.mlir", "--stablehlo-to-linalg", "--emit-bytecode", "-o", "b.mlirbc")
    text = succeed("tpusim", "targets", "tpu-v5e")
    (folder / "mine.toml").write_text(text.replace('"tpu-v5e"', '"mine"'))
    succeed("tpuc", "b.mlirbc", "--target", "mine.toml")
    assert json.loads(succeed("tpusim", "run", "b.tpux", "--json", "-"))["target"] == "mine"
    assert "tpu-v6e" in succeed("tpusim", "targets")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stablehlo.add", "stablehlo.recv", "bad.mlir:2: unsupported operation 'stablehlo.recv'"),
        ("stablehlo.add", "tosa.add", "bad.mlir:2: unsupported operation 'tosa.add'"),
        ("stablehlo.add", "stablehlo.xor", "bad.mlir:2: unsupported operation 'stablehlo.xor'"),
        ("f32", "f64", "bad.mlir:1: unsupported type 'f64'"),
        ("f32", "complex<f64>", "bad.mlir:2: unsupported type 'complex<f64>'"),
        ("2x3", "?x3", "bad.mlir:1: the inputs have dynamic dimensions; pass --shape"),
        ("%x, %y :", "%x %y :", "bad.mlir:2: "),
    ],
)
def test_a_model_is_refused_by_name_and_line(folder, old, new, message):
    (folder / "bad.mlir").write_text(ADD.replace(old, new))
    good = (folder / "add.tpux").read_bytes()
    assert message in fail(2, "tpuc", "bad.mlir", "-o", "add.tpux")
    assert (folder / "add.tpux").read_bytes() == good


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tpuc missing.mlir", "missing.mlir: cannot read"),
        ("tpuc add.mlir --target tpu-v9", "unknown target 'tpu-v9'"),
        ("tpuc add.mlir --set mxu.sizes=8", "did you mean 'mxu.size'"),
        ("tpuc add.mlir --matmul-precision low", "--matmul-precision"),
        ("tpuc add.mlir -o no/such/folder.tpux", "cannot write"),
        ("tpuc junk.pt2", "junk.pt2: cannot load it"),
        ("tpusim run add.mlir", "not a .tpux program"),
        ("tpusim run cut.tpux", "cut.tpux: the file is cut short"),
        ("tpusim run add.tpux --set mxu.size=8", "recompile"),
        ("tpusim run add.tpux --input arg0=x.npy", "input 'arg1' is missing"),
        ("tpusim run add.tpux --input z=x.npy", "takes arg0: f32[2,3], arg1: f32[2,3]"),
        ("tpusim run add.tpux --input arg0=turned.npy", "is f32[3,2], but must be f32[2,3]"),
        ("tpusim run add.tpux --input x.npy", "write --input NAME=x.npy"),
        ("tpusim run add.tpux --timing-only --output o.npz", "--output needs values"),
    ],
)
def test_bad_input_is_status_2(folder, command, message):
    np.save("x.npy", X)
    np.save("turned.npy", X.T)
    (folder / "junk.pt2").write_text("junk")
    (folder / "cut.tpux").write_bytes((folder / "add.tpux").read_bytes()[:100])
    assert message in fail(2, *command.split())


def test_a_fault_is_status_3(folder):
    (folder / "stuck.s").write_text("kernel stuck\nsem.wait 4, 1\nhalt")
    succeed("tpuc", "stuck.s")
    message = fail(3, "tpusim", "run", "stuck.tpux")
    assert "kernel 'stuck' (stuck.s:1), instruction 1 (sem.wait): deadlock: semaphore 4" in message
    assert "bound of 10 cycles" in fail(3, "tpusim", "run", "add.tpux", "--max-cycles", 10)


SPIN_IN_PYTHON = "import tpusim; p = tpusim.load('spin.tpux'); p.time()"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ([BIN / "tpusim", "run", "spin.tpux"], "interrupted at cycle"),
        ([sys.executable, "-c", SPIN_IN_PYTHON], "KeyboardInterrupt"),
    ],
)
def test_ctrl_c_stops_a_run(folder, command, message):
    (folder / "spin.s").write_text("top: jump top")
    succeed("tpuc", "spin.s")

    def restore_default():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_default
    ) as process:
        while cpu_seconds(process.pid) < 1:  # By then it is past its start-up.
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert message in process.communicate(timeout=60)[1]


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().split()[13]) / 100


def test_the_examples_run(folder):
    succeed("tpuc", ROOT / "examples/matmul.s")
    assert "out0[0, 0] = 128\n" in succeed(ROOT / "build/examples/run_matmul", "matmul.tpux")
    demo = succeed(sys.executable, ROOT / "examples/demo.py")
    assert "highest precision: within" in demo


@pytest.mark.parametrize("page", ["instructions", "settings"])
def test_the_reference_pages_are_current(page):
    assert (ROOT / f"docs/reference/{page}.md").read_text() == succeed("tpusim", "reference", page)


def test_the_table_of_operations_is_current():
    assert (ROOT / "docs/reference/operations.md").read_text() == succeed(
        "tpu-opt", "--supported-ops"
    )
