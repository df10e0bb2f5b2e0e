"""Collectives move the values that NumPy says, in the time that formulas say."""

import functools
import random

import numpy as np
import pytest
from support import MLIR_TYPES, assert_close, check_counters, seeds, simulate

import tpusim
from bench.collectives import PATTERNS, bound_us, chips_of, farthest_hops, program, time_us

PODS = ["2x1", "1x3", "2x2", "2x4", "2x3", "3x3", "4x2", "4x4", "1x6", "2x2x2", "2x3x2"]
COMBINERS = {
    "add": np.add, "multiply": np.multiply, "maximum": np.maximum, "minimum": np.minimum,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "subtract": np.subtract,
}  # fmt: skip

# As in the presets.
STARTUP_US, PAYLOAD_SHARE = 5, 0.9


def reference(pattern, groups, x, dims, combiner):
    results = [np.zeros_like(x[0])] * len(x)
    for group in groups:
        if pattern == "collective_permute":
            results[group[1]] = x[group[0]]
            continue
        parts = [x[chip] for chip in group]
        for rank, chip in enumerate(group):
            own = parts
            if pattern in ("reduce_scatter", "all_to_all"):
                own = [np.split(part, len(group), dims[0])[rank] for part in parts]
            reduces = "reduce" in pattern
            results[chip] = (
                functools.reduce(COMBINERS[combiner], own)
                if reduces
                else np.concatenate(own, dims[1])
            )
    return np.stack(results)


def random_groups(choose, chips):
    """Some axes of a random mesh, or now and then any chips at all."""
    shape, order = [], list(range(chips))
    while (left := chips // int(np.prod(shape))) > 1:
        shape.append(choose.choice([n for n in range(2, left + 1) if left % n == 0]))
    axes = choose.sample(range(len(shape)), len(shape))
    size = int(np.prod([shape[axis] for axis in axes[choose.randrange(len(axes)) :]]))
    if choose.random() < 0.2:
        choose.shuffle(order)
    return np.reshape(order, shape).transpose(axes).reshape(-1, size).tolist()


def random_pairs(choose, chips):
    if choose.random() < 0.5:
        shift = choose.randrange(chips)
        return [[chip, (chip + shift) % chips] for chip in range(chips)]
    targets = choose.sample(range(chips), chips)
    return [[i, t] for i, t in enumerate(targets) if i == chips - 1 or choose.random() < 0.8]


@pytest.mark.parametrize("seed", seeds(100))
def test_random_collectives_match_numpy(seed):
    choose = random.Random(seed)
    topology = f"{choose.choice(PODS)}:{choose.choice(['mesh', 'torus'])}"
    chips = chips_of(topology)
    pattern = choose.choice([*PATTERNS, "all_reduce", "collective_permute"])
    groups = (random_pairs if pattern == "collective_permute" else random_groups)(choose, chips)
    shape = choose.choices([1, 2, 3, 5, 16, 33], k=choose.randint(1, 3))
    shape[choose.randrange(len(shape))] *= choose.choice([1, 1, 40000 // int(np.prod(shape)) + 1])
    dims = choose.randrange(len(shape)), choose.randrange(len(shape))
    if pattern in ("reduce_scatter", "all_to_all"):
        shape[dims[0]] *= len(groups[0])
    element = choose.choice(["f32", "f32", "bf16", "i32", "ui8", "i64", "i1"])
    names = {"f": ["add", "maximum"], "b": ["add", "minimum"]}.get(element[0], list(COMBINERS))
    combiner = choose.choice([n for n in names if (element, n) != ("i1", "subtract")])
    # Sums of these are exact in any order.
    x = np.random.default_rng(seed).integers(-7, 8, [chips, *shape]).astype(MLIR_TYPES[element])

    # Slow links without latency favour rings, even for small tensors.
    links = choose.choice([{}, {"ici.latency_ns": 1, "ici.gb_per_s": 0.5}])
    target = "tpu-v4" if topology.count("x") == 2 else choose.choice(["tpu-v6e", "tpu-v3"])
    text = program(pattern, groups, shape, element, dims, combiner)
    result = simulate(text, [x], topology=topology, target=target, set=links)
    assert_close(result.outputs, [reference(pattern, groups, x, dims, combiner)], 0)


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(
    ("target", "topology", "gb_per_s"),
    [
        ("tpu-v6e", "2x1:mesh", 100), ("tpu-v6e", "2x2:mesh", 100), ("tpu-v6e", "2x4:mesh", 100),
        ("tpu-v5e", "4x4:torus", 50), ("tpu-v4", "2x2x4:mesh", 50), ("tpu-v5p", "4x4x4:torus", 100),
    ],
)  # fmt: skip
def test_large_collectives_are_near_the_bandwidth_bound(pattern, target, topology, gb_per_s):
    size = 64 << 20
    sending_us = time_us(pattern, topology, size, target=target) - STARTUP_US
    ratio = sending_us / bound_us(pattern, topology, size, PAYLOAD_SHARE * gb_per_s)
    assert 1 <= ratio <= 1.15


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("topology", ["2x1:mesh", "2x4:mesh", "1x8:mesh", "4x4:torus"])
def test_small_collectives_take_one_latency_for_each_hop(pattern, topology):
    fast, slow = (
        time_us(pattern, topology, 1024, set={"ici.latency_ns": ns}) for ns in (1000, 3000)
    )
    assert slow - fast == pytest.approx(2 * farthest_hops(topology), rel=0.05)
    # The rest is the launch, and a few round trips to HBM.
    assert 0 < fast - STARTUP_US - farthest_hops(topology) < 2


def test_groups_that_share_links_share_their_bandwidth():
    """On a line of four, both pairs of neighbours have a link each; crossed pairs share one."""
    apart, crossed = (
        tpusim.compile(program("all_gather", groups, [1 << 22]), topology="1x4").time()["time_us"]
        - STARTUP_US
        for groups in ([[0, 1], [2, 3]], [[0, 2], [1, 3]])
    )
    assert apart == pytest.approx(4 * 2**22 / (PAYLOAD_SHARE * 100e3), rel=0.03)
    assert crossed == pytest.approx(2 * apart, rel=0.03)


def test_a_ring_loads_both_directions_of_every_axis():
    text = program("all_reduce", [range(16)], [1 << 20])
    counters = tpusim.compile(text, topology="4x4:torus").time()
    loads = [link["bytes"] for link in counters["ici"]["links"]]
    assert len(loads) == 16 * 4
    assert loads == pytest.approx([2 * 15 / 16 * 4 * 2**20 / 4] * 64, rel=0.01)


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(
    ("topology", "size", "count"),
    [
        ("4x4:torus", 16, 1 << 18),
        ("4x4:torus", 16, 64),
        ("4x8:torus", 4, 1 << 18),
        ("2x8:y", 8, 1 << 16),
    ],
)
def test_alike_chips_simulated_once_count_as_all_do(pattern, topology, size, count):
    chips = chips_of(topology)
    groups = np.arange(chips).reshape(-1, size).tolist()
    compiled = tpusim.compile(program(pattern, groups, [count]), topology=topology)
    folded, full = compiled.time(), compiled.time(all_chips=True)
    check_counters(folded)
    assert folded["simulated_chips"] < full["simulated_chips"] == chips
    assert folded["cycles"] == pytest.approx(full["cycles"], rel=0.01)
    assert folded["ici"]["bytes"] == full["ici"]["bytes"]
    assert [link["bytes"] for link in folded["ici"]["links"]] == [
        link["bytes"] for link in full["ici"]["links"]
    ]


@pytest.mark.parametrize("elements", [131072, 100003])
def test_an_all_reduce_of_middling_size_goes_along_both_axes(elements):
    """It has three steps of three hops. In two, the middle links carry half of the tensor."""
    x = np.random.default_rng(0).integers(-7, 8, [16, elements]).astype(np.float32)
    result = simulate(program("all_reduce", [range(16)], [elements]), [x], topology="4x4:mesh",
                      target="tpu-v5e")  # fmt: skip
    assert_close(result.outputs, [np.broadcast_to(x.sum(0), x.shape)], 0)
    least_us = STARTUP_US + 9 + 4 * elements * (1 + 1 / 8) / 50e3 / PAYLOAD_SHARE
    assert 1 < result.counters["time_us"] / least_us < 1.5


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("elements", [2**8, 2**17, 2**23])
def test_one_chip_stands_for_a_mesh_in_a_sampled_run(pattern, elements):
    shape = [elements // 16 if pattern == "all_gather" else elements]
    compiled = tpusim.compile(program(pattern, [range(16)], shape), topology="4x4:mesh")
    sampled = compiled.time(sample=True)
    assert sampled["simulated_chips"] == 1
    assert sampled["time_us"] == pytest.approx(compiled.time()["time_us"], rel=0.15)
