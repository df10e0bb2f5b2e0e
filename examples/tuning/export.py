"""One matrix product, from naive to near the roofline. docs/guides/tuning.md walks through it.

Writes each version as a .pt2 into the folder that it is given, beside a suite for the last.
"""

import shutil
import sys
from pathlib import Path

import torch
from torch import Tensor, nn

from tpusim import kernels as tk

SIZE = 4096
VERSIONS = {
    "naive": (128, 128, 128),
    "deep": (128, 4096, 128),
    "square": (512, 512, 512),
    "tuned": (512, 1024, 1024),
}


def matmul_with_blocks(m: int, k: int, n: int) -> tk.Kernel:
    @tk.kernel(
        out_shape=lambda a, b: tk.Output((a.shape[0], b.shape[1]), a.dtype),
        grid=lambda a, b: (a.shape[0] // m, b.shape[1] // n, a.shape[1] // k),
        in_specs=[
            tk.BlockSpec((m, k), lambda i, j, step: (i, step)),
            tk.BlockSpec((k, n), lambda i, j, step: (step, j)),
        ],
        out_specs=tk.BlockSpec((m, n), lambda i, j, step: (i, j)),
        scratch_shapes=[tk.VMEM((m, n), torch.float32)],
        dimension_semantics=("parallel", "parallel", "arbitrary"),
    )
    def matmul_relu(a: tk.Ref, b: tk.Ref, out: tk.Ref, total: tk.Ref) -> None:
        @tk.when(tk.program_id(2) == 0)
        def start() -> None:
            total[...] = 0

        total[...] += tk.dot(a[...], b[...])

        @tk.when(tk.program_id(2) == tk.num_programs(2) - 1)
        def finish() -> None:
            out[...] = torch.relu(total[...])

    return matmul_relu


class Layer(nn.Module):
    def __init__(self, blocks: tuple[int, int, int]) -> None:
        super().__init__()
        self.kernel = matmul_with_blocks(*blocks)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        result: Tensor = self.kernel(a, b)
        return result


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    a, b = (torch.empty(SIZE, SIZE, dtype=torch.bfloat16, device="meta") for _ in range(2))
    for name, blocks in VERSIONS.items():
        torch.export.save(torch.export.export(Layer(blocks), (a, b)), folder / f"{name}.pt2")
    shutil.copy(Path(__file__).with_name("suite.toml"), folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
