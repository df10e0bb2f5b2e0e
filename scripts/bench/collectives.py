"""Single collectives as StableHLO, and the formulas that bound their time."""

import math
from collections.abc import Sequence
from typing import Any

PATTERNS = ("all_gather", "reduce_scatter", "all_reduce", "all_to_all")


def program(
    pattern: str, groups: Sequence[Sequence[int]], shape: Sequence[int], element: str = "f32",
    dims: tuple[int, int] = (0, 0), combiner: str = "add",
) -> str:  # fmt: skip
    """Chip i has `x[i]` of `shape`, and gives `result[i]`. A permutation's groups are its pairs.

    `dims` are the dimension that is split and the one that is joined.
    """
    chips = max(map(max, groups)) + 1
    out = list(shape)
    if pattern in ("reduce_scatter", "all_to_all"):
        out[dims[0]] //= len(groups[0])
    if pattern in ("all_gather", "all_to_all"):
        out[dims[1]] *= len(groups[0])

    def tensor(*extents: int) -> str:
        return f"tensor<{''.join(f'{n}x' for n in extents)}{element}>"

    listed = f"dense<{[list(g) for g in groups]}> : tensor<{len(groups)}x{len(groups[0])}xi64>"
    attributes = {
        "all_gather": f"all_gather_dim = {dims[1]}, replica_groups",
        "reduce_scatter": f"scatter_dimension = {dims[0]}, replica_groups",
        "all_to_all": f"split_dimension = {dims[0]}, concat_dimension = {dims[1]}, "
        f"split_count = {len(groups[0])}, replica_groups",
        "collective_permute": "source_target_pairs",
    }.get(pattern, "replica_groups")
    body = f"""({{ ^bb0(%a: {tensor()}, %b: {tensor()}):
        %c = stablehlo.{combiner} %a, %b : {tensor()}
        stablehlo.return %c : {tensor()} }})"""
    sharding = f'[<@mesh, [{{"all"}}{", {}" * len(shape)}]>]'
    given, gives = tensor(chips, *shape), tensor(chips, *out)
    return f"""sdy.mesh @mesh = <["all"={chips}]>
func.func @main(%x: {given}) -> {gives} {{
  %y = sdy.manual_computation(%x) in_shardings={sharding} out_shardings={sharding}
      manual_axes={{"all"}} (%own: {tensor(1, *shape)}) {{
    %0 = stablehlo.reshape %own : ({tensor(1, *shape)}) -> {tensor(*shape)}
    %1 = "stablehlo.{pattern}"(%0) <{{{attributes} = {listed}}}> {body * ("reduce" in pattern)}
        : ({tensor(*shape)}) -> {tensor(*out)}
    %2 = stablehlo.reshape %1 : ({tensor(*out)}) -> {tensor(1, *out)}
    sdy.return %2 : {tensor(1, *out)}
  }} : ({given}) -> {gives}
  return %y : {gives}
}}"""


def _axes_of(topology: str) -> list[tuple[int, int]]:
    """Each axis's chips, and the links that the chip with the fewest has along it."""
    extents, kind = topology.split(":")
    return [(n, 2 if kind == "torus" else 1) for n in map(int, extents.split("x")) if n > 1]


def chips_of(topology: str) -> int:
    return math.prod(n for n, _ in _axes_of(topology))


def farthest_hops(topology: str) -> int:
    return sum(n // 2 if links == 2 else n - 1 for n, links in _axes_of(topology))


def bound_us(pattern: str, topology: str, whole_bytes: int, gb_per_s: float) -> float:
    """Among all chips of "AxB:mesh" or "AxB:torus". `whole_bytes` is a chip's larger tensor."""
    chips = chips_of(topology)
    # A chip takes in, or gives out, all chunks but its own; an all_reduce does both.
    share = (chips - 1) / chips / sum(links for _, links in _axes_of(topology))
    if pattern == "all_to_all":
        # A quarter of all chunks crosses the middle of an axis, in each direction.
        share = max((n * n // 4) / n / links for n, links in _axes_of(topology))
    return (2 if pattern == "all_reduce" else 1) * share * whole_bytes / gb_per_s / 1e3


def time_us(pattern: str, topology: str, whole_bytes: int, **options: Any) -> float:
    import tpusim

    chips = chips_of(topology)
    elements = whole_bytes // 4 // (chips if pattern == "all_gather" else 1)
    text = program(pattern, [range(chips)], [elements])
    return float(tpusim.compile(text, topology=topology, **options).time()["time_us"])
