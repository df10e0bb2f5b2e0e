"""What is beyond a limit is refused before the memory is spent."""

import io
import resource
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import BIN, LLVM_BIN, succeed

import tpusim

T = "tensor<4xf32>"
NEGATE = f"%r = stablehlo.negate %x : {T}"
LOOP = f"""%r = stablehlo.while(%y = %x) : {T} cond {{
    %go = stablehlo.constant dense<false> : tensor<i1>
    stablehlo.return %go : tensor<i1>
  }} do {{
    BODY
    stablehlo.return %y : {T}
  }}"""


def within_little_memory(*command):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    return subprocess.run(
        [BIN / command[0], *command[1:]], preexec_fn=limit, capture_output=True, text=True
    )


def refusal_of(*command):
    done = within_little_memory(*command)
    assert done.returncode == 2, done.stderr
    return done.stderr


def function(name, body):
    return f"func.func @{name}(%x: {T}) -> {T} {{\n{body}\nreturn %r : {T}\n}}\n"


def call(result, callee, argument):
    return f"%{result} = func.call @f{callee}(%{argument}) : ({T}) -> {T}\n"


def chain(levels, body_of, leaf):
    """Functions from @main down, each made by `body_of(the number of its callee)`."""
    callers = (function(f"f{i}" if i else "main", body_of(i + 1)) for i in range(levels))
    return "".join(callers) + function(f"f{levels}", leaf)


def twice(callee):
    return call("a", callee, "x") + call("r", callee, "a")


def once(callee):
    return call("r", callee, "x")


def as_helper(callee):
    attributes = f"{{called_computations = [@f{callee}]}}"
    return "".join(
        f"%{name} = stablehlo.custom_call @c(%x) {attributes} : ({T}) -> {T}\n" for name in "ar"
    )


def doubling(first, step, levels):
    return first + "\n" + "".join(step.format(i + 1, i) + "\n" for i in range(levels))


MODELS = {
    "calls": (chain(60, twice, NEGATE), "more than 5000000 operations"),
    "helpers": (chain(60, as_helper, NEGATE), "more than 5000000 operations"),
    "loops": (chain(18, twice, LOOP.replace("BODY", "")), "more than 20000 bodies"),
    "deep calls": (chain(5000, once, NEGATE), "calls nested too deeply"),
    "deep calls, the last first": (
        function("main", "".join(call(f"a{i}", i, "x") for i in range(300, 0, -1)) + NEGATE)
        + chain(300, once, NEGATE).replace("@main", "@unused"),
        "calls nested too deeply",
    ),
    "regions through calls": (
        chain(
            150,
            lambda callee: LOOP.replace(
                "BODY", LOOP.replace("%r", "%s").replace("%y", "%z").replace(
                    "BODY", call("c", callee, "z")
                )
            ),
            NEGATE,
        ),
        "more than 200 levels",
    ),
    **{
        operator: (f"#m = affine_map<(d0) -> ({operator * 100_000} d0)>", "1000 operators")
        for operator in ("-", "d0 + ", "2 * ", "d0 floordiv 2 - ", "(d0) mod 3 +\n")
    },
    "tuples": (
        doubling("!t0 = tensor<f32>", "!t{0} = tuple<!t{1}, !t{1}>", 25)
        + "func.func @main(%x: !t25) { return }",
        "aliases written out",
    ),
    "deep tuples": (
        doubling("!t0 = tensor<f32>", "!t{0} = tuple<!t{1}>", 5000)
        + "func.func @main(%x: !t5000) { return }",
        "nested more than 200 deep",
    ),
    "arrays": (
        doubling("#a0 = 1", "#a{0} = [#a{1}, #a{1}]", 60)
        + "func.func @main() attributes {a.b = #a60} { return }",
        "aliases written out",
    ),
    "deep arrays": (
        doubling("#a0 = 1", "#a{0} = [#a{1}]", 200_000)
        + "func.func @main() attributes {a.b = #a200000} { return }",
        "nested",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_a_model_that_would_explode_is_refused(workspace, name):
    text, message = MODELS[name]
    Path("m.mlir").write_text(text)
    assert message in refusal_of("tpuc", "m.mlir")


def test_bytecode_cannot_explode_either(workspace):
    command = [LLVM_BIN / "mlir-opt", "--emit-bytecode", "-o", "m.mlirbc"]
    text = MODELS["tuples"][0].replace("(%x: !t25)", "(%x: !t16)")
    subprocess.run(command, input=text.encode(), check=True)
    assert "aliases written out" in refusal_of("tpuc", "m.mlirbc")


def test_calls_within_the_limits_are_inlined():
    x = np.arange(4, dtype=np.float32)
    add_one = f"%c = stablehlo.constant dense<1.0> : {T}\n%r = stablehlo.add %x, %c : {T}"
    for text, added in [(chain(199, once, add_one), 1), (chain(6, twice, add_one), 64)]:
        np.testing.assert_array_equal(tpusim.compile(text).run(x).outputs[0], x + added)


@pytest.mark.parametrize(
    ("step", "levels"),
    [
        ('#l{0} = loc("n:"(#l{1}))', 100_000),
        ("#l{0} = loc(callsite(#l{1} at #l0))", 100_000),
        ("#l{0} = loc(callsite(#l{1} at #l{1}))", 100),
        ('#l{0} = loc(fused["a"(#l{1}), "b"(#l{1})])', 100),
    ],
)
@pytest.mark.parametrize("first", ['loc("model.py":7:1)', "loc(unknown)", 'loc("name")'])
def test_a_location_of_any_size_compiles(workspace, first, step, levels):
    aliases = doubling(f"#l0 = {first}", step, levels)
    Path("m.mlir").write_text(aliases + function("main", f"{NEGATE} loc(#l{levels})"))
    assert within_little_memory("tpuc", "m.mlir").returncode == 0


@pytest.mark.parametrize(
    ("name", "start", "command", "message"),
    [
        ("t.toml", b"", "tpuc m.mlir --target", "at most 16 MiB"),
        ("s.toml", b"", "tpusim regress", "at most 16 MiB"),
        ("s.toml", b"", "tpusim sweep", "at most 1 MiB"),
        ("t.csv", b"", "tpuc", "at most 16 MiB"),
        ("m.bin", b"", "tpusim run", "not a .tpux"),
        ("x.safetensors", struct.pack("<Q", 1 << 30), "tpusim run m.tpux --input", "longer than"),
    ],
)
def test_a_huge_file_is_refused_unread(workspace, name, start, command, message):
    Path("m.mlir").write_text(function("main", NEGATE))
    succeed("tpuc", "m.mlir")
    with Path(name).open("wb") as file:
        file.write(start)
        file.truncate(4 << 30)
    assert message in refusal_of(*command.split(), name)


def test_a_sweep_does_not_read_a_huge_table(workspace):
    with Path("t.csv").open("wb") as file:
        file.truncate(4 << 30)
    Path("s.toml").write_text("[[model]]\npath = 't.csv'")
    assert "at most 16 MiB" in refusal_of("tpusim", "sweep", "s.toml")


def test_an_endless_target_file_is_refused():
    assert "at most 16 MiB" in refusal_of("tpusim", "targets", "/dev/zero")


def test_an_input_that_cannot_fit_is_not_unpacked(workspace):
    Path("m.mlir").write_text(function("main", NEGATE))
    succeed("tpuc", "m.mlir")
    header = io.BytesIO()
    description = {"descr": "<f4", "fortran_order": False, "shape": (100 << 20,)}
    np.lib.format.write_array_header_1_0(header, description)
    with (
        zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("arg0.npy", "w") as member,
    ):
        member.write(header.getvalue())
        for _ in range(400):
            member.write(bytes(1 << 20))
    run = ["tpusim", "run", "--input=x.npz", "--set=hbm.gib=0.25"]
    assert "unpacks to more than there is room for" in refusal_of(*run, "m.tpux")
    Path("large.mlir").write_text(function("main", NEGATE).replace("<4x", f"<{100 << 20}x"))
    succeed("tpuc", "large.mlir")
    assert "GiB of HBM" in refusal_of(*run, "large.tpux")
