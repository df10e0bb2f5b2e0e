"""`tpusim regress` and `tpusim diff`."""

import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from support import ROOT, fail, succeed, tool

SUITE = """target = "tpu-v6e"
tolerance = "1%"

[[kernel]]
name = "add"
model = "add.mlir"

[[kernel]]
name = "conv"
model = "conv-3x3.mlir"
tolerance = "5%"
"""


@pytest.fixture
def suite(workspace):
    """In a folder of its own, so that its paths must be taken relative to it."""
    path = workspace / "kernels" / "suite.toml"
    shutil.copytree(ROOT / "tests/regression/models", path.parent)
    path.write_text(SUITE)
    succeed("tpusim", "regress", path, "--update")
    return path


def regress(suite, text, *flags):
    suite.write_text(text, newline="")
    done = tool("tpusim", "regress", suite, *flags)
    return done.returncode, done.stdout


def test_an_unchanged_suite_passes_and_its_baseline_is_stable(suite):
    baseline = suite.with_suffix(".baseline.json")
    before = baseline.read_text()
    assert json.dumps(json.loads(before)) == json.dumps(json.loads(before), sort_keys=True)
    status, output = regress(suite, "\ufeff" + SUITE.replace("\n", "\r\n"))
    assert (status, output.splitlines()[-1]) == (0, "2 ok")
    succeed("tpusim", "regress", suite, "--update", "--jobs", 1)
    assert baseline.read_text() == before


def test_slower_hbm_fails_the_memory_bound_kernel_and_blames_dma(suite):
    status, output = regress(suite, 'set = { "hbm.gb_per_s" = 1474.2 }\n' + SUITE)
    assert status == 1
    assert re.search(r"^slower +add: .*\n +cause: dma", output, re.MULTILINE)
    assert re.search(r"kernel add: \+[\d,]+ cycles, mostly dma", output)
    assert "the target changed: hbm.gb_per_s 1638 -> 1474.2" in output
    assert re.search(r"^ok +conv", output, re.MULTILINE)


def test_a_slower_clock_fails_though_it_takes_fewer_cycles(suite):
    status, output = regress(suite, "set.clock_mhz = 1000\n" + SUITE)
    assert status == 1
    assert re.search(r"^slower +conv: .*\n +cause: mxu", output, re.MULTILINE)


def test_new_code_improvements_and_stale_entries_are_told_apart(suite):
    text = SUITE.replace("add.mlir", "max-pool.mlir").split('[[kernel]]\nname = "conv"')[0]
    status, output = regress(suite, text)
    assert status == 0
    assert re.search(r"^faster +add", output, re.MULTILINE)
    assert re.search(r"^stale +conv", output, re.MULTILINE)
    assert "the target is the same\n" in output
    assert "the code changed" in output
    regress(suite, text, "--update")
    assert "conv" not in suite.with_suffix(".baseline.json").read_text()


def test_failures_reach_every_output_as_text(suite):
    name = "a|b <i>*c*</i> & [d](e) `f` _g_ \\"
    text = SUITE.replace("conv-3x3.mlir", "missing.mlir")
    text += f"[[kernel]]\nname = '{name}'\nmodel = 'add.mlir'\n"
    status, output = regress(suite, text, "--junit", "r.xml", "--markdown", "r.md")
    assert status == 1
    assert output.endswith("1 failed, 1 no baseline, 1 ok\n")

    cases = {case.get("name"): case for case in ElementTree.parse("r.xml").iter("testcase")}
    assert cases["add"].find("failure") is None
    assert "does not compile" in cases["conv"].find("failure").get("message")
    assert "no baseline" in cases[name].find("failure").get("message")
    page = MarkdownIt().enable("table").render((suite.parents[1] / "r.md").read_text())
    table = ElementTree.fromstring(f"<page>{page}</page>")
    assert [row[0].text for row in table.iterfind(".//tbody/tr")] == ["conv", name, "add"]

    assert regress(suite, text, "--update")[0] == 1
    kept = json.loads(suite.with_suffix(".baseline.json").read_text())["kernels"]
    assert kept.keys() == {"add", "conv", name}


def test_a_fast_wrong_kernel_fails(suite):
    model = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
      %0 = math.exp %x : tensor<64xf32>
      return %0 : tensor<64xf32>
    }"""
    x = np.linspace(-1, 1, 64, dtype=np.float32)
    np.save(suite.parent / "x.npy", x)
    np.savez(suite.parent / "y.npz", out0=np.exp(x))
    text = """[[kernel]]
      name = "exp"
      model = "exp.mlir"
      inputs = "arg0=x.npy"
      expected = "y.npz"
      rtol = 1e-5"""
    (suite.parent / "exp.mlir").write_text(model)
    assert regress(suite, text, "--update")[0] == 0
    (suite.parent / "exp.mlir").write_text(model.replace("math.exp", "math.absf"))
    status, output = regress(suite, text)
    assert status == 1
    assert "wrong values in out0: element 0 is 1, but 0.3678" in output

    # However small the outputs are, a wrong one fails.
    (suite.parent / "exp.mlir").write_text(model)
    np.save(suite.parent / "x.npy", x - 30)
    for shift, status in [(30, 0), (31, 1)]:
        np.savez(suite.parent / "y.npz", out0=np.exp(x - shift))
        assert regress(suite, text)[0] == status


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('tolerance = "1%"', 'tolerence = "1%"', ":2: unknown key 'tolerence'; did you mean"),
        ('"1%"', "0.01", ':2: tolerance must be a percentage, such as "1%"'),
        ('"tpu-v6e"', '"tpu-v9"', ":1: unknown target 'tpu-v9'"),
        ('"conv"', '"add"', ":8: two kernels are named 'add'"),
        ('model = "add.mlir"', "", ":4: the kernel needs one model"),
        ('tolerance = "5%"', "set = { hbm.gbps = 1 }", ":11: unknown setting 'hbm.gbps'"),
        ('target = "tpu-v6e"', "format = 2", "needs a newer tpusim"),
    ],
)
def test_a_bad_suite_names_its_line(workspace, old, new, message):
    (workspace / "suite.toml").write_text(SUITE.replace(old, new))
    assert message in fail(2, "tpusim", "regress", "suite.toml")


def test_a_corrupt_baseline_is_not_overwritten(suite):
    suite.with_suffix(".baseline.json").write_text("<<<<<<< HEAD")
    assert "suite.baseline.json: not baselines" in fail(2, "tpusim", "regress", suite, "--update")


def test_a_kernel_without_its_double_buffering_is_diagnosed(workspace):
    """Each fetch is awaited at once, so it overlaps nothing."""
    text = (ROOT / "examples/matmul.s").read_text()
    fetch = "dma.copy.bf16 vmem[spare], hbm[a_next], shape=[256, 128], sem=LOADED\n"
    store = "dma.copy.f32 hbm[out_next], vmem[sums], shape=[256, 128], sem=STORED\n"
    serial = text.replace(store, store + "sem.wait STORED, 1\n sem.signal STORED, 1\n")
    serial = serial.replace(fetch, fetch + "sem.wait LOADED, 2\n sem.signal LOADED, 2\n")
    for name, source in [("a", text), ("b", serial)]:
        (workspace / f"{name}.s").write_text(source)
        # On today's preset, so short a program waits for DMA in any case.
        succeed(
            "tpuc",
            f"{name}.s",
            "--target",
            ROOT / "tests/compatibility/partial-targets/on-v5e.toml",
        )
        summary = succeed("tpusim", "run", f"{name}.tpux", "--json", f"{name}.json")
        assert ("\ncycles  dma " in summary) == (name == "b")

    lines = succeed("tpusim", "diff", "a.json", "b.json").splitlines()
    assert lines[1].startswith("  cause: dma (waiting on DMA) +")
    assert re.fullmatch(r"  kernel matmul: \+[\d,]+ cycles, mostly dma; new code", lines[2])
    assert lines[3:] == ["  the target is the same", "  the code changed, in 1 of 1 kernels"]
    assert "a.s: not counters" in fail(2, "tpusim", "diff", "a.json", "a.s")
