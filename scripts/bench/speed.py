"""The tools' own time and memory, against PyTorch, XLA and themselves."""

import os
import tempfile
from pathlib import Path

import safetensors.torch
import torch

import tpusim
from bench import residency, workloads
from bench.measure import TPUC, TPUSIM, Usage, report, timed, usage_of
from tpusim._torch.importer import write_stablehlo


def values(name: str, case: workloads.Case, folder: Path) -> None:
    model, args = case
    program = tpusim.compile(model, args)
    program.save(folder / "model.tpux")
    safetensors.torch.save_file({"arg0": args[0]}, folder / "in.safetensors")
    with torch.no_grad():
        eager = min(timed(lambda: model(*args))[1] for _ in range(3))
    files = ["--input", folder / "in.safetensors", "--output", folder / "out.safetensors"]
    run = usage_of(TPUSIM, "run", folder / "model.tpux", *map(str, files))
    extra = run.mib - program.time()["hbm"]["peak_bytes"] / 2**20
    result = f"{run.seconds / eager:.1f}x the time; {extra:.0f} MiB beyond the HBM footprint"
    report(f"{name}, with values", "PyTorch eager in f32", result)


def bert_text(folder: Path, batch: int, layers: int) -> Path:
    with torch.device("meta"):
        case = workloads.bert(batch, 512, torch.float32, layers)
    write_stablehlo(torch.export.export(*case), folder / "bert.mlir", folder / "none.safetensors")
    return folder / "bert.mlir"


def against_xla(folder: Path) -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax.extend

    text = bert_text(folder, 8, 12)
    backend = jax.extend.backend.get_backend("cpu")
    xla = min(
        timed(lambda: backend.compile_and_load(text.read_text(), backend.devices()))[1]
        for _ in range(3)
    )
    ours = usage_of(TPUC, text, "-o", folder / "model.tpux").seconds
    report("tpuc on BERT-base's StableHLO", "XLA:CPU", f"{ours / xla:.2f}x the time")


def against_export(folder: Path) -> None:
    case = workloads.llama_prefill()
    exported, exporting = timed(lambda: torch.export.export(*case))
    program, compiling = timed(lambda: tpusim.compile(exported))
    program.save(folder / "model.tpux")
    size = (folder / "model.tpux").stat().st_size / 2**20
    run = usage_of(TPUSIM, "run", folder / "model.tpux")
    for what, result in [
        (
            "import and tpuc",
            f"{compiling / exporting:.2f}x the time; the program has {size:.2f} MiB",
        ),
        ("timing-only", f"{run.seconds / exporting:.2f}x the time, using {run.mib:.0f} MiB"),
    ]:
        report(f"Llama-3-8B prefill: {what}", "torch.export", result)


def scaling(folder: Path) -> None:
    def usages(batch: int, layers: int) -> list[Usage]:
        compiling = usage_of(TPUC, bert_text(folder, batch, layers), "-o", folder / "model.tpux")
        return [compiling, usage_of(TPUSIM, "run", folder / "model.tpux")]

    base = usages(8, 12)
    for what, larger in [("layers", usages(8, 120)), ("rows", usages(80, 12))]:
        for tool, before, after in zip(("tpuc", "timing-only"), base, larger, strict=True):
            time, memory = after.seconds / before.seconds, after.mib / before.mib
            result = f"{time:.1f}x the time, {memory:.1f}x the memory"
            report(f"{tool}, ten times the {what}", "BERT-base, 8x512", result)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        against_export(folder)
        values("ResNet-50, batch 8", workloads.resnet(8, torch.float32), folder)
        values("BERT-base, 4x128", workloads.bert(4, 128, torch.float32), folder)
        against_xla(folder)
        scaling(folder)
    residency.main()
