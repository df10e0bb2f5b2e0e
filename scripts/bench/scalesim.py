"""Times SCALE-Sim 3 and our tools on the same layers, with 128x128 weight-stationary arrays."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from bench import workloads
from bench.measure import ROOT, TPUC, TPUSIM, report, usage_of

ENVIRONMENT = ROOT / "build/scalesim"
REQUIREMENTS = ["scalesim==3.0.0", "numpy==1.26.4"]

# The sizes are those of a TPU-like array. Traces are off, which is SCALE-Sim's fastest mode.
CONFIG = """[general]
run_name = bench
[run_presets]
InterfaceBandwidth = CALC
UseRamulatorTrace = False
[architecture_presets]
ArrayHeight = 128
ArrayWidth = 128
IfmapSramSzkB = 6144
FilterSramSzkB = 6144
OfmapSramSzkB = 2048
IfmapOffset = 0
FilterOffset = 10000000
OfmapOffset = 20000000
Dataflow = ws
ReadRequestBuffer = 32
WriteRequestBuffer = 32
[layout]
IfmapCustomLayout = False
FilterCustomLayout = False
IfmapSRAMBankBandwidth = 10
IfmapSRAMBankNum = 10
IfmapSRAMBankPort = 2
FilterSRAMBankBandwidth = 10
FilterSRAMBankNum = 10
FilterSRAMBankPort = 2
[sparsity]
SparsitySupport = false
"""
DRIVER = """
import sys
from scalesim.scale_sim import scalesim
folder, kind = sys.argv[1:]
scalesim(
    save_disk_space=True, verbose=False, config=folder + "/array.cfg",
    topology=folder + "/layers.csv", layout=folder + "/layout.csv", input_type_gemm=kind == "gemm",
).run_scale(top_path=folder)
"""


class Layer(NamedTuple):
    """A square convolution without padding."""

    side: int
    taps: int
    channels: int
    filters: int
    stride: int


def resnet18() -> list[Layer]:
    layers = [Layer(224, 7, 3, 64, 2), *[Layer(56, 3, 64, 64, 1)] * 4]
    for side, width in [(56, 64), (28, 128), (14, 256)]:
        layers += [Layer(side, taps, width, 2 * width, 2) for taps in (3, 1)]
        layers += [Layer(side // 2, 3, 2 * width, 2 * width, 1)] * 3
    return [*layers, Layer(1, 1, 512, 1000, 1)]


def stablehlo_of(layers: list[Layer]) -> str:
    arguments, lines, types = [], [], []
    for i, (side, taps, channels, filters, stride) in enumerate(layers):
        after = (side - taps) // stride + 1
        x = f"tensor<1x{side}x{side}x{channels}xbf16>"
        w = f"tensor<{taps}x{taps}x{channels}x{filters}xbf16>"
        types.append(f"tensor<1x{after}x{after}x{filters}xbf16>")
        arguments += [f"%x{i}: {x}", f"%w{i}: {w}"]
        lines.append(f"""%y{i} = stablehlo.convolution(%x{i}, %w{i})
          dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {{stride = [{stride}, {stride}]}}
          {{feature_group_count = 1 : i64, batch_group_count = 1 : i64}} : ({x}, {w}) -> {types[i]}""")  # noqa: E501
    results = ", ".join(f"%y{i}" for i in range(len(layers)))
    return "\n".join([
        f"func.func @main({', '.join(arguments)}) -> ({', '.join(types)}) {{",
        *lines, f"return {results} : {', '.join(types)} }}",
    ])  # fmt: skip


def install() -> Path:
    """SCALE-Sim needs NumPy 1, so it has an environment of its own."""
    python = ENVIRONMENT / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS], check=True)
    return python


def compare(name: str, python: Path, kind: str, rows: list[str], text: str) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "array.cfg").write_text(CONFIG)
        (folder / "layers.csv").write_text("\n".join(["heading,", *rows, ""]))
        (folder / "layout.csv").write_text("heading,\n")
        (folder / "layers.mlir").write_text(text)
        theirs = usage_of(python, "-c", DRIVER, folder, kind, runs=1).seconds
        program = folder / "layers.tpux"
        tpuc = usage_of(TPUC, folder / "layers.mlir", "--target=tpu-v5e", "-o", program).seconds
        run = usage_of(TPUSIM, "run", program).seconds
    result = f"{theirs / run:.0f}x faster; {theirs / (tpuc + run):.0f}x with tpuc"
    report(f"timing-only, {name}", "SCALE-Sim 3", result)


def main() -> None:
    python = install()
    gemm = workloads.gemm(1024, 1024, 1024)
    compare("GEMM 1024 cubed", python, "gemm", ["gemm,1024,1024,1024,"], gemm)
    rows = [
        f"layer{i},{side},{side},{taps},{taps},{channels},{filters},{stride},"
        for i, (side, taps, channels, filters, stride) in enumerate(resnet18())
    ]
    compare("ResNet-18's layers", python, "conv", rows, stablehlo_of(resnet18()))
