"""Prints the figures of docs/performance.md: simulated efficiency, then the tools' own speed.

Each speed is a ratio of two times from this run, on one thread.
"""

import math
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import timm
import torch
import transformers

import tpusim

ROOT = Path(__file__).resolve().parents[1]
MODELS = ROOT / "tests/regression/models"
T = TypeVar("T")


def report(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def timed(action: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def hbm_bytes(counters: dict[str, Any]) -> int:
    return int(counters["hbm"]["read_bytes"] + counters["hbm"]["write_bytes"])


def report_mxu(name: str, program: tpusim.Program) -> None:
    report(name, program.target, f"{program.time()['mxu']['utilization']:.1%} of peak")


def gemm_over_roofline(m: int, k: int, n: int) -> float:
    a, b, c = (f"tensor<{rows}x{columns}xbf16>" for rows, columns in ((m, k), (k, n), (m, n)))
    text = f"""func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %c = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : ({a}, {b}) -> {c}
      return %c : {c}
    }}"""
    counters = tpusim.compile(text, target="tpu-v5e").time()
    chip = counters["settings"]
    compute = m * k * n / (chip["mxu.count"] * chip["mxu.size"] ** 2)
    memory = 2 * (m * k + k * n + m * n) / (1e3 * chip["hbm.gb_per_s"] / chip["clock_mhz"])
    return float(counters["cycles"] / (max(compute, memory) + chip["launch_cycles"]))


def bench_kernels() -> None:
    for target in ("tpu-v5e", "tpu-v4"):
        report_mxu("GEMM 4096 cubed", tpusim.compile(ROOT / "examples/gemm.mlir", target=target))
    choose = random.Random(0)
    sizes = (
        [round(math.exp(choose.uniform(0, math.log(8192)))) for _ in "mkn"] for _ in range(200)
    )
    deciles = statistics.quantiles([gemm_over_roofline(*size) for size in sizes], n=10)
    ratios = f"{deciles[4]:.2f}x (roofline + launch) at the median, {deciles[8]:.2f}x at the 90th"
    report("200 GEMMs, sizes log-uniform to 8192", "tpu-v5e", ratios)
    convolution = tpusim.compile(MODELS / "conv-3x3.mlir", target="tpu-v5e")
    report_mxu("3x3 convolution, 256 channels, 64x14x14", convolution)
    for name, tensors in (("chain", 3), ("softmax", 2), ("layer-norm", 2)):
        counters = tpusim.compile(MODELS / f"{name}.mlir").time()
        traffic = hbm_bytes(counters) / (tensors * 8192 * 4096 * 2)
        rate = f"{counters['hbm']['utilization']:.0%} of HBM's peak"
        report(f"{name}, 8192x4096", "tpu-v6e", f"{traffic:.2f}x the compulsory bytes, at {rate}")


def resnet(batch: int) -> tuple[torch.nn.Module, torch.Tensor]:
    return timm.create_model("resnet50").eval(), torch.randn(batch, 3, 224, 224)


def bert(batch: int, length: int) -> tuple[torch.nn.Module, torch.Tensor]:
    model = transformers.AutoModel.from_config(transformers.BertConfig())
    return model.eval(), torch.ones(batch, length, dtype=torch.long)


def bench_models() -> None:
    with torch.device("meta"):
        cases = {"ResNet-50, batch 32": resnet(32), "BERT-base, 8x512": bert(8, 512)}
    for name, (model, x) in cases.items():
        x = x.bfloat16() if x.is_floating_point() else x
        report_mxu(name, tpusim.compile(model.bfloat16(), (x,), target="tpu-v5e"))


def bench_llama() -> None:
    sizes: dict[str, Any] = {
        "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
        "num_key_value_heads": 8, "vocab_size": 128256, "use_cache": False,
    }  # fmt: skip
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(transformers.LlamaConfig(**sizes))
        tokens = torch.ones(1, 2048, dtype=torch.long)
    exported, exporting = timed(lambda: torch.export.export(model.eval().bfloat16(), (tokens,)))
    program, compiling = timed(lambda: tpusim.compile(exported))
    counters, simulating = timed(program.time)
    name = "Llama-3-8B, prefill of 2048"
    report(name, "tpu-v6e", f"{counters['time_us'] / 1e3:.1f} ms")
    with tempfile.TemporaryDirectory() as folder:
        program.save(Path(folder, "llama.tpux"))
        size = f"{Path(folder, 'llama.tpux').stat().st_size / 2**20:.2f} MiB"
    print("\n| what | against | time |\n|---|---|---|")
    report(
        f"{name}: import and compile, to {size}", "torch.export", f"{compiling / exporting:.2f}x"
    )
    report(f"{name}: timing-only", "torch.export", f"{simulating / exporting:.2f}x")


def bench_values(name: str, model: torch.nn.Module, x: torch.Tensor) -> None:
    program = tpusim.compile(model, (x,))
    with torch.no_grad():
        eager = min(timed(lambda: model(x))[1] for _ in range(3))
    simulated = min(timed(lambda: program.run(x))[1] for _ in range(3))
    report(f"{name}, with values", "PyTorch eager in f32", f"{simulated / eager:.1f}x")


def main() -> None:
    torch.set_num_threads(1)
    print("| workload, in bf16 | target | simulated |\n|---|---|---|")
    bench_kernels()
    bench_models()
    bench_llama()
    bench_values("ResNet-50, batch 8", *resnet(8))
    bench_values("BERT-base, 4x128", *bert(4, 128))


if __name__ == "__main__":
    main()
