"""Ways to run a program, on the simulator and on the oracles."""

import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np

import tpusim

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build" / "bin"
LLVM_BIN = Path("/usr/lib/llvm-22/bin")


# TPUSIM_SEEDS=100:5000 makes a long round of the random tests.
def seeds(count):
    first, _, last = os.environ.get("TPUSIM_SEEDS", f"0:{count}").partition(":")
    return range(int(first), int(last))


# Presets, and machines that no one would build.
TARGETS = [
    {"target": "tpu-v6e"},
    {"target": "tpu-v5e"},
    {"target": "tpu-v4", "set": {"cores": 3, "vector.lanes": 8, "vmem.mib": 1 / 32}},
    {"target": "tpu-v5e", "set": {"mxu.size": 32, "vmem.mib": 1}},
    {"set": {"mxu.size": 8, "mxu.count": 3, "vector.lanes": 8, "vector.sublanes": 2,
             "vmem.mib": 1 / 64, "hbm.latency_ns": 5, "dma.startup_cycles": 1}},
    {"set": {"mxu.size": 5, "mxu.count": 1, "mxu.int8_speedup": 0, "vector.lanes": 3,
             "vector.sublanes": 1, "vector.registers": 16, "vmem.mib": 1 / 64, "dma.engines": 1,
             "hbm.latency_ns": 0, "dma.startup_cycles": 0, "dma.queue_depth": 2}},
    {"target": "tpu-v2", "set": {"vector.lanes": 8, "vmem.kernel_budget_mib": 1 / 64}},
]  # fmt: skip


def random_target(choose):
    if choose.random() < 0.5:
        return choose.choice(TARGETS)
    settings = {
        "cores": [1, 1, 2, 3], "mxu.size": [4, 7, 16, 128], "mxu.count": [1, 2, 3],
        "vector.lanes": [2, 5, 16, 128], "vector.sublanes": [1, 3, 8], "dma.engines": [1, 2, 4],
        "vmem.mib": [1 / 4, 1, 16],
    }  # fmt: skip
    return {"set": {key: choose.choice(values) for key, values in settings.items()}}


FORMS = ["pretty", "generic", "hlo", "optimized hlo"]

MLIR_TYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "ui8": np.uint8,
    "ui16": np.uint16,
    "ui32": np.uint32,
    "ui64": np.uint64,
}


def tensor_type(shape, element):
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"


def type_of(array):
    element = next(name for name, dtype in MLIR_TYPES.items() if array.dtype == dtype)
    return tensor_type(array.shape, element)


def stablehlo(function, *arguments, **options):
    import jax

    exported = jax.export.export(jax.jit(function, **options), platforms=["tpu"])
    return exported(*arguments).mlir_module()


def spell(form, function, *arguments, **options):
    """A JAX function as text, in one of FORMS."""
    import jax

    options["keep_unused"] = True
    if form == "pretty":
        return stablehlo(function, *arguments, **options)
    traced = jax.jit(function, **options).trace(*arguments)
    if form == "optimized hlo":
        return traced.lower().compile().as_text()
    lowered = traced.lower(lowering_platforms=("tpu",))
    if form == "hlo":
        return lowered.as_text("hlo", debug_info=True)
    return lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)


def run_xla(text, inputs):
    """Runs StableHLO text on XLA:CPU."""
    import jax
    from jax.extend.backend import get_backend

    program = get_backend().compile_and_load(text, jax.devices()[:1])
    return [np.asarray(x) for x in program.execute([jax.device_put(x) for x in inputs])]


def tool(name, *arguments, cwd=None):
    return subprocess.run(
        [BIN / name, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, check=False
    )


def succeed(*command):
    done = tool(*command)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def fail(status, *command):
    """Returns the error's first line."""
    done = tool(*command)
    assert done.returncode == status, done.stderr
    return done.stderr.splitlines()[0]


def check_counters(counters):
    """What holds for every run: the sums, and no rate above the peak."""
    assert sum(kernel["cycles"] for kernel in counters["kernels"]) == counters["cycles"]
    assert sum(counters["work"].values()) == sum(counters["phases"].values()) == counters["cycles"]
    assert sum(m["cycles"] for m in counters["modules"] if m["depth"] == 0) == counters["cycles"]
    for kernel in counters["kernels"]:
        lines = kernel.get("lines", {"": kernel}).values()
        assert sum(line["cycles"] for line in lines) == kernel["cycles"]
    for part in [counters, *counters["kernels"]]:
        assert sum(part["breakdown"].values()) == part["cycles"]
        for unit in part["units"].values():
            assert unit["busy"] + sum(unit["stalls"].values()) == part["cycles"]
        assert part["mxu"]["useful_macs"] <= part["mxu"]["padded_macs"]
    assert counters["mxu"]["utilization"] <= 1
    assert counters["hbm"]["utilization"] <= 1
    assert counters["roofline"]["distance"] >= 1


def scalar_share(counters):
    scalar = sum(k["cycles"] for k in counters["kernels"] if k["tier"] == "scalar")
    return scalar / counters["cycles"]


def simulate(
    source, inputs, *, precision="highest", flags=(), timing_needs_inputs=False,
    timing_needs_values=False, **options,
):  # fmt: skip
    """Runs with values, and checks that a timing-only run counts the same.

    Where kernels compute what decides a branch, there is no such run to compare with, and the
    caller must expect that with `timing_needs_values`.
    """
    program = tpusim.compile(
        source, matmul_precision=precision, flags=["--verify-each", *flags], **options
    )
    result = program.run(*inputs)
    check_counters(result.counters)
    timed = program.time(
        *(inputs if timing_needs_inputs or timing_needs_values else ()), all_chips=True
    )
    assert timed["mode"] == ("values" if timing_needs_values else "timing")
    if not timing_needs_values:
        assert timed == result.counters | {"mode": "timing"}
    return result


def assert_close(actual, expected, tolerance=1e-5):
    """Integers are equal. A float may be off by `tolerance` times its output's largest magnitude.

    That holds however small the output is, so an output of zeros must be exact.
    """
    assert len(actual) == len(expected)
    for got, want in zip(actual, map(np.asarray, expected), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
            continue
        got, want = got.astype(np.float64), want.astype(np.float64)
        scale = np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)


_TO_LLVM = """builtin.module(
    func.func(convert-elementwise-to-linalg, linalg-generalize-named-ops),
    empty-tensor-to-alloc-tensor,
    one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops
                       function-boundary-type-conversion=identity-layout-map},
    convert-linalg-to-loops, expand-strided-metadata, lower-affine, arith-expand,
    convert-math-to-funcs, convert-scf-to-cf, convert-math-to-llvm, convert-math-to-libm,
    convert-to-llvm, reconcile-unrealized-casts)"""


def run_mlir_runner(text, inputs, results):
    """Runs `@main` of linalg text by plain loops. `results` lists (shape, element) pairs."""
    lines = []
    for i, array in enumerate(inputs):
        values = f'"0x{array.tobytes().hex()}"' if array.size else ""
        if array.dtype == np.bool_:
            values = str(array.tolist()).lower()
        lines.append(f"%in{i} = arith.constant dense<{values}> : {type_of(array)}")
    types = [tensor_type(*result) for result in results]
    lines.append(
        f"%out:{len(types)} = call @main({', '.join(f'%in{i}' for i in range(len(inputs)))}) : "
        f"({', '.join(map(type_of, inputs))}) -> ({', '.join(types)})"
    )
    sizes = [int(np.prod(shape)) * np.dtype(MLIR_TYPES[e]).itemsize for shape, e in results]
    for i, (result, size) in enumerate(zip(types, sizes, strict=True)):
        memref = result.replace("tensor", "memref")
        lines.append(f"""
          %dense{i} = memref.alloc() : {memref}
          bufferization.materialize_in_destination %out#{i} in writable %dense{i}
              : ({result}, {memref}) -> ()
          %start{i} = memref.extract_aligned_pointer_as_index %dense{i} : {memref} -> index
          %size{i} = arith.constant {size} : index
          call @write(%stdout, %start{i}, %size{i}) : (i32, index, index) -> ()""")
    module = f"""{text}
      func.func private @write(i32, index, index)
      func.func @drive() {{
        %stdout = arith.constant 1 : i32
        {chr(10).join(lines)}
        return
      }}"""
    lower = [LLVM_BIN / "mlir-opt", f"--pass-pipeline={_TO_LLVM}"]
    run = [LLVM_BIN / "mlir-runner", "-e", "drive", "--entry-point-result=void", "-O0",
           f"--shared-libs={LLVM_BIN}/../lib/libmlir_c_runner_utils.so.22.1"]  # fmt: skip
    data = module.encode()
    for command in (lower, run):
        done = subprocess.run(command, input=data, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        data = done.stdout

    arrays = []
    for (shape, element), size in zip(results, sizes, strict=True):
        array = np.frombuffer(data[:size], np.uint8)
        arrays.append((array & 1 if element == "i1" else array).view(MLIR_TYPES[element]))
        arrays[-1], data = arrays[-1].reshape(shape), data[size:]
    return arrays
