"""Write a kernel in PyTorch, as in Pallas: a grid, blocks, and a body that works on them."""

from tpusim._kernels.decorator import Kernel, kernel
from tpusim._kernels.language import (
    AsyncCopy,
    Ref,
    dot,
    ds,
    fori_loop,
    make_async_copy,
    num_programs,
    program_id,
    when,
)
from tpusim._kernels.specs import SMEM, VMEM, BlockSpec, Output, Semaphores

__all__ = [
    "SMEM",
    "VMEM",
    "AsyncCopy",
    "BlockSpec",
    "Kernel",
    "Output",
    "Ref",
    "Semaphores",
    "dot",
    "ds",
    "fori_loop",
    "kernel",
    "make_async_copy",
    "num_programs",
    "program_id",
    "when",
]
