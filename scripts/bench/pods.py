"""Collectives against their bounds, automatic sharding against that by hand, and large pods."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import torch

import tpusim
from bench import collectives, decoder, workloads
from bench.measure import heading, report, timed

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


def sharded_times(
    model: str, sizes: decoder.Sizes, shape: tuple[int, ...], chips: int
) -> list[float]:
    """In us: data parallel and tensor parallel by hand, and automatic."""
    function = decoder.mlp if model == "MLP" else functools.partial(decoder.blocks, sizes)
    weights = sizes.mlp() if model == "MLP" else sizes.blocks()
    times = []
    for style in ("data", "tensor", None):
        arguments = [decoder.described(s, jnp.bfloat16, style, chips) for s in (weights, shape)]
        program = tpusim.compile(jax.jit(function), arguments, topology=chips, auto_shard=not style)
        times.append(program.time()["time_us"])
    return times


def _automatic() -> None:
    heading("on 8 tpu-v6e, in us", "data", "tensor", "automatic", "over the better")
    for model, shape in [
        ("MLP", (8, 4096)), ("MLP", (512, 4096)), ("MLP", (16384, 4096)),
        ("transformer", (8, 16, 4096)), ("transformer", (8, 128, 4096)),
        ("transformer", (32, 1024, 4096)),
    ]:  # fmt: skip
        *by_hand, automatic = times = sharded_times(model, decoder.Sizes(layers=4), shape, 8)
        name = f"{model}, 4 layers, input {'x'.join(map(str, shape))}"
        report(name, *(f"{time:.0f}" for time in times), f"{automatic / min(by_hand):.2f}")


def _report_run(name: str, program: tpusim.Program, compiling: float) -> None:
    counters, running = timed(program.time)
    report(
        name, f"{counters['time_us'] / 1e3:.1f} ms", f"{counters['mxu']['utilization']:.0%}",
        f"{counters['breakdown']['ici'] / counters['cycles']:.1%}",
        f"{compiling:.1f} s", f"{running:.1f} s",
    )  # fmt: skip


def _serve(name: str, case: workloads.Case, automatic: bool) -> None:
    if not automatic:
        workloads.shard_tensor_parallel(case[0], 8)
    with torch.no_grad():
        program, seconds = timed(lambda: tpusim.compile(*case, topology=8, auto_shard=automatic))
    _report_run(
        f"Llama-3-70B {name}, 8 chips, {'automatic' if automatic else 'by hand'}", program, seconds
    )


def _train(chips: int, sizes: decoder.Sizes, sequences: int, length: int) -> None:
    step = functools.partial(decoder.adam_step, functools.partial(decoder.loss, sizes))
    state: Any = [decoder.described(sizes.decoder(), jnp.bfloat16, "fully sharded", chips)] * 3
    tokens = decoder.described((chips * sequences, length), jnp.int32, "fully sharded", chips)
    program, seconds = timed(
        lambda: tpusim.compile(jax.jit(step, donate_argnums=0), (state, tokens))
    )
    name = f"Llama-3-8B training step, {sequences} x {length:,} tokens a chip, {chips} chips"
    _report_run(name + ", scan" * sizes.scan, program, seconds)


def _large_models() -> None:
    heading("on tpu-v6e", "simulated", "MXU", "waiting for ICI", "compiling", "timing")
    for automatic in (False, True):
        _serve("prefill of 2048", workloads.llama_prefill(billions=70), automatic)
        _serve("decode", workloads.llama_decode(int8=False, billions=70), automatic)
    for chips in (8, 256):
        _train(chips, decoder.Sizes(), 1, 1024)
    for chips, scan in (8, False), (256, False), (256, True):
        _train(chips, decoder.Sizes(remat=True, scan=scan), 8, 1024)
    _train(256, decoder.Sizes(remat=True), 1, 8192)


def main() -> None:
    _collectives()
    _automatic()
    _large_models()
