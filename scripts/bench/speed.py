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
    Usage,
    fastest,
    on_processors,
    report,
    seconds_in_xla,
    timed,
    usage_of,
)
from tpusim._torch.importer import write_stablehlo


def values(name: str, case: workloads.Case, folder: Path) -> None:
    model, args = case
    program, device = tpusim.compile(model, args), tpusim.Device()
    program.save(folder / "model.tpux")
    safetensors.torch.save_file({"arg0": args[0]}, folder / "in.safetensors")
    files = ["--input", folder / "in.safetensors", "--output", folder / "out.safetensors"]
    with torch.no_grad():
        reference = fastest(lambda: model(*args))
    commands, launches = [], []
    for threads in (1, 2):
        with on_processors(threads):
            commands.append(usage_of(TPUSIM, "run", folder / "model.tpux", *map(str, files)))
            launches.append(fastest(lambda: program.run(*args, device=device)))
    extra = max(run.mib for run in commands) - program.time()["hbm"]["peak_bytes"] / 2**20
    report(
        f"values of {name}",
        "PyTorch eager in f32",
        f"{commands[0].seconds / reference:.2f}x the time ({launches[0] / reference:.2f}x loaded); "
        f"{extra:.0f} MiB beyond the HBM footprint",
    )
    gains = commands[0].seconds / commands[1].seconds, launches[0] / launches[1]
    report(
        "the same on two threads", "one thread", "{:.2f}x faster ({:.2f}x loaded)".format(*gains)
    )


def bert_text(folder: Path, batch: int, layers: int) -> Path:
    with torch.device("meta"):
        case = workloads.bert(batch, 512, torch.float32, layers)
    write_stablehlo(torch.export.export(*case), folder / "bert.mlir", folder / "none.safetensors")
    return folder / "bert.mlir"


def against_xla(folder: Path) -> None:
    text = bert_text(folder, 8, 12)
    xla = min(seconds_in_xla(text.read_text()) for _ in range(3))
    ours = usage_of(TPUC, text, "-o", folder / "model.tpux").seconds
    report("tpuc on BERT-base's StableHLO", "XLA:CPU", f"{xla / ours:.1f}x faster")


def against_export(
    name: str, case: workloads.Case, folder: Path, *, strict: bool = False, **options: Any
) -> None:
    with torch.no_grad():
        exported, exporting = timed(lambda: torch.export.export(*case, strict=strict))
    program, compiling = timed(lambda: tpusim.compile(exported, **options))
    program.save(folder / "model.tpux")
    run = usage_of(TPUSIM, "run", folder / "model.tpux", runs=1)
    report(
        f"import, tpuc and timing-only: {name}",
        "torch.export",
        f"{(compiling + run.seconds) / exporting:.2f}x the time; the run takes {run.mib:.0f} MiB",
    )


def large_models(folder: Path) -> None:
    prefill = workloads.llama_prefill(length=8192)
    # The weights and the logits of all tokens do not fit into the preset's HBM together.
    roomy: dict[str, Any] = {"target": "tpu-v5e", "set": {"hbm.gib": 32}}
    against_export("Llama-3-8B prefill of 8,192 tokens", prefill, folder, **roomy)
    decode = workloads.llama_decode(int8=False, billions=70)
    workloads.shard_tensor_parallel(decode[0], 8)
    against_export("Llama-3-70B decode on 8 chips", decode, folder, strict=True, topology=8)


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
        values("ResNet-50, batch 8", workloads.resnet(8, torch.float32), folder)
        values("BERT-base, 4x128", workloads.bert(4, 128, torch.float32), folder)
        values("SmolLM2-135M, 256 tokens", workloads.smollm(256), folder)
        against_xla(folder)
        scaling(folder)
        large_models(folder)
    eager.main()
    residency.main()
