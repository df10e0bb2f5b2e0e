"""Blocks that depend on data, scopes that free their scratch, and the chip that Pallas sees."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import AbstractMesh, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from pallas_support import check, fault, in_32_bits, normal, refusal  # noqa: F401
from support import simulate

import tpusim

X = normal(32, 128)
ANY = pl.BlockSpec(memory_space=pl.ANY)
ROWS = pl.BlockSpec((8, 128), lambda i, *_: (i, 0))
CHOSEN = pl.BlockSpec((8, 128), lambda i, table: (table[i], 0))


def scatter_blocks(body, **params):
    spec = pltpu.PrefetchScalarGridSpec(1, (4,), [ROWS], CHOSEN)
    return pl.pallas_call(
        body, X[:16], grid_spec=spec, compiler_params=pltpu.CompilerParams(**params)
    )


def accumulate(table, x, o):
    step = pl.program_id(0)
    is_new = (step == 0) | (table[step] != table[jnp.maximum(step - 1, 0)])
    pl.when(is_new)(lambda: o.set(jnp.zeros(o.shape)))
    o[...] += x[...]


def write_half(_, x, o):
    o[pl.ds(pl.program_id(0) // 2 * 4, 4)] = x[:4]


def write_in_halves(_, x, o):
    o[:4], o[4:] = x[:4], x[4:]


def test_steps_in_a_row_may_add_to_a_block_that_data_chooses():
    def in_a_loop(table, x):
        return jax.lax.fori_loop(0, 2, lambda i, y: y + call(table, x + i), x[:16])

    call, blocks = scatter_blocks(accumulate), X.reshape(4, 8, 128)
    sums = np.concatenate([blocks[3], blocks[:3].sum(0)])
    ones = np.repeat(np.float32([1, 3]), 8)[:, None]
    check(in_a_loop, np.int32([1, 1, 1, 0]), X, reference=lambda *_: X[:16] + 2 * sums + ones)


@pytest.mark.parametrize("body", [accumulate, write_half])
def test_a_block_that_data_brings_back_is_a_fault(body):
    message = fault(scatter_blocks(body), np.int32([0, 1, 0, 0]), X)
    assert "a block of output 0 comes back" in message
    assert "at grid step (3)" in message


def test_a_block_that_is_written_whole_may_come_back():
    check(scatter_blocks(write_in_halves), np.int32([0, 1, 1, 0]), X,
          reference=lambda *_: np.concatenate([X[24:], X[16:24]]))  # fmt: skip


def test_two_cores_may_not_add_to_one_block():
    call = jax.jit(scatter_blocks(accumulate, dimension_semantics=["parallel"]))
    program = tpusim.compile(call, (np.int32([0] * 4), X), target="tpu-v4")
    program.run(np.int32([0, 0, 1, 1]), X)
    with pytest.raises(tpusim.Fault, match="comes back"):
        program.run(np.int32([0, 0, 0, 1]), X)


def test_a_block_that_a_dynamic_grid_brings_back_is_a_fault():
    def add(x, o):
        o[...] += x[...]

    def call(rounds, x):
        block = pl.BlockSpec((8, 128), lambda _, i: (i, 0))
        return pl.pallas_call(add, X, grid=(rounds, 4), in_specs=[block], out_specs=block)(x)

    assert "comes back" in fault(call, np.int32(2), X)


def test_a_partly_written_block_that_the_grid_brings_back_is_refused():
    def body(x, o):
        o[pl.ds(pl.program_id(0) * 4, 4)] = x[:4]

    block = pl.BlockSpec((8, 128), lambda _, i: (i, 0))
    call = pl.pallas_call(body, X, grid=(2, 4), in_specs=[block], out_specs=block)
    assert "comes back at grid step (1, 0)" in refusal(call, X)


def test_a_rewritten_table_steers_the_steps_that_are_not_yet_fetched():
    def body(table, x, o):
        step = pl.program_id(0)
        # The last step spoils the first entry, which nothing reads again.
        table[(step + 1) % 4] = jnp.where(step == 3, 99, 2)
        table[jnp.minimum(step + 2, 3)] = 2
        o[...] = x[...]

    call = pl.pallas_call(body, X, grid_spec=pltpu.PrefetchScalarGridSpec(1, (4,), [CHOSEN], ROWS))
    expected = X.reshape(4, 8, 128)[[3, 1, 2, 2]].reshape(X.shape)
    check(call, np.int32([3, 1, 0, 0]), X, reference=lambda *_: expected)


def doubled_in_a_pipeline(x, block):
    def step(x, o):
        o[...] = x[...] + x[...]

    def body(x, o):
        spec = pl.BlockSpec(block, lambda *index: index)
        grid = tuple(map(pl.cdiv, x.shape, block))
        pltpu.emit_pipeline(step, grid=grid, in_specs=[spec], out_specs=[spec])(x, o)

    like = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(body, like, in_specs=[ANY], out_specs=ANY)(x)


@pytest.mark.parametrize(
    ("shape", "block", "dtype"),
    [
        ((43, 128), (16, 128), np.float32), ((16, 300), (8, 256), np.float32),
        ((2, 21, 200), (1, 16, 128), jnp.bfloat16), ((5, 128), (8, 128), np.float32),
        ((1500,), (1024,), np.float32),
    ],
)  # fmt: skip
def test_a_pipeline_moves_only_what_its_last_blocks_have(shape, block, dtype):
    x = normal(*shape, dtype=dtype)
    counters = check(lambda x: doubled_in_a_pipeline(x, block), x, reference=lambda x: x + x)
    assert counters["hbm"]["read_bytes"] == counters["hbm"]["write_bytes"] == x.nbytes


def copy_rows(taken, given):
    def body(count, x, o, semaphore):
        source, dest = x.at[pl.ds(8, taken(count[0]))], o.at[pl.ds(0, given(count[0]))]
        pltpu.async_copy(source, dest, semaphore).wait()

    specs = [pl.BlockSpec(memory_space=pltpu.SMEM), ANY]
    return pl.pallas_call(body, X, in_specs=specs, scratch_shapes=[pltpu.SemaphoreType.DMA])


def test_a_copy_may_not_reach_beyond_the_last_tile():
    def tiles(count):
        return pl.multiple_of(count, 8)

    assert "input 1 is out of range" in fault(copy_rows(tiles, tiles), np.int32([16]), X[:15])
    assert "input 1 is out of range" in fault(copy_rows(abs, abs), np.int32([8]), X[:15])


def test_both_ends_of_a_copy_have_one_size():
    message = fault(copy_rows(abs, lambda count: count + 1), np.int32([2]), X)
    assert "has 1024 bytes at one end and 1536 at the other" in message


def test_scopes_in_a_row_share_vmem_and_keep_their_results():
    def through(value, rows):
        def scope(*buffers):
            for buffer in buffers:
                buffer[:32] = value
            return buffers[-1][:32]

        return pl.run_scoped(scope, *(pltpu.VMEM((n, 128), np.float32) for n in rows))

    def body(x, o):
        first = through(x[...] + 1, [28000])
        second = through(x[...] * 2, [14000, 14000])
        o[...] = first * through(second + 3, [27000]) - second

    check(pl.pallas_call(body, X), X, target="tpu-v4",
          reference=lambda x: (x + 1) * (2 * x + 3) - 2 * x)  # fmt: skip


def test_nested_scopes_add_up():
    def body(x, o):
        def scope(inner, rows):
            pl.run_scoped(lambda _: inner(), pltpu.VMEM((rows, 128), np.float32))

        scope(lambda: None, 1024)
        scope(lambda: scope(lambda: o.set(x[...]), 20480), 20480)

    first, *buffers = refusal(pl.pallas_call(body, X), X, target="tpu-v5e").splitlines()
    assert "they need 20.03 MiB" in first
    assert buffers[2:] == ["  scoped scratch: 10 MiB = f32[20480,128]"] * 2


def test_copies_in_a_row_share_their_semaphore_and_their_buffer():
    def body(x, o):
        for _ in range(40):
            pltpu.sync_copy(x, o)

    x = normal(1024, 128)
    call = pl.pallas_call(body, x, in_specs=[ANY], out_specs=ANY)
    check(call, x, reference=lambda x: x, set={"dma.semaphores": 16})


def test_a_scope_may_leave_no_signal_for_the_next():
    def body(x, o):
        pl.run_scoped(pl.semaphore_signal, pltpu.SemaphoreType.REGULAR)
        pl.run_scoped(pl.semaphore_wait, pltpu.SemaphoreType.REGULAR)
        o[...] = x[...]

    assert "has had no wait" in fault(pl.pallas_call(body, X), X)


def test_a_semaphore_can_be_read():
    def body(o, semaphores):
        pl.semaphore_signal(semaphores.at[1], 5)
        for step in range(3):
            o[step, 0] = pl.semaphore_read(semaphores.at[0])
            o[step, 1] = pl.semaphore_read(semaphores.at[1])
            pl.semaphore_wait(semaphores.at[1], 2 - step // 2)

    call = pl.pallas_call(
        body, np.zeros((3, 2), np.int32), out_specs=pl.BlockSpec(memory_space=pltpu.SMEM),
        scratch_shapes=[pltpu.SemaphoreType.REGULAR((2,))],
    )  # fmt: skip
    check(call, reference=lambda: np.int32([[0, 5], [0, 3], [0, 1]]))


def test_a_copy_shows_on_its_semaphore_once_it_has_arrived():
    def body(x, o, buffer, semaphore):
        transfer = pltpu.async_copy(x, buffer, semaphore)
        o[0] = pl.semaphore_read(semaphore)
        o[1] = jax.lax.while_loop(lambda n: n == 0, lambda _: pl.semaphore_read(semaphore), 0)
        transfer.wait()

    call = pl.pallas_call(
        body, np.zeros(2, np.int32), in_specs=[ANY],
        out_specs=pl.BlockSpec(memory_space=pltpu.SMEM),
        scratch_shapes=[pltpu.VMEM(X.shape, X.dtype), pltpu.SemaphoreType.DMA],
    )  # fmt: skip
    check(call, X, reference=lambda x: np.int32([0, x.nbytes]))


@jax.jit
def facts(_):
    chip = pltpu.get_tpu_info()
    return jnp.int32([chip.generation, chip.num_cores, chip.vmem_capacity_bytes >> 20])


@pytest.mark.parametrize("mesh", [None, "abstract", "of CPUs"])
def test_pallas_is_told_the_target(workspace, mesh):
    function, x = facts, np.ones(2, np.float32)
    if mesh:
        cpus = Mesh(jax.devices()[:2], ("x",))
        mesh = AbstractMesh((2,), ("x",)) if mesh == "abstract" else cpus
        function = jax.jit(jax.shard_map(facts, mesh=mesh, in_specs=P("x"), out_specs=P()))
    example = jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=mesh and NamedSharding(mesh, P("x")))
    (workspace / "chip.toml").write_text('base = "tpu-v5p"\ncores = 4\n')
    for options, expected in [
        ({"target": "tpu-v4"}, [4, 2, 16]),
        ({"target": "tpu-v4", "set": {"vmem.mib": 24}}, [4, 2, 24]),
        ({"target": "chip.toml"}, [5, 4, 64]),
        ({}, [6, 1, 128]),
    ]:
        program = tpusim.compile(function, (example,), **options)
        given = (x,) * len(program.inputs)
        assert program.run(*given).outputs[0].tolist() == expected
    assert not pltpu.is_tpu_device()


def test_a_mesh_of_cores_has_all_of_the_chips():
    def double(x):
        source, dest = jax.new_ref(x), jax.new_ref(jnp.zeros_like(x))

        @pl.core_map(pltpu.create_tensorcore_mesh("core"))
        def _():
            pltpu.emit_pipeline(
                lambda x, o: o.set(x[...] * 2), grid=(64,), in_specs=[ROWS], out_specs=[ROWS],
                core_axis_name="core", dimension_semantics=(pltpu.PARALLEL,),
            )(source, dest)  # fmt: skip

        return dest[...]

    x = normal(512, 128)
    two, one = (
        simulate(jax.jit(double), [x], args=(x,), target="tpu-v4", set={"cores": n}) for n in (2, 1)
    )
    np.testing.assert_array_equal(two.outputs[0], 2 * x)
    assert two.counters["cycles"] < 0.7 * one.counters["cycles"]
