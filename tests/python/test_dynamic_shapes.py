"""`--shape` binds dynamic dimensions, in every kind of model."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from support import assert_close, fail, simulate, succeed

import tpusim

GENERATOR = np.random.default_rng(0)
X, W = (GENERATOR.normal(size=shape).astype(np.float32) for shape in [(6, 10), (10, 3)])

LINALG = """func.func @main(%x: tensor<?x?xf32>, %w: tensor<?x3xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %empty = tensor.empty(%rows) : tensor<?x3xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x3xf32>) -> tensor<?x3xf32>
  %y = linalg.matmul ins(%x, %w : tensor<?x?xf32>, tensor<?x3xf32>)
      outs(%init : tensor<?x3xf32>) -> tensor<?x3xf32>
  %flat = tensor.collapse_shape %y [[0, 1]] : tensor<?x3xf32> into tensor<?xf32>
  return %flat : tensor<?xf32>
}"""

HLO = """HloModule m
ENTRY main {
  x = f32[?,<=16] parameter(0)
  w = f32[<=16,3] parameter(1)
  ROOT y = f32[?,3] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}"""

FUNCTIONS = {
    "layer": lambda x, w: jax.nn.softmax(x @ w + 1) / x.shape[0],
    "shapes": lambda x, w: [
        x.reshape(-1, 2), jnp.concatenate([x, x])[1:], jnp.pad(x, ((x.shape[0], 1), (0, 0))),
        jnp.arange(x.shape[1]), x[::-1, -1], x.mean(0), jnp.tril(x),
    ],
    "orders": lambda x, w: [x.argmax(0), jnp.sort(x, 0), jnp.cumsum(x, 0), x[x[:, 0].argsort()]],
    "scan": lambda x, w: jax.lax.scan(lambda h, row: (h + row @ w, h), w[0], x),
    "convolution": lambda x, w: jax.lax.conv(x[None, None], w[None, None, :1], (2, 1), "SAME"),
}  # fmt: skip


def exported(function):
    rows, half = jax.export.symbolic_shape("rows, half")
    specs = [jax.ShapeDtypeStruct(s, "float32") for s in [(rows, 2 * half), (2 * half, 3)]]
    return jax.export.export(jax.jit(function, keep_unused=True), platforms=["tpu"])(*specs)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_jax(name):
    source = exported(FUNCTIONS[name]).mlir_module()
    result = simulate(source, [X, W], shapes={"arg0": X.shape, "arg1": W.shape})
    assert_close(result.outputs, jax.tree.leaves(jax.jit(FUNCTIONS[name])(X, W)))


def test_jax_checks_its_conditions():
    with pytest.raises(tpusim.BadInput, match="--shape breaks a condition of the model"):
        tpusim.compile(exported(FUNCTIONS["layer"]), shapes={"arg0": (6, 9), "arg1": (9, 3)})


@pytest.mark.parametrize(("text", "shape"), [(LINALG, [18]), (HLO, [6, 3])])
def test_text(text, shape):
    result = simulate(text, [X, W], shapes={"arg0": X.shape, "arg1": W.shape})
    assert_close(result.outputs, [(X @ W).reshape(shape)])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "pass --shape arg0=NxN --shape arg1=Nx3"),
        (["--shape=arg0=6x10", "--shape=arg1=10x4"], "arg1=10x4 does not fit"),
        (["--shape=y=6x10"], "names no input; there are arg0, arg1"),
        (["--shape=arg0=six"], "not of the form"),
        (["--shape=arg0=6x10", "--shape=arg1=9x3"], "m.mlir:7"),
    ],
)
def test_mistakes(workspace, flags, message):
    (workspace / "m.mlir").write_text(LINALG)
    assert message in fail(2, "tpuc", "m.mlir", *flags)


def test_pytorch(workspace):
    model, x = torch.nn.Linear(10, 3), torch.from_numpy(X)
    shapes = [{0: torch.export.Dim("batch", max=64)}]
    program = torch.export.export(model, (x[:3],), dynamic_shapes=shapes)
    with pytest.raises(tpusim.BadInput, match="pass --shape input=Nx10"):
        tpusim.compile(program)
    with pytest.raises(tpusim.BadInput, match="65 is outside the exported range"):
        tpusim.compile(program, shapes={"input": (65, 10)})
    torch.export.save(program, "m.pt2")
    succeed("tpuc", "m.pt2", "--shape=input=6x10", "--matmul-precision=highest")
    assert_close(
        [y.numpy() for y in tpusim.load("m.tpux").run(x).outputs], [model(x).detach()], 2e-6
    )
