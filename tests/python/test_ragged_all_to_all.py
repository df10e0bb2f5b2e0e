"""`ragged_all_to_all` moves the rows that its documentation says, and costs only those.

XLA:CPU does not implement it, so the oracles are loops in NumPy, and a layer on one device.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AbstractMesh
from jax.sharding import PartitionSpec as P
from support import assert_close

import tpusim


def compile_exchange(mesh_shape, axis, arguments, **options):
    """Each argument has a leading dimension with an entry for each chip."""

    def exchange(*own):
        return lax.ragged_all_to_all(*(x[0] for x in own), axis_name=axis)[None]

    mesh, spec = AbstractMesh(mesh_shape, ("x", "y")), P(("x", "y"))
    mapped = jax.shard_map(exchange, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    return tpusim.compile(jax.jit(mapped), arguments, flags=["--verify-each"], **options)


def plan(sizes, groups):
    """The four lists that pack `sizes[chip, slice]` tightly at both ends, in order."""
    to, received = np.zeros_like(sizes), np.zeros_like(sizes)
    for group in groups:
        blocks = sizes[group].reshape(len(group), len(group), -1)
        arriving = blocks.swapaxes(0, 1).reshape(len(group), -1)
        starts = (arriving.cumsum(1) - arriving).reshape(blocks.shape)
        to[group], received[group] = starts.swapaxes(0, 1).reshape(len(group), -1), arriving
    return [(sizes.cumsum(1) - sizes).astype(sizes.dtype), sizes, to, received]


@pytest.mark.parametrize(
    ("mesh", "axis", "groups", "slices", "row", "dtype", "options"),
    [
        ((1, 4), "y", [[0, 1, 2, 3]], 4, (), np.int64, {}),
        ((2, 3), "y", [[0, 1, 2], [3, 4, 5]], 6, (3, 5), np.int32, {"topology": "2x3"}),
        ((2, 2), "x", [[0, 2], [1, 3]], 6, (7,), np.uint8, {"target": "tpu-v4"}),
        ((2, 2), ("y", "x"), [[0, 2, 1, 3]], 8, (7,), np.int32, {}),
        ((1, 4), "y", [[0, 1, 2, 3]], 8, (129,), np.int32, {"topology": "4:torus"}),
        ((1, 1), "y", [[0]], 3, (2,), np.int32, {}),
    ],
)
def test_slices_arrive_where_their_senders_say(mesh, axis, groups, slices, row, dtype, options):
    generator, chips = np.random.default_rng(0), mesh[0] * mesh[1]
    lists = plan(generator.integers(0, 4, (chips, slices)).astype(dtype), groups)
    operand, output = (generator.normal(size=(chips, n, *row)).astype(np.float32) for n in (24, 29))
    expected = output.copy()
    for group in groups:
        for chip in group:
            for i, (start, size, to) in enumerate(zip(*(x[chip] for x in lists[:3]), strict=True)):
                receiver = group[i * len(group) // slices]
                expected[receiver, to : to + size] = operand[chip, start : start + size]
    program = compile_exchange(mesh, axis, [operand, output, *lists], **options)
    result = program.run(operand, output, *lists)
    assert_close(result.outputs, [expected], 0)
    assert program.time(operand, output, *lists)["cycles"] == result.counters["cycles"]


@pytest.fixture(scope="module")
def large():
    tensors = [jax.ShapeDtypeStruct((4, rows, 4096), jnp.bfloat16) for rows in (1024, 1536)]
    return compile_exchange((1, 4), "y", [*tensors, *[np.zeros((4, 4), np.int32)] * 4])


def time_with(program, sizes):
    names = [spec.name for spec in program.inputs][2:]
    lists = plan(np.broadcast_to(np.int32(sizes), (4, 4)).copy(), [[0, 1, 2, 3]])
    return program.time(**dict(zip(names, lists, strict=False)))


def test_only_real_rows_cross_the_links(large):
    full, quarter = time_with(large, 256), time_with(large, 64)
    assert full["ici"]["bytes"] == 4 * 3 * 256 * 8192 == 4 * quarter["ici"]["bytes"]
    assert quarter["breakdown"]["ici"] < 0.4 * full["breakdown"]["ici"]
    assert "assumptions" not in full
    assert time_with(large, 256 * np.eye(4))["ici"]["bytes"] == 0


def test_unknown_sizes_are_assumed_and_stated(large):
    even, skewed = large.time(), large.time(skew=3)
    assert even["assumptions"] == ["the sizes of the slices of ragged all-to-alls are even"]
    assert even["cycles"] == time_with(large, 256)["cycles"]
    assert skewed["cycles"] > even["cycles"]


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        (-1, "has -1 rows"),
        (300, "has 300 rows from row 900 on, but the operand has 1024"),
        ([400, 0, 0, 0], "has 400 rows from row 1200 on, but the output has 1536"),
    ],
)
def test_a_slice_out_of_range_is_a_fault(large, sizes, message):
    with pytest.raises(tpusim.Fault, match=message):
        time_with(large, sizes)


def test_experts_on_four_chips_give_one_chips_values():
    chips, experts, tokens = 4, 8, 6

    def layer(x, router, weights):
        chosen = (x @ router).argmax(1)
        order = jnp.argsort(chosen)
        counts = lax.all_gather(jnp.bincount(chosen, length=experts), "chips")
        own = lax.axis_index("chips")
        # Each chip receives its tokens expert by expert, and within that chip by chip.
        arriving = counts.T.reshape(chips, -1)
        there = (arriving.cumsum(1) - arriving).reshape(experts, chips).T
        here = counts.cumsum(1) - counts

        def of_own_experts(table):
            return table.reshape(chips, chips, -1)[:, own].ravel()

        received = lax.ragged_all_to_all(
            x[order], jnp.zeros((chips * tokens, x.shape[1]), x.dtype), here[own], counts[own],
            there[own], of_own_experts(counts), axis_name="chips",
        )  # fmt: skip
        sizes = counts.sum(0).reshape(chips, -1)[own].astype(jnp.int32)
        returned = lax.ragged_all_to_all(
            lax.ragged_dot(received, weights, sizes), jnp.zeros_like(x), of_own_experts(there),
            of_own_experts(counts), of_own_experts(here), counts[own], axis_name="chips",
        )  # fmt: skip
        return returned[jnp.argsort(order)]

    mapped = jax.shard_map(
        layer, mesh=AbstractMesh((chips,), ("chips",)), in_specs=(P("chips"), P(), P("chips")),
        out_specs=P("chips"), check_vma=False,
    )  # fmt: skip
    generator = np.random.default_rng(0)
    shapes = [(chips * tokens, 16), (16, experts), (experts, 16, 16)]
    x, router, weights = (generator.normal(size=shape).astype(np.float32) for shape in shapes)
    program = tpusim.compile(jax.jit(mapped), (x, router, weights), matmul_precision="highest")
    expected = np.einsum("td,tde->te", x, weights[(x @ router).argmax(1)])
    assert_close(program.run(x, router, weights).outputs, [expected], 1e-5)
    assert len(program.time()["assumptions"]) == 2
