"""Writes valid files for each reader into the folder that is given, for fuzzing to start from."""

import shutil
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
from support import ROOT, spell, succeed
from test_random_graphs import make_case
from test_stablehlo import CASES, function_of

from bench import collectives

READERS = ("tpux", "assembly", "hlo", "stablehlo", "tensors", "csv")
tpux, assembly, hlo, stablehlo, tensors, table = folders = [Path(sys.argv[1]) / r for r in READERS]
for folder in folders:
    folder.mkdir(parents=True, exist_ok=True)

for seed in range(40):
    function, inputs = make_case(seed)
    for folder, forms in ((hlo, ["hlo", "optimized hlo"]), (stablehlo, ["pretty", "generic"])):
        (folder / f"{seed}.mlir").write_text(spell(forms[seed % 2], function, *inputs))
for number, case in enumerate(CASES.values()):
    (stablehlo / f"case{number}.mlir").write_text(function_of(*case))
(stablehlo / "pod.mlir").write_text(collectives.program("all_reduce", [[0, 1], [2, 3]], [8]))
for name in (*range(40), "pod"):
    succeed("tpuc", stablehlo / f"{name}.mlir", "-o", tpux / f"{name}.tpux")
    succeed("tpuc", tpux / f"{name}.tpux", "--emit=asm", "-o", assembly / f"{name}.s")
shutil.copy(ROOT / "examples/matmul.s", assembly)
shutil.copytree(assembly, assembly.with_name("run"), dirs_exist_ok=True)

x = np.arange(6, dtype=np.float32).reshape(2, 3)
np.save(tensors / "fortran.npy", np.asfortranarray(x).astype(">f4"))
np.savez(tensors / "plain.npz", x=x, flag=np.bool_(True))
np.savez_compressed(tensors / "packed.npz", x=x.astype(np.int8))
safetensors.numpy.save_file({"x": x, "i": np.arange(2)}, tensors / "two.safetensors", {"a": "b"})
shutil.copy(ROOT / "examples/layers.csv", table)
(table / "gemm.csv").write_text('Title\r\nLayer;M;N;K\r\n"a ""b""";1;2;3;2:4\r\n')
