"""Each row of the table of element types, against the libraries whose names it holds."""

import jax
import numpy as np
import pytest
import safetensors.torch
import torch
from support import succeed

import tpusim
from tpusim import _native
from tpusim._tensors import PACKED_TYPES, numpy_dtype

pytestmark = pytest.mark.parametrize(("name", "library", "mlir"), _native.element_types)


def test_the_names_are_those_of_jax_and_xla(workspace, name, library, mlir):
    x = np.array([0, 1, 1]).astype(numpy_dtype(name))
    assert x.dtype.name == library
    with jax.enable_x64():
        lowered = jax.jit(lambda x: x[::-1]).lower(x)
    assert f"tensor<3x{mlir}>" in lowered.as_text()
    for file, dialect in (("model.mlir", "stablehlo"), ("model.hlo", "hlo")):
        (workspace / file).write_text(lowered.as_text(dialect))
        (result,) = tpusim.compile(file).run(x).outputs
        assert result.dtype == x.dtype
        assert result.tolist() == x[::-1].tolist()


def test_the_names_are_those_of_numpy_and_safetensors(workspace, name, library, mlir):
    """Neither format has a packed type, so 8-bit integers stand for it."""
    if name in PACKED_TYPES:
        name, library = name.replace("4", "8"), library.replace("4", "8")
    tensor = f"tensor<3x{mlir}>"
    (workspace / "copy.mlir").write_text(
        f'func.func @main(%x: {tensor} {{tpu.name = "x"}}) -> {tensor} {{ return %x : {tensor} }}'
    )
    succeed("tpuc", "copy.mlir", "-o", "copy.tpux")
    x = torch.tensor([0, 1, 1]).to(getattr(torch, library))
    safetensors.torch.save_file({"x": x}, "x.safetensors")
    np.savez("x.npz", x=np.array([0, 1, 1]).astype(numpy_dtype(name)))
    for file in ("x.safetensors", "x.npz"):
        succeed("tpusim", "run", "copy.tpux", "--input", file, "--output", "y.safetensors")
        (result,) = safetensors.torch.load_file("y.safetensors").values()
        assert result.dtype == x.dtype
        assert result.tolist() == x.tolist()
