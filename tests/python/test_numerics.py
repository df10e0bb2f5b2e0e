"""What the MXU's precision means, and the counters of known cases."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from support import ROOT, assert_close, check_counters, simulate, stablehlo

import tpusim


def spec(*shape, dtype=jnp.bfloat16):
    return jax.ShapeDtypeStruct(shape, dtype)


def timed(function, *arguments, **options):
    counters = tpusim.compile(stablehlo(function, *arguments), **options).time()
    check_counters(counters)
    return counters


@pytest.mark.parametrize("target", ["tpu-v5e", "tpu-v6e"])
def test_default_precision_gives_a_real_tpus_digits(target):
    """As printed in a public report, number 9973 of jax-ml/jax."""
    a = np.array([[0.3744, 0.1656], [0.4707, 0.1663]], np.float32)
    b = np.array([[0.3946, 0.1186], [0.1569, 0.3145]], np.float32)
    result = simulate(stablehlo(jnp.dot, a, b), [a, b], precision="default", target=target)
    expected = np.array([[0.17405128, 0.09669876], [0.21180916, 0.10805416]], np.float32)
    np.testing.assert_array_equal(result.outputs[0], expected)


def test_each_precision_costs_its_passes_and_gains_its_bits():
    a, b = np.random.default_rng(0).normal(size=(2, 512, 512)).astype(np.float32)
    exact = a.astype(np.float64) @ b
    for precision, passes, least, most in [
        ("default", 1, 1e-3, 1e-2),
        ("high", 3, 1e-6, 3e-5),
        ("highest", 6, 0, 1e-6),
    ]:
        result = simulate(stablehlo(jnp.dot, a, b), [a, b], precision=precision, target="tpu-v5e")
        assert least < np.abs(result.outputs[0] - exact).max() / np.abs(exact).max() < most
        assert result.counters["mxu"]["useful_macs"] == 512**3
        assert result.counters["breakdown"]["mxu"] >= passes * 512**3 / (4 * 128 * 128)


def test_an_op_may_ask_for_more_precision_than_the_flag():
    a = np.full((1, 1), 1 + 2**-12, np.float32)
    text = stablehlo(lambda x, y: jnp.dot(x, y, precision="highest"), a, a)
    assert simulate(text, [a, a], precision="default").outputs[0] == a * a


def test_a_product_and_sum_written_apart_keep_f32():
    x, w = np.full((4, 8), 1 + 2**-12, np.float32), np.ones(8, np.float32)
    result = simulate(stablehlo(lambda x, w: (x * w).sum(1), x, w), [x, w], precision="default")
    np.testing.assert_array_equal(result.outputs[0], x.sum(1))


def test_infinity_survives_the_extra_passes():
    a, b = np.array([[np.inf, 1]], np.float32), np.array([[1.001, 2], [3, 4]], np.float32)
    assert_close(simulate(stablehlo(jnp.dot, a, b), [a, b]).outputs, [a @ b])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint64"])
def test_integer_outer_product_is_exact(dtype):
    a, b = np.array([[3], [0], [1], [2]], dtype), np.array([[0, 2, 2, 3]], dtype)
    assert_close(simulate(stablehlo(jnp.dot, a, b), [a, b]).outputs, [a @ b])


def test_the_hand_written_matmul():
    generator = np.random.default_rng(0)
    a, b = (generator.normal(size=(n, 128)).astype(ml_dtypes.bfloat16) for n in (1024, 128))
    result = simulate(ROOT / "examples/matmul.s", [a, b], target="tpu-v5e")
    assert_close(result.outputs, [a.astype(np.float32) @ b.astype(np.float32)])


def test_a_large_gemm_nears_the_peak():
    counters = tpusim.compile(ROOT / "examples/gemm.mlir", target="tpu-v5e").time()
    assert 0.9 < counters["mxu"]["utilization"] <= 1


def test_one_row_is_faster_and_leaves_the_mxu_idle():
    one, many = (timed(jnp.dot, spec(m, 768), spec(768, 256)) for m in (1, 256))
    assert one["cycles"] < many["cycles"]
    assert one["mxu"]["utilization"] < 0.01


def test_useful_macs_leave_out_the_arrays_padding():
    assert timed(jnp.dot, spec(4, 4), spec(4, 4))["mxu"]["useful_macs"] == 64
    counters = timed(
        lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME"),
        spec(1, 2048, 7, 7),
        spec(2048, 2048, 3, 3),
    )
    assert counters["mxu"]["useful_macs"] == 1_849_688_064


def test_a_huge_gemm_is_a_small_program():
    program = tpusim.compile(stablehlo(jnp.dot, spec(16384, 16384), spec(16384, 16384)))
    assert program.disassemble().count("\n") < 400
    assert program.time()["mxu"]["useful_macs"] == 2**42


def test_attention_fits_a_small_chip():
    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 384, 64)).astype(np.float32)

    def attend(q, k, v):
        return jax.nn.softmax(q @ k.mT / 8) @ v

    small = {"mxu.size": 32, "vmem.mib": 1}
    result = simulate(stablehlo(attend, q, k, v), [q, k, v], set=small)
    assert_close(result.outputs, [attend(q, k, v)])


def test_a_preset_runs_with_sixteen_cores():
    assert timed(jnp.dot, spec(512, 512), spec(512, 512), set={"cores": 16})["cycles"] > 0


def test_a_body_with_more_scalars_than_registers_spills():
    x = np.arange(3, dtype=np.int32)
    count, tensor = 300, "tensor<3xi32>"
    made = [f"%v{i + 1} = arith.muli %v{i}, %v{i // 2} : i32" for i in range(count)]
    used = [f"%s{i + 1} = arith.addi %s{i}, %v{count - i} : i32" for i in range(count)]
    text = f"""func.func @main(%x: {tensor}) -> {tensor} {{
      %y = linalg.map ins(%x : {tensor}) outs(%x : {tensor}) (%v0: i32, %old: i32) {{
        %s0 = arith.constant 0 : i32
        {" ".join(made + used)}
        linalg.yield %s{count} : i32
      }}
      return %y : {tensor}
    }}"""
    values = [x + 3]
    for i in range(count):
        values.append(values[i] * values[i // 2])
    result = simulate(text, [x + 3])
    assert_close(result.outputs, [sum(values[1:])])
    assert "vector registers" in result.counters["kernels"][0]["reason"]
