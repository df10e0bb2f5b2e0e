"""How near the compiled code comes to the chip's roofline. All of it is simulated."""

import math
import random
import statistics
from typing import Any

import torch

import tpusim
from bench import workloads
from bench.measure import ROOT, report
from tpusim import _native

MODELS = ROOT / "tests/regression/models"
Counters = dict[str, Any]


def hbm_bytes(counters: Counters) -> int:
    return int(counters["hbm"]["read_bytes"] + counters["hbm"]["write_bytes"])


def of_peak(counters: Counters) -> str:
    return f"{counters['mxu']['utilization']:.1%} of peak"


def report_model(name: str, counters: Counters, result: str) -> None:
    scalar = sum(kernel["cycles"] for kernel in counters["kernels"] if kernel["tier"] == "scalar")
    report(name, counters["target"], f"{result}; {scalar / counters['cycles']:.1%} scalar tier")


def gemm_over_roofline(m: int, k: int, n: int) -> float:
    counters = tpusim.compile(workloads.gemm(m, k, n), target="tpu-v5e").time()
    chip = counters["settings"]
    peak_macs = _native.describe_mxu("tpu-v5e", [])[1]
    compute = m * k * n / peak_macs
    memory = 2 * (m * k + k * n + m * n) / (1e3 * chip["hbm.gb_per_s"] / chip["clock_mhz"])
    return float(counters["cycles"] / (max(compute, memory) + chip["launch_cycles"]))


def kernels() -> None:
    for target in ("tpu-v5e", "tpu-v4"):
        gemm = tpusim.compile(workloads.gemm(4096, 4096, 4096), target=target)
        report("GEMM 4096 cubed", target, of_peak(gemm.time()))
    choose = random.Random(0)
    sizes = (
        [round(math.exp(choose.uniform(0, math.log(8192)))) for _ in "mkn"] for _ in range(200)
    )
    deciles = statistics.quantiles([gemm_over_roofline(*size) for size in sizes], n=10)
    ratios = f"{deciles[4]:.2f}x (roofline + launch) at the median, {deciles[8]:.2f}x at the 90th"
    report("200 GEMMs, sizes log-uniform to 8192", "tpu-v5e", ratios)
    convolution = tpusim.compile(MODELS / "conv-3x3.mlir", target="tpu-v5e")
    report("3x3 convolution, 256 channels, 64x14x14", "tpu-v5e", of_peak(convolution.time()))
    for name, tensors in (("chain", 3), ("softmax", 2), ("layer-norm", 2)):
        counters = tpusim.compile(MODELS / f"{name}.mlir").time()
        traffic = hbm_bytes(counters) / (tensors * 8192 * 4096 * 2)
        rate = f"{counters['hbm']['utilization']:.0%} of HBM's peak"
        report(f"{name}, 8192x4096", "tpu-v6e", f"{traffic:.2f}x the compulsory bytes, at {rate}")


def language_model() -> None:
    config = ROOT / "examples/models/Llama-3.1-8B.json"
    for weights in ("bf16", "int8"):
        answer = tpusim.llm(config, schedule="best", weights=weights, prompt=2048, generate=1)
        for phase in ("prefill", "decode"):
            counters = answer[phase]
            result = f"{counters['time_us'] / 1e3:.2f} ms, {hbm_bytes(counters) / 1e9:.1f} GB moved"
            report_model(f"Llama-3.1-8B, {weights} weights, {phase} at 2048", counters, result)


def main() -> None:
    kernels()
    with torch.device("meta"):
        cases = {
            "ResNet-50, batch 32": workloads.resnet(32, torch.bfloat16),
            "BERT-base, 8x512": workloads.bert(8, 512, torch.bfloat16),
        }
    for name, case in cases.items():
        counters = tpusim.compile(*case, target="tpu-v5e").time()
        report_model(name, counters, of_peak(counters))
    language_model()
