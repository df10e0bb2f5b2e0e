"""Whatever is done to a model's file, tpuc ends with status 0 or 2."""

import functools
import random
import re
import subprocess

import jax
import pytest
from jax.sharding import AbstractMesh
from support import BIN, FORMS, LLVM_BIN, fail, seeds, spell
from test_jax_programs import CASES as JAX_CASES
from test_linalg_programs import BUFFERIZE, MATMUL, upstream
from test_random_graphs import make_case
from test_random_linalg import RandomProgram
from test_random_sharding import ShardedGraph
from test_stablehlo import CASES, function_of

from bench import collectives

WORD = re.compile(r"-?\d+|[%@#A-Za-z_][\w.-]*?(?=x\d|x[fiu]|[^\w.-])|\S")
NUMBERS = ["0", "1", "-1", "2", "3", "64", "2147483648", "9223372036854775807", "?"]


@functools.lru_cache(1)
def model(seed):
    choose = random.Random(seed)
    match seed % 5:
        case 0:
            return function_of(*choose.choice(list(CASES.values())[:22]))
        case 1:
            program = RandomProgram(choose)
            arguments = [f"%x{i}: {program.type(s)}" for i, (s, _) in enumerate(program.inputs)]
            name, shape = program.values[-1]
            head = f"func.func @main({', '.join(arguments)}) -> {program.type(shape)} {{"
            return "\n".join([head, *program.lines, f"return {name} : {program.type(shape)} }}"])
        case 2 if seed % 4 == 0:
            return upstream(MATMUL, BUFFERIZE, *["--convert-linalg-to-loops"] * (seed % 8 // 4))
        case 2 if seed % 4 == 1:
            function, *args = choose.choice(list(JAX_CASES.values())[2:])
            with jax.enable_x64(False):
                return spell(choose.choice(FORMS[1:]), function, *args)
    function, inputs = make_case(seed)
    return re.sub(r"loc\(#\w+\)|#loc\d* = .*", "", spell(choose.choice(FORMS), function, *inputs))


def mutated(text, choose):
    """Swapping a word for one of its kind gets past the parser most often."""
    words = list(WORD.finditer(text))
    old = choose.choice([word for word in words if word[0][-1].isalnum()])
    if old[0].lstrip("-").isdigit():
        new = choose.choice(NUMBERS)
    else:
        new = choose.choice([word[0] for word in words if word[0][0] == old[0][0]])
    match choose.randrange(8):
        case 0:
            return re.sub(rf"(?<![\d%]){re.escape(old[0])}(?!\d)", new, text)
        case 1:
            return text[: old.start()] + text[old.end() :].lstrip(", x")
        case 2:
            return f"{text[: old.end()]}, {new}{text[old.end() :]}"
    return text[: old.start()] + new + text[old.end() :]


def compile_anyhow(path, *flags):
    done = subprocess.run(
        [BIN / "tpuc", path, *flags], capture_output=True, timeout=120, check=False
    )
    assert done.returncode in (0, 2), path
    assert done.returncode == 0 or b"tpuc: error: " in done.stderr


@pytest.mark.parametrize("seed", seeds(20))
def test_random_changes_to_text(workspace, seed):
    choose = random.Random(seed)
    for attempt in range(12):
        (workspace / f"{attempt}.mlir").write_text(mutated(model(seed), choose))
        compile_anyhow(workspace / f"{attempt}.mlir")


@pytest.mark.parametrize("seed", [seed for seed in seeds(9) if seed % 10 != 9])
def test_random_changes_to_sharded_text(workspace, seed):
    choose, mesh = random.Random(seed), AbstractMesh((2, 2), ("a", "b"))
    if seed % 3:
        text = spell(
            "pretty", lambda *xs: ShardedGraph(seed, xs, mesh).build(), *make_case(seed)[1]
        )
    else:
        text = collectives.program(choose.choice(collectives.PATTERNS), [[0, 1], [2, 3]], [4, 6])
    for attempt in range(12):
        plain = re.sub(r"loc\(#\w+\)|#loc\d* = .*", "", text)
        (workspace / f"{attempt}.mlir").write_text(mutated(plain, choose))
        compile_anyhow(workspace / f"{attempt}.mlir", *["--auto-shard"] * (attempt % 2))


@pytest.mark.parametrize("seed", seeds(4))
def test_random_changes_to_bytecode(workspace, seed):
    choose = random.Random(seed)
    command = [LLVM_BIN / "mlir-opt", "--emit-bytecode"]
    whole = subprocess.check_output(command, input=model(seed * 5 + 1).encode())
    for attempt in range(12):
        changed = bytearray(whole)
        changed[choose.randrange(len(whole))] ^= 1 << choose.randrange(8)
        (workspace / f"{attempt}.mlirbc").write_bytes(changed)
        compile_anyhow(workspace / f"{attempt}.mlirbc")


@pytest.mark.parametrize("opening", ["(", "[", "tuple<", "loc(", "{a = "])
def test_deep_nesting(workspace, opening):
    (workspace / "m.mlir").write_text("#a = " + opening * 100_000)
    assert "m.mlir:1: brackets are nested" in fail(2, "tpuc", "m.mlir")
