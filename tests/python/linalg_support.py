import numpy as np
from support import MLIR_TYPES, TARGETS, assert_close, run_mlir_runner, simulate, tensor_type

SMALL_VMEM = TARGETS[4]


def random_array(generator, shape, element):
    real = "f" in element
    values = generator.normal(size=shape) if real else generator.integers(-50, 50, shape)
    return np.asarray(values).astype(MLIR_TYPES[element])


def check(body, inputs, results, target=SMALL_VMEM, *, tolerance=1e-5):
    """`body` defines %r0, %r1, ... from %x0, %x1, ...; both lists hold (shape, element)."""
    arguments = ", ".join(f"%x{i}: {tensor_type(*spec)}" for i, spec in enumerate(inputs))
    types = ", ".join(tensor_type(*spec) for spec in results)
    names = ", ".join(f"%r{i}" for i in range(len(results)))
    text = f"func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}"
    generator = np.random.default_rng(0)
    arrays = [random_array(generator, *spec) for spec in inputs]
    expected = run_mlir_runner(text, arrays, results)
    for flags in (["--force-scalar"], []):
        result = simulate(
            text,
            arrays,
            flags=flags,
            timing_needs_inputs=True,
            **target,
        )
        assert_close(result.outputs, expected, tolerance)
    return result.counters
