"""Writing a file loses nothing, and what was read does not follow its file."""

import json
import os
import shutil
import stat
import struct
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.numpy
import torch
from support import BIN, fail, succeed

import torch_tpu
import tpusim

MODEL = """func.func @main(%x: tensor<4096xf32> loc("x"), %w: tensor<4096xf32> loc("w"))
    -> tensor<4096xf32> {
  %0 = stablehlo.multiply %x, %w : tensor<4096xf32>
  return %0 : tensor<4096xf32>
}"""
SUITE = """target = "chip.toml"
[[kernel]]
name = "k"
model = "m.mlir"
flags = ["--weights", "w.npz"]
inputs = "x=x.npy"
expected = "y.npz"
"""
SWEEP = 'target = "chip.toml"\n[[model]]\npath = "m.mlir"\n'
X = np.arange(4096, dtype=np.float32)


@pytest.fixture
def folder(workspace):
    texts = {"m.mlir": MODEL, "chip.toml": "cores = 1", "suite.toml": SUITE, "s.toml": SWEEP}
    for name, text in texts.items():
        Path(name).write_text(text)
    np.save("x.npy", X)
    np.savez("x.npz", x=X)
    np.savez("w.npz", w=np.full(4096, 3, np.float32))
    np.savez("y.npz", out0=3 * X)
    succeed("tpuc", "m.mlir", "--weights=w.npz")
    return workspace


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def refusal_of(folder, *command):
    before = contents_of(folder)
    message = fail(2, *command)
    assert contents_of(folder) == before
    return message


RUN = "tpusim run m.tpux --input x=x.npy"
CLASHES = [
    *(
        ("tpuc m.mlir --weights w.npz --target chip.toml" + flags, victim)
        for flags in (" -o", " --emit linalg -o")
        for victim in ("m.mlir", "w.npz", "chip.toml")
    ),
    ("tpuc m.tpux --emit asm -o", "m.tpux"),
    ("tpusim run m.tpux --input x.npz --output", "x.npz"),
    *(
        (f"{RUN} {flag}", victim)
        for flag in ("--json", "--html", "--trace", "--vcd")
        for victim in ("m.tpux", "x.npy")
    ),
    *(
        (f"tpusim regress suite.toml {flag}", victim)
        for flag in ("--junit", "--update --markdown")
        for victim in ("suite.toml", "m.mlir", "chip.toml", "w.npz", "x.npy", "y.npz")
    ),
]


@pytest.mark.parametrize(("command", "victim"), CLASHES)
def test_no_output_overwrites_an_input_under_any_name(folder, command, victim):
    Path("here").symlink_to(".")
    Path("soft.npz").symlink_to(victim)
    Path("hard.npz").hardlink_to(victim)
    for name in (victim, folder / "here" / victim, "soft.npz", "hard.npz"):
        assert "would overwrite" in refusal_of(folder, *command.split(), name)


@pytest.mark.parametrize(
    "command",
    [
        f"{RUN} --json new --html ./new",
        f"{RUN} --trace new --vcd link",
        f"{RUN} --output new.npz --json new.npz",
        f"{RUN} --trace /dev/stdout --vcd /dev/fd/1",
        "tpusim regress suite.toml --junit link --markdown new",
        "tpusim regress suite.toml --junit suite.baseline.json",
        "tpusim regress suite.toml --update --markdown suite.baseline.json",
    ],
)
def test_two_outputs_need_two_files(folder, command):
    Path("link").symlink_to("new")
    assert "would overwrite" in refusal_of(folder, *command.split())


@pytest.mark.parametrize(
    ("link", "victim", "command"),
    [
        ("m.tpux", "m.mlir", "tpuc m.mlir"),
        ("suite.baseline.json", "m.mlir", "tpusim regress suite.toml --update"),
        ("s.results.csv", "m.mlir", "tpusim sweep s.toml"),
        ("s.results.html", "chip.toml", "tpusim sweep s.toml"),
        ("s.results.journal", "s.toml", "tpusim sweep s.toml"),
    ],
)
def test_outputs_with_default_names_spare_the_inputs(folder, link, victim, command):
    Path(link).unlink(missing_ok=True)
    Path(link).symlink_to(victim)
    assert "would overwrite" in refusal_of(folder, *command.split())


def test_an_output_without_a_place_is_refused_before_the_run(folder):
    Path("spin.s").write_text("top: jump top")
    succeed("tpuc", "spin.s")
    for path in ("no/such.json", "."):
        assert "cannot write" in fail(2, "tpusim", "run", "spin.tpux", "--json", path)
    succeed(*RUN.split(), "--trace=/dev/null", "--vcd=/dev/null")


@pytest.mark.parametrize("mode", [0o600, 0o664])
@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("tpuc m.mlir", "m.tpux"),
        ("tpuc m.mlir --emit asm -o a", "a"),
        (f"{RUN} --json a --html b --trace c --vcd d --output e.npz", "a b c d e.npz"),
        ("tpusim regress suite.toml --update --junit a --markdown b", "a b suite.baseline.json"),
        ("tpusim sweep s.toml", "s.results.csv s.results.html s.results.journal"),
    ],
)
def test_a_rewritten_file_keeps_its_mode(folder, command, names, mode):
    for _ in range(2):
        subprocess.run([BIN / command.split()[0], *command.split()[1:]], umask=0o027, check=True)
        modes = [stat.S_IMODE(Path(name).stat().st_mode) for name in names.split()]
        for name in names.split():
            Path(name).chmod(mode)
    assert set(modes) == {mode}


def test_a_new_file_obeys_the_umask_and_a_link_stays_a_link(folder):
    Path("link").symlink_to("new")
    subprocess.run([BIN / "tpuc", "m.mlir", "-o", "link"], umask=0o027, check=True)
    assert Path("link").is_symlink()
    assert stat.S_IMODE(Path("new").stat().st_mode) == 0o640


def test_a_rewritten_file_keeps_its_access_list(folder):
    # The tag, the rights and the id for the owner, user 1234, the group, the mask and others.
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr("m.tpux", "system.posix_acl_access", access)
    except OSError:
        pytest.skip("the file system has no access lists")
    succeed("tpuc", "m.mlir")
    assert os.getxattr("m.tpux", "system.posix_acl_access") == access


def test_files_from_python_keep_their_modes(folder, device):
    paths = {name: Path(name) for name in ("json", "trace", "html", "saved")}
    for path in paths.values():
        path.touch(0o600)
    tpusim.load("m.tpux").save(paths["saved"])
    with torch_tpu.profile(json="json", trace="trace", html="html"):
        (torch.ones(8, device=device) * 2).cpu()
    for path in paths.values():
        assert path.stat().st_size > 0
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(tpusim.BadInput, match="html would overwrite json"):
        torch_tpu.profile(json="json", html="json").__enter__()


@pytest.mark.parametrize("opening", ["a", "r+"])
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_the_standard_output_is_added_to_in_order(folder, name, opening):
    summary = succeed("tpusim", "run", "m.tpux", "--json=counters")
    with Path("log").open("w"), Path("log").open(opening) as log:
        print("before", file=log, flush=True)
        subprocess.run([BIN / "tpusim", "run", "m.tpux", "--json", name], stdout=log, check=True)
        os.write(log.fileno(), b"after")
    assert Path("log").read_text() == f"before\n{summary}{Path('counters').read_text()}after"


def test_the_file_that_is_printed_to_is_not_replaced(folder):
    Path("log").write_text("before")
    with Path("log").open("a") as log:
        done = subprocess.run([BIN / "tpusim", "run", "m.tpux", "--json=log"], stdout=log)
    assert (done.returncode, Path("log").read_text()) == (2, "before")


def test_a_loaded_program_keeps_its_weights(folder):
    program = tpusim.load("m.tpux")
    for replacement in (bytes(Path("m.tpux").stat().st_size), b""):
        Path("m.tpux").write_bytes(replacement)
        np.testing.assert_array_equal(program.run(X).outputs[0], 3 * X)


@pytest.mark.parametrize("given", ["x=x.npy", "x.safetensors"])
def test_a_run_keeps_the_tensors_that_it_has_read(folder, given):
    """The run waits at its last input, a pipe, while its other files are emptied."""
    safetensors.numpy.save_file({"x": X}, "x.safetensors")
    os.mkfifo("pipe.npz")
    command = ["run", "m.tpux", "--input", given, "--input=pipe.npz", "--output=out.npz"]
    with subprocess.Popen([BIN / "tpusim", *command]) as run, Path("pipe.npz").open("wb") as pipe:
        for name in ("m.tpux", "x.npy", "x.safetensors"):
            Path(name).write_bytes(b"")
        with Path("w.npz").open("rb") as weights:
            shutil.copyfileobj(weights, pipe)
    assert run.returncode == 0
    np.testing.assert_array_equal(np.load("out.npz")["out0"], 3 * X)


def test_junit_is_xml_whatever_a_kernel_is_called(folder):
    name = "a\ufffe\uffff\x01\x85\ufffdz"
    Path("suite.toml").write_text(SUITE.replace('"k"', json.dumps(name)))
    succeed("tpusim", "regress", "suite.toml", "--update", "--junit=r.xml")
    (case,) = ElementTree.parse("r.xml").iter("testcase")
    assert case.get("name") == "a\\ufffe\\uffff\\x01\\x85\ufffdz"
