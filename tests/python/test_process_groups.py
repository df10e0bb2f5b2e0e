"""Collectives form the process groups of StableHLO's specification, from StableHLO and from HLO."""

import numpy as np
import pytest
from support import simulate

import tpusim

CHANNEL = ", channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"
GLOBAL = CHANNEL + ", use_global_device_ids"
ADD = """({ ^bb0(%a: tensor<ui32>, %b: tensor<ui32>):
    %c = stablehlo.add %a, %b : tensor<ui32>
    stablehlo.return %c : tensor<ui32> })"""


def table(rows):
    return f"dense<{rows}> : tensor<{len(rows)}x{len(rows[0])}xi64>"


def module(op, attributes, given=1, gives=1, replicas=2, partitions=3):
    """Process (r, p) has 100r + 10p + 1, 2, ... The result has a row for each process."""
    chips, own, out = replicas * partitions, f"tensor<{given}xui32>", f"tensor<{gives}xui32>"
    grid = f"mhlo.num_replicas = {replicas}, mhlo.num_partitions = {partitions}"
    return f"""module attributes {{{grid}}} {{
    func.func @main() -> tensor<{chips * gives}xui32> {{
      %r = stablehlo.replica_id : tensor<ui32>
      %p = stablehlo.partition_id : tensor<ui32>
      %ten = stablehlo.constant dense<10> : tensor<ui32>
      %0 = stablehlo.multiply %r, %ten : tensor<ui32>
      %1 = stablehlo.add %0, %p : tensor<ui32>
      %2 = stablehlo.multiply %1, %ten : tensor<ui32>
      %3 = stablehlo.broadcast_in_dim %2, dims = [] : (tensor<ui32>) -> {own}
      %4 = stablehlo.constant dense<{list(range(1, given + 1))}> : {own}
      %own = stablehlo.add %3, %4 : {own}
      %y = "stablehlo.{op}"(%own) {ADD * ("reduce" in op)} {{{attributes}}} : ({own}) -> {out}
      %all = "stablehlo.all_gather"(%y) {{all_gather_dim = 0,
          replica_groups = {table([list(range(chips))])}{GLOBAL}}}
          : ({out}) -> tensor<{chips * gives}xui32>
      return %all : tensor<{chips * gives}xui32>
    }}}}"""


def rows_of(text, width=1):
    return simulate(text, []).outputs[0].reshape(-1, width).tolist()


@pytest.mark.parametrize(
    ("groups", "mode", "expected"),
    [
        ([[1, 0]], "", [[101, 1], [111, 11], [121, 21]] * 2),
        ([[1], [0]], CHANNEL, [[1, 11, 21]] * 3 + [[101, 111, 121]] * 3),
        ([[1, 0]], CHANNEL, [[101, 1, 111, 11, 121, 21]] * 6),
        ([[0, 5], [4, 1], [2, 3]], GLOBAL,
         [[1, 121], [111, 11], [21, 101], [21, 101], [111, 11], [1, 121]]),
    ],
    ids=["cross_replica", "each replica's partitions", "all partitions", "flattened_ids"],
)  # fmt: skip
def test_gathers_and_sums_follow_each_strategy(groups, mode, expected):
    listed, size = f"replica_groups = {table(groups)}{mode}", len(expected[0])
    gather = module("all_gather", f"all_gather_dim = 0, {listed}", gives=size)
    assert rows_of(gather, size) == expected
    assert rows_of(module("all_reduce", listed)) == [[sum(row)] for row in expected]
    ranks = [row.index(100 * (i // 3) + 10 * (i % 3) + 1) for i, row in enumerate(expected)]
    assert rows_of(module("reduce_scatter", f"scatter_dimension = 0, {listed}", given=size)) == [
        [sum(row) + size * rank] for row, rank in zip(expected, ranks, strict=True)
    ]


@pytest.mark.parametrize(
    ("op", "attribute", "groups", "mode", "expected"),
    [
        ("collective_permute", "source_target_pairs", [[0, 1]], "", [0, 0, 0, 1, 11, 21]),
        ("collective_permute", "source_target_pairs", [[0, 1]], CHANNEL, [0, 1, 0, 0, 101, 0]),
        ("collective_broadcast", "replica_groups", [[1, 0]], "", [101, 111, 121] * 2),
        ("collective_broadcast", "replica_groups", [[1]], "", [0, 0, 0, 101, 111, 121]),
        ("collective_broadcast", "replica_groups", [[2, 0]], CHANNEL, [21, 0, 21, 121, 0, 121]),
        ("collective_broadcast", "replica_groups", [[1, 2, 0]], CHANNEL, [11] * 3 + [111] * 3),
    ],
)
def test_a_channel_makes_the_others_count_partitions(op, attribute, groups, mode, expected):
    assert (
        np.ravel(rows_of(module(op, f"{attribute} = {table(groups)}{mode}"))).tolist() == expected
    )


def test_a_broadcast_reaches_a_long_group():
    groups = f"replica_groups = {table([[5, 0, 7, 2, 1, 6]])}{CHANNEL}"
    text = module("collective_broadcast", groups, replicas=1, partitions=8)
    assert np.ravel(rows_of(text)).tolist() == [51, 51, 51, 0, 0, 51, 51, 51]


def all_to_all(count, groups, mode):
    attributes = f"split_dimension = 0, concat_dimension = 0, split_count = {count}"
    size = len(groups[0])
    return module("all_to_all", f"{attributes}, replica_groups = {table(groups)}{mode}", size, size)


def test_all_to_all():
    assert rows_of(all_to_all(2, [[0, 1]], ""), 2)[1::3] == [[11, 111], [12, 112]]
    assert rows_of(all_to_all(3, [[2, 1, 0]], CHANNEL), 3)[3] == [123, 113, 103]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (module("all_reduce", f"replica_groups = {table([[0, 1, 2]])}"), "names replica 2"),
        (module("all_reduce", f"replica_groups = {table([[0]])}"), "each of the 2 replicas"),
        (module("collective_broadcast", f"replica_groups = {table([[0, 0]])}"), "replica 0 twice"),
        (module("all_reduce", f"replica_groups = {table([[0, 1, 2, 3], [4, 5, -1, -1]])}{GLOBAL}"),
         "groups of different sizes"),
        (module("all_reduce", f"replica_groups = {table([[0, 1]])}{CHANNEL.replace('1>', '2>')}"),
         "channel_handle of type 2"),
        (module("all_reduce", f"replica_groups = {table([[0, 1]])}, novel"), "novel"),
        (all_to_all(1, [[0, 1]], ""), "split_count"),
        (all_to_all(2, [[0, 1]], GLOBAL), "use_global_device_ids"),
    ],
    ids=lambda value: value[:25],
)  # fmt: skip
def test_what_cannot_be_obeyed_is_refused(text, message):
    with pytest.raises(tpusim.BadInput, match=message):
        tpusim.compile(text)


@pytest.mark.parametrize("topology", [1, 4])
def test_a_pod_must_have_the_modules_processes(topology):
    with pytest.raises(tpusim.BadInput, match="6 chips"):
        tpusim.compile(
            module("all_reduce", f"replica_groups = {table([[0, 1]])}"), topology=topology
        )


def test_a_single_process_stays_alone_when_it_is_sharded():
    text = f"""func.func @main(%x: tensor<64xui32>) -> tensor<64xui32> {{
      %y = "stablehlo.all_reduce"(%x) {ADD} {{replica_groups = {table([[0]])}{CHANNEL}}}
          : (tensor<64xui32>) -> tensor<64xui32>
      return %y : tensor<64xui32>
    }}"""
    x = np.arange(64, dtype=np.uint32)
    np.testing.assert_array_equal(simulate(text, [x], topology=4, auto_shard=True).outputs[0], x)


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("all-reduce(own), replica_groups={}, to_apply=add", [102, 104, 122, 124] * 2),
        ("all-reduce(own), channel_id=1, replica_groups={{0},{1}}, to_apply=add",
         [12, 14, 12, 14, 212, 214, 212, 214]),
        ("all-reduce(own), channel_id=1, replica_groups=[2,2]<=[2,2]T(1,0), "
         "use_global_device_ids=true, to_apply=add", [102, 104, 122, 124] * 2),
        ("all-to-all(own), channel_id=1, replica_groups={}, dimensions={0}",
         [1, 11, 2, 12, 101, 111, 102, 112]),
        ("collective-permute(own), source_target_pairs={{1,0}}", [101, 102, 111, 112, 0, 0, 0, 0]),
    ],
)  # fmt: skip
def test_hlo_text(instruction, expected):
    text = f"""HloModule m, replica_count=2, num_partitions=2
    add {{
      a = u32[] parameter(0)
      b = u32[] parameter(1)
      ROOT c = u32[] add(a, b)
    }}
    ENTRY main {{
      all = u32[2,2,2] constant({{{{{{1, 2}}, {{11, 12}}}}, {{{{101, 102}}, {{111, 112}}}}}})
      r = u32[] replica-id()
      p = u32[] partition-id()
      zero = u32[] constant(0)
      part = u32[1,1,2] dynamic-slice(all, r, p, zero), dynamic_slice_sizes={{1,1,2}}
      own = u32[2] reshape(part)
      y = u32[2] {instruction}
      ROOT rows = u32[8] all-gather(y), channel_id=2, replica_groups={{{{0,1,2,3}}}},
          dimensions={{0}}, use_global_device_ids=true
    }}"""
    assert np.ravel(rows_of(text)).tolist() == expected
