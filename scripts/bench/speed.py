"""The tools' own time and memory, against PyTorch, XLA and themselves."""

import tempfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

import tpusim
from bench import eager, residency, workloads
from bench.measure import (
    TPUC,
    TPUSIM,
    command_timer,
    fastest,
    on_processors,
    report,
    seconds_in_xla,
    timed,
    timer,
    usage_of,
)
from tpusim._torch.importer import write_stablehlo


def values(name: str, case: workloads.Case, folder: Path) -> None:
    model, args = case
    program, device = tpusim.compile(model, args), tpusim.Device()
    program.save(folder / "model.tpux")
    safetensors.torch.save_file({"arg0": args[0]}, folder / "in.safetensors")
    files = ["--input", folder / "in.safetensors", "--output", folder / "out.safetensors"]
    command: list[str | Path] = [TPUSIM, "run", folder / "model.tpux", *map(str, files)]
    runs = command_timer(*command), timer(lambda: program.run(*args, device=device))
    reference, whole, loaded, whole_on_two, loaded_on_two = fastest(
        timer(torch.no_grad()(model), *args), *runs, *map(on_processors(2), runs), runs=4
    )
    with on_processors(2):
        extra = usage_of(*command, runs=1).mib - program.time()["hbm"]["peak_bytes"] / 2**20
    ratios = f"{whole / reference:.2f}x the time ({loaded / reference:.2f}x loaded)"
    memory = f"{extra:.0f} MiB beyond the HBM footprint"
    report(f"values of {name}", "PyTorch eager in f32", f"{ratios}; {memory}")
    gains = f"{whole / whole_on_two:.2f}x faster ({loaded / loaded_on_two:.2f}x loaded)"
    report("the same on two threads", "one thread", gains)


def bert_text(folder: Path, batch: int, layers: int) -> Path:
    with torch.device("meta"):
        case = workloads.bert(batch, 512, torch.float32, layers)
    write_stablehlo(torch.export.export(*case), folder / "bert.mlir", folder / "none.safetensors")
    return folder / "bert.mlir"


def against_xla(folder: Path) -> None:
    text = bert_text(folder, 8, 12)
    xla, ours = fastest(
        lambda: seconds_in_xla(text.read_text()), command_timer(TPUC, text, "-o", folder / "a.tpux")
    )
    report("tpuc on BERT-base's StableHLO", "XLA:CPU", f"{xla / ours:.1f}x faster")


def against_export(name: str, case: workloads.Case, folder: Path, **options: Any) -> None:
    with torch.no_grad():
        exported, exporting = timed(lambda: torch.export.export(*case))
    program, compiling = timed(lambda: tpusim.compile(exported, **options))
    program.save(folder / "model.tpux")
    run = usage_of(TPUSIM, "run", folder / "model.tpux", runs=1)
    report(
        f"import, tpuc and timing-only: {name}",
        "torch.export",
        f"{(compiling + run.seconds) / exporting:.2f}x the time; the run takes {run.mib:.0f} MiB",
    )


def large_models(folder: Path) -> None:
    prefill = workloads.llama("Llama-3.1-8B", 1, 8192)
    # The weights and the logits of all tokens do not fit into the preset's HBM together.
    roomy: dict[str, Any] = {"target": "tpu-v5e", "set": {"hbm.gib": 32}}
    against_export("Llama-3-8B prefill of 8,192 tokens", prefill, folder, **roomy)


def scaling(folder: Path) -> None:
    def commands(batch: int, layers: int) -> list[list[str | Path]]:
        text = bert_text(folder, batch, layers).rename(folder / f"{batch}x{layers}.mlir")
        program = text.with_suffix(".tpux")
        return [[TPUC, text, "-o", program], [TPUSIM, "run", program]]

    base = commands(8, 12)
    for what, larger in [("layers", commands(8, 120)), ("rows", commands(80, 12))]:
        for tool, *pair in zip(("tpuc", "timing-only"), base, larger, strict=True):
            before, after = fastest(*(command_timer(*command) for command in pair))
            least, most = (usage_of(*command, runs=1).mib for command in pair)
            result = f"{after / before:.1f}x the time, {most / least:.1f}x the memory"
            report(f"{tool}, ten times the {what}", "BERT-base, 8x512", result)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        values("ResNet-50, batch 8", workloads.resnet(8, torch.float32), folder)
        values("BERT-base, 4x128", workloads.bert(4, 128, torch.float32), folder)
        values("SmolLM2-135M, 256 tokens", workloads.smollm(256), folder)
        against_xla(folder)
        scaling(folder)
        large_models(folder)
    eager.main()
    residency.main()
