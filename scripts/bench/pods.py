"""Collectives against their bounds, and automatic sharding against that by hand."""

import torch

import torch_tpu
import tpusim
from bench import collectives, workloads
from bench.measure import heading, report

_PODS = [
    ("tpu-v6e", "2x2:mesh", 100), ("tpu-v6e", "2x4:mesh", 100), ("tpu-v6e", "16x16:torus", 100),
    ("tpu-v5e", "4x4:mesh", 50), ("tpu-v4", "2x2x4:mesh", 50), ("tpu-v5p", "4x4x4:torus", 100),
]  # fmt: skip


def _collectives() -> None:
    heading("256 MiB over its bound; 1 KiB in us", "hops", *collectives.PATTERNS)
    for target, topology, gb_per_s in _PODS:
        cells = []
        for pattern in collectives.PATTERNS:
            large, small = (
                collectives.time_us(pattern, topology, n, target=target) for n in (2**28, 2**10)
            )
            bound = collectives.bound_us(pattern, topology, 2**28, gb_per_s)
            cells.append(f"{large / bound:.2f}; {small:.1f}")
        report(f"{target} {topology}", str(collectives.farthest_hops(topology)), *cells)


def _sharded_us(style: str, batch: int, length: int) -> float:
    model, (tokens,) = workloads.llama("Llama-3.1-8B", batch, length, num_hidden_layers=4)
    if style == "data":
        torch_tpu.mark_sharding(tokens, torch_tpu.Mesh(range(8), (8,)), (0, None))
    elif style == "tensor":
        workloads.shard_tensor_parallel(model, 8)
    with torch.no_grad():
        program = tpusim.compile(model, (tokens,), topology=8, auto_shard=style == "automatic")
    return float(program.time()["time_us"])


def _automatic() -> None:
    styles = ("data", "tensor", "automatic")
    heading("on 8 tpu-v6e, in us", *styles, "over the better")
    for batch, length in (8, 1), (8, 16), (8, 128), (32, 1024):
        *by_hand, automatic = times = [_sharded_us(style, batch, length) for style in styles]
        cells = (f"{time:.0f}" for time in times)
        report(f"{batch} x {length}", *cells, f"{automatic / min(by_hand):.2f}")


def main() -> None:
    _collectives()
    _automatic()
