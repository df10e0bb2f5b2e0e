"""Pallas kernels, against Pallas's interpreter or plain JAX."""

import functools

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from pallas_support import check, in_32_bits, normal, pallas_call  # noqa: F401
from support import FORMS, assert_close, simulate, spell

import tpusim

like = jax.ShapeDtypeStruct
ANY = pl.BlockSpec(memory_space=pl.ANY)
SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)
CHIPS = [
    {"target": "tpu-v6e"},
    {"target": "tpu-v4"},
    {"target": "tpu-v5e", "set": {"mxu.size": 48, "vector.lanes": 16, "dma.engines": 1}},
]


def semantics(*kinds):
    return pltpu.CompilerParams(dimension_semantics=kinds)


def add(x, y):
    def add_blocks(x_ref, y_ref, o_ref):
        o_ref[...] = x_ref[...] + y_ref[...]

    block = pl.BlockSpec((8, 128), lambda i, j: (i, j))
    grid = (pl.cdiv(x.shape[0], 8), pl.cdiv(x.shape[1], 128))
    return pallas_call(
        add_blocks, like(x.shape, x.dtype), grid=grid, in_specs=[block, block], out_specs=block,
        compiler_params=semantics("parallel", "parallel"),
    )(x, y)  # fmt: skip


def matmul(a, b, blocks=(128, 128, 128), activation=jax.nn.gelu):
    def matmul_blocks(a_ref, b_ref, o_ref, acc_ref):
        @pl.when(pl.program_id(2) == 0)
        def _():
            acc_ref[...] = jnp.zeros_like(acc_ref)

        acc_ref[...] += jnp.dot(a_ref[...], b_ref[...], preferred_element_type=jnp.float32)

        @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
        def _():
            o_ref[...] = activation(acc_ref[...]).astype(o_ref.dtype)

    (m, k), n, (bm, bk, bn) = a.shape, b.shape[1], blocks
    return pallas_call(
        matmul_blocks, like((m, n), a.dtype), grid=(m // bm, n // bn, k // bk),
        in_specs=[pl.BlockSpec((bm, bk), lambda i, j, k: (i, k)),
                  pl.BlockSpec((bk, bn), lambda i, j, k: (k, j))],
        out_specs=pl.BlockSpec((bm, bn), lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((bm, bn), jnp.float32)],
        compiler_params=semantics("parallel", "parallel", "arbitrary"),
    )(a, b)  # fmt: skip


@pytest.mark.parametrize("chip", CHIPS)
def test_add_with_edge_blocks(chip):
    counters = check(add, normal(20, 300), normal(20, 300, seed=1), **chip)
    (kernel,) = counters["kernels"]
    assert (kernel["name"], kernel["tier"]) == ("add_blocks", "vector")
    assert kernel["source"].startswith("pallas_support.py:")
    assert counters["hbm"]["read_bytes"] == 2 * 20 * 300 * 4


@pytest.mark.parametrize("chip", CHIPS)
def test_matmul_moves_what_its_blocks_ask_for(chip):
    counters = check(matmul, normal(256, 384), normal(384, 512), **chip)
    assert counters["mxu"]["useful_macs"] == 256 * 384 * 512
    assert counters["hbm"]["read_bytes"] == (2 * 4 * 3) * 2 * 128 * 128 * 4


def test_parallel_dimensions_go_to_both_cores():
    inputs = normal(512, 512), normal(512, 512, seed=1)
    one, two = (check(matmul, *inputs, target="tpu-v4", set={"cores": n}) for n in (1, 2))
    assert two["cycles"] < 0.7 * one["cycles"]


@pytest.mark.parametrize(("blocks", "measured_ms"), [((128,) * 3, 11.8), ((512, 1024, 1024), 0.89)])
def test_block_size_shows_as_on_a_v5e(blocks, measured_ms):
    """The measurements are from JAX's tutorial on matrix multiplication in Pallas."""
    function = jax.jit(functools.partial(matmul, blocks=blocks, activation=lambda x: x))
    operand = like((4096, 4096), jnp.bfloat16)
    simulated_ms = tpusim.compile(function, (operand, operand), target="tpu-v5e").time()["time_us"]
    assert 1 / 1.5 < simulated_ms / 1000 / measured_ms < 1.5


def test_softmax_with_a_squeezed_dimension():
    def softmax(x_ref, o_ref):
        weights = jnp.exp(x_ref[...] - x_ref[...].max(-1, keepdims=True))
        o_ref[...] = weights / weights.sum(-1, keepdims=True)

    x, block = normal(3, 32, 200), pl.BlockSpec((None, 16, 200), lambda b, i: (b, i, 0))
    check(pallas_call(softmax, x, grid=(3, 2), in_specs=[block], out_specs=block), x)


@pytest.mark.parametrize("chip", CHIPS[:2])
def test_block_sparse_matmul_with_a_dynamic_grid(chip):
    def sparse(rows, columns, blocks_ref, x_ref, _, o_ref):
        step = pl.program_id(0)

        @pl.when((step == 0) | (rows[step] != rows[jnp.maximum(step - 1, 0)]))
        def _():
            o_ref[...] = jnp.zeros_like(o_ref)

        o_ref[...] += blocks_ref[...] @ x_ref[...]

    def multiply(count, rows, columns, blocks, x):
        spec = pltpu.PrefetchScalarGridSpec(
            2, (count,),
            [pl.BlockSpec((None, 8, 128), lambda s, rows, columns: (s, 0, 0)),
             pl.BlockSpec((128, 128), lambda s, rows, columns: (columns[s], 0)), ANY],
            pl.BlockSpec((8, 128), lambda s, rows, columns: (rows[s], 0)),
        )  # fmt: skip
        zeros = jnp.zeros((32, 128))
        call = pallas_call(sparse, zeros, grid_spec=spec, input_output_aliases={4: 0})
        return call(rows, columns, blocks, x, zeros)

    def dense(count, rows, columns, blocks, x):
        matrix = np.zeros((4, 8, 3, 128), np.float32)
        matrix[rows[:count], :, columns[:count]] = blocks[:count]
        return matrix.reshape(32, 384) @ x

    places = np.int32([0, 0, 2, 3, 3]), np.int32([0, 2, 2, 1, 2])
    for count in (0, 4):
        inputs = np.array(count, np.int32), *places, normal(5, 8, 128), normal(384, 128)
        check(multiply, *inputs, reference=dense, **chip)


@pytest.mark.parametrize("form", FORMS[:3])
def test_in_a_graph_with_a_loop(form):
    def double(x_ref, o_ref):
        o_ref[...] = 2 * x_ref[...]

    def model(x, w):
        step = pallas_call(double, x, input_output_aliases={0: 0})
        y = lax.fori_loop(0, 3, lambda _, y: add(step(y), x), jnp.tanh(x @ w))
        return add(y.T[:16], y.T[16:32]).sum(0), step(x), x

    x, w = normal(16, 128), normal(128, 128)
    y = functools.reduce(lambda y, _: 2 * y + x, range(3), np.tanh(x @ w))
    outputs = simulate(spell(form, model, x, w), [x, w]).outputs
    assert_close(outputs, [y[:, :32].sum(1), 2 * x, x])


def test_notes_survive_the_file_and_the_assembler(workspace):
    x = normal(8, 256)
    tpusim.compile(jax.jit(add), (x, x)).save("add.tpux")
    text = tpusim.load("add.tpux").disassemble()
    assert '.note "test_pallas.py:' in text
    (workspace / "add.s").write_text(text)
    assert tpusim.compile("add.s").disassemble() == text


def test_a_jitted_function_takes_its_arguments_as_jax_does():
    function = jax.jit(lambda p, unused, n: add(p["b"], -p["a"]) * n, static_argnums=2)
    arguments = {"b": normal(8, 128), "a": normal(8, 128, seed=1)}, normal(3), 4
    outputs = tpusim.compile(function, arguments).run(*arguments).outputs
    assert_close(outputs, [(arguments[0]["b"] - arguments[0]["a"]) * 4])


def test_explicit_copies_overlap_with_work():
    def total(x_hbm, o_hbm, buffers, result, semaphores, *, ahead):
        def copy(i):
            source = x_hbm.at[pl.ds(i * 256, 256)]
            return pltpu.make_async_copy(source, buffers.at[i % 2], semaphores.at[i % 2])

        def step(i, sums):
            pl.when(i + ahead < 8)(copy(i + ahead).start)
            copy(i).wait()
            return sums + jnp.sin(buffers[i % 2]).sum(0, keepdims=True)

        pl.when(ahead == 1)(copy(0).start)
        result[...] = lax.fori_loop(0, 8, step, jnp.zeros((1, 512)))
        pltpu.sync_copy(result, o_hbm)

    def call(ahead):
        return pallas_call(
            functools.partial(total, ahead=ahead), like((1, 512), jnp.float32),
            in_specs=[ANY], out_specs=ANY,
            scratch_shapes=[pltpu.VMEM((2, 256, 512), jnp.float32),
                            pltpu.VMEM((1, 512), jnp.float32), pltpu.SemaphoreType.DMA((2,))],
        )  # fmt: skip

    x = normal(2048, 512)
    late, early = (check(call(n), x, reference=lambda x: np.sin(x).sum(0)[None]) for n in (0, 1))
    assert early["cycles"] < late["cycles"]


def test_copies_within_hbm_and_of_dynamic_sizes_in_place():
    def update(place, new, _, cache, semaphore):
        source, dest = new.at[pl.ds(0, place[1])], cache.at[pl.ds(place[0], place[1])]
        pltpu.async_copy(source, dest, semaphore).wait()

    def expected(place, new, cache):
        return np.concatenate([cache[: place[0]], new[: place[1]], cache[place.sum() :]])

    cache = normal(3000, 128)
    call = pallas_call(
        update, cache, in_specs=[SMEM, ANY, ANY], out_specs=ANY, input_output_aliases={2: 0},
        scratch_shapes=[pltpu.SemaphoreType.DMA],
    )  # fmt: skip
    for place in ([8, 1504], [16, 0]):
        check(call, np.int32(place), normal(2048, 128, seed=1), cache, reference=expected)


def test_one_wait_for_several_copies_and_scoped_scratch():
    def gather(order, x_hbm, o_ref):
        def scoped(semaphore, count):
            for i in range(4):
                pltpu.async_copy(x_hbm.at[order[i]], o_ref.at[i], semaphore)
            pltpu.make_async_copy(o_ref, o_ref, semaphore).wait()
            pl.semaphore_signal(count, 3)
            pl.semaphore_wait(count, 3)

        pl.run_scoped(scoped, pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.REGULAR)

    call = pallas_call(gather, like((4, 8, 128), jnp.float32), in_specs=[SMEM, ANY])
    check(call, np.int32([5, 0, 0, 3]), normal(6, 8, 128), reference=lambda order, x: x[order])


def test_a_pipeline_inside_a_kernel():
    def scale(x_ref, o_ref):
        o_ref[...] = x_ref[...] * 3

    block = pl.BlockSpec((8, 128), lambda i, j: (i, j))
    inner = pltpu.emit_pipeline(scale, grid=(4, 2), in_specs=[block], out_specs=[block])
    x = normal(32, 256)
    call = pallas_call(lambda x, o: inner(x, o), x, in_specs=[ANY], out_specs=ANY)
    check(call, x, reference=lambda x: 3 * x)


def test_scalars_in_smem_and_loops_that_depend_on_them():
    def collatz(start, x_ref, steps, o_ref, seen):
        def step(state):
            n, count, x = state
            seen[0] = jnp.maximum(seen[0], n)
            x = lax.cond(n % 2 == 0, lambda: x / 2, lambda: x + n.astype(jnp.float32))
            return jnp.where(n % 2 == 0, n // 2, 3 * n + 1), count + 1, x

        seen[0] = 0
        _, steps[0], o_ref[...] = lax.while_loop(
            lambda s: s[0] > 1, step, (start[0], 0, x_ref[...])
        )
        steps[1] = seen[0]

    x = normal(8, 128)
    call = pallas_call(
        collatz, (like((2,), jnp.int32), x), in_specs=[SMEM, pl.BlockSpec()],
        out_specs=(SMEM, pl.BlockSpec()), scratch_shapes=[pltpu.SMEM((1,), jnp.int32)],
    )  # fmt: skip
    check(call, np.int32([7]), x)


def test_windows_that_overlap():
    def stencil(x_ref, o_ref):
        o_ref[...] = x_ref[7:15] + x_ref[8:16]

    window = pl.BlockSpec((pl.Element(16, (8, 0)), pl.Element(128)), lambda i: (8 * i, 0))
    x, block = normal(32, 128), pl.BlockSpec((8, 128), lambda i: (i, 0))
    call = pallas_call(stencil, x, grid=(4,), in_specs=[window], out_specs=block)
    check(lambda x: call(x)[1:], x, reference=lambda x: x[1:] + x[:-1])


def iota(dim):
    return lax.broadcasted_iota(jnp.int32, (16, 128), dim)


EXPRESSIONS = {
    "transposed products": lambda x, n: x @ (x.T @ x),
    "batched product": lambda x, n: jnp.einsum("bik,bjk->bij", *[x.reshape(2, 8, 128)] * 2),
    "int8 product": lambda x, n: jnp.dot(
        *(lambda q: (q, q.T))((9 * x).astype(jnp.int8)), preferred_element_type=jnp.int32
    ),
    "reductions": lambda x, n: x.min(0, keepdims=True) + x.max(1, keepdims=True) * x.sum(),
    "argmax": lambda x, n: jnp.argmax(jnp.round(x), 1, keepdims=True) + jnp.argmin(x, 0),
    "masks": lambda x, n: jnp.where((iota(0) + n >= iota(1)) | ~(x < 1), x, -jnp.inf),
    "bools": lambda x, n: (x > 0) ^ jnp.isfinite(1 / jnp.round(x)),
    "pieces": lambda x, n: jnp.concatenate([x[8:, 64:], jnp.tile(x[:4, :32], (2, 2))], 1),
    "padding": lambda x, n: jnp.pad(x[:8, :100], ((0, 8), (3, 25)), constant_values=2.0),
    "rolls": lambda x, n: pltpu.roll(x, 3, 0) + 2 * pltpu.roll(x, n, 1),
    "strided roll": lambda x, n: pltpu.roll(x, 1, 1, stride=2, stride_axis=0),
    "gather": lambda x, n: jnp.take_along_axis(x, iota(1) * n % 128, 1),
    "narrowing bitcast": lambda x, n: pltpu.bitcast(x, jnp.int16).astype(jnp.int32),
    "widening bitcast": lambda x, n: pltpu.bitcast(x.astype(jnp.bfloat16), jnp.int32),
    "functions": lambda x, n: jax.nn.sigmoid(x) * lax.rsqrt(x * x + 1) + jnp.exp2(x) - x**3,
    "integers": lambda x, n: (iota(1) - 70) // n + (iota(0) << 3) % 5 + jnp.sign(iota(0) - n),
    "unsigned": lambda x, n: jnp.maximum(pltpu.bitcast(x, jnp.uint32) >> 3, 1 << 28),
    "one element": lambda x, n: x * x[3, 5] + pl.reciprocal(x * x + 1),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expression(name):
    def body(n_ref, x_ref, o_ref):
        o_ref[...] = EXPRESSIONS[name](x_ref[...], n_ref[0])

    x, n = normal(16, 128), np.int32([5])
    result = jax.eval_shape(EXPRESSIONS[name], x, n[0])
    call = pallas_call(body, result, in_specs=[SMEM, pl.BlockSpec()])
    check(call, n, x)


def test_strided_masked_and_packed_accesses():
    def body(x_ref, o_ref, words_ref):
        o_ref[...] = jnp.ones_like(o_ref)
        o_ref[pl.ds(1, 8, 2), :] = x_ref[pl.ds(0, 8, 2), :].astype(jnp.float32)
        pltpu.store(o_ref, o_ref[...] * 2, mask=iota(1) < 50)
        words_ref[...] = x_ref.bitcast(jnp.int32)[...]

    def expected(x):
        result = np.ones((16, 128), np.float32)
        result[1::2] = x[::2]
        result[:, :50] *= 2
        return result, x.reshape(8, 2, 128).transpose(0, 2, 1).copy().view(np.int32)[..., 0]

    outputs = like((16, 128), jnp.float32), like((8, 128), jnp.int32)
    x = normal(16, 128, dtype=ml_dtypes.bfloat16)
    check(pallas_call(body, outputs), x, reference=expected)
