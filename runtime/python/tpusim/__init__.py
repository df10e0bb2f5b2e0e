"""Compile a model for a simulated TPU, and get its values and cycle counts."""

from tpusim._buffers import Buffer, Device
from tpusim._compare import Comparison, compare
from tpusim._compile import compile
from tpusim._errors import BadInput, Error, Fault, OutOfMemory
from tpusim._float64 import float64_as_float32
from tpusim._llm.answer import llm
from tpusim._program import Program, Result, TensorSpec, load

__all__ = [
    "BadInput",
    "Buffer",
    "Comparison",
    "Device",
    "Error",
    "Fault",
    "OutOfMemory",
    "Program",
    "Result",
    "TensorSpec",
    "compare",
    "compile",
    "float64_as_float32",
    "llm",
    "load",
]
