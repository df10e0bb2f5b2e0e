"""Limits on what is read, and files that are written whole or not at all."""

import json
import resource
import signal
import struct
import subprocess
import zipfile

import numpy as np
import pytest
from support import BIN, ROOT, fail, succeed

from bench.workloads import gemm

DEEP = "[" * 100_000


@pytest.fixture
def folder(workspace):
    (workspace / "m.mlir").write_text(gemm(64, 64, 64))
    succeed("tpuc", "m.mlir")
    return workspace


@pytest.mark.parametrize(
    ("name", "contents", "command", "message"),
    [
        (
            "t.toml",
            "a." * 100_000 + "a = 1",
            "tpuc m.mlir --target",
            "t.toml:1: a line may have at most",
        ),
        ("t.toml", f"a = {DEEP}", "tpuc m.mlir --target", "t.toml:1: "),
        ("t.toml", "bsae = 'tpu-v4'", "tpuc m.mlir --target", "did you mean 'base'?"),
        ("t.toml", "cores = 1".encode("utf-16"), "tpuc m.mlir --target", "save it as UTF-8"),
        ("s.toml", " " * (17 << 20), "tpusim regress", "at most 16 MiB"),
        ("s.toml", f"a = {DEEP}", "tpusim sweep", "s.toml: "),
        ("t.csv", "," * (17 << 20), "tpuc", "at most 16 MiB"),
        (
            "t.csv",
            "name,M,N,K\n" + "a,1,1,1\n" * 20_001,
            "tpuc",
            "t.csv:20002: a table may have at most",
        ),
        ("c.json", DEEP, "tpusim diff c.json", "c.json: brackets are nested"),
        (
            "x.safetensors",
            struct.pack("<Q", 100_000) + DEEP.encode(),
            "tpusim run m.tpux --input",
            "nested",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_files_beyond_the_limits_are_refused(folder, name, contents, command, message):
    (folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    assert message in fail(2, *command.split(), name)


@pytest.mark.parametrize("number", ["2.5", "-1", "1e300", str(2**63), "true", '"2"'])
def test_a_count_in_json_is_a_whole_number(folder, number):
    for key, entry in {
        "shape": f'"shape": [{number}], "data_offsets": [0, 8]',
        "data_offsets": f'"shape": [2], "data_offsets": [0, {number}]',
    }.items():
        header = f'{{"x": {{"dtype": "F32", {entry}}}}}'.encode()
        (folder / "x.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(8))
        message = fail(2, "tpusim", "run", "m.tpux", "--input", "x.safetensors")
        assert f"tensor 'x': '{key}' takes whole numbers" in message

    succeed("tpusim", "run", "m.tpux", "--json", "good.json")
    counters = json.loads((folder / "good.json").read_text())
    for key, holder in (("cycles", counters), ("mxu", counters["kernels"][0]["breakdown"])):
        good, holder[key] = holder.get(key, 0), json.loads(number)
        (folder / "bad.json").write_text(json.dumps(counters))
        holder[key] = good
        message = fail(2, "tpusim", "diff", "good.json", "bad.json")
        assert f"bad.json: '{key}' takes whole numbers" in message


def test_an_archive_is_not_unpacked_beyond_what_its_header_says(folder):
    with (
        zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.npy", "w") as member,
    ):
        np.save(member, np.ones(2, np.float32))
        member.write(bytes(64 << 20))
    message = fail(2, "tpusim", "run", "m.tpux", "--input", "x.npz")
    assert "tensor 'a': f32[2] takes 8 bytes" in message
    assert int(message.split()[-1]) < 1 << 20


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize(
    ("command", "written"),
    [
        ("tpuc m.mlir -o", "good.tpux"),
        ("tpusim run m.tpux --json", "good.json"),
        ("tpusim run m.tpux --html", "good.html"),
        ("tpusim run m.tpux --trace", "good.json"),
    ],
)
def test_a_full_disk_or_a_kill_leaves_the_good_file(folder, command, written, is_killed):
    """Past a limit on its size, writing a file fails as on a full disk, or kills the writer."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)

    (folder / written).write_text("good")
    name, *arguments = command.split()
    done = subprocess.run(
        [BIN / name, *arguments, written], preexec_fn=limit, capture_output=True, check=False
    )
    assert done.returncode != 0
    assert is_killed or f"{written}: cannot write".encode() in done.stderr
    assert (folder / written).read_text() == "good"


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/fuzz/findings/*")), ids=lambda path: path.name
)
def test_what_fuzzing_found_is_refused(folder, path):
    command = ["tpuc", path]
    if path.suffix == ".tpux":
        command = ["tpusim", "run", path]
    elif path.suffix in (".npy", ".npz", ".safetensors"):
        command = [
            "tpusim",
            "run",
            "m.tpux",
            "--input",
            f"x={path}" if path.suffix == ".npy" else path,
        ]
    done = subprocess.run([BIN / command[0], *command[1:]], capture_output=True, check=False)
    assert done.returncode == 2
    assert b"cannot describe" not in done.stderr
