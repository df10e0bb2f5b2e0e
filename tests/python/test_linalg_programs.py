"""linalg as other compilers leave it: on memrefs, tiled, packed, with stored weights."""

import subprocess

import numpy as np
import pytest
import torch
import torchvision
from linalg_support import check, random_array
from scipy import special
from support import LLVM_BIN, assert_close, run_mlir_runner, scalar_share, simulate

GENERATOR = np.random.default_rng(0)
A, B, C = (random_array(GENERATOR, shape, "f32") for shape in [(10, 7), (7, 6), (10, 6)])

MATMUL = """func.func @main(%a: tensor<10x7xf32>, %b: tensor<7x6xf32>, %c: tensor<10x6xf32>)
    -> tensor<10x6xf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<10x7xf32>, tensor<7x6xf32>) outs(%c : tensor<10x6xf32>)
      -> tensor<10x6xf32>
  return %0 : tensor<10x6xf32>
}"""
TILE = "transform.structured.tile_using"
BUFFERIZE = "--one-shot-bufferize=bufferize-function-boundaries"


def upstream(text, *flags, transform="", op="linalg.matmul"):
    """What mlir-opt makes of it, after applying `transform` to %op."""
    if transform:
        text = f"""module attributes {{transform.with_named_sequence}} {{ {text}
          transform.named_sequence @__transform_main(%root: !transform.any_op) {{
            %op = transform.structured.match ops{{["{op}"]}} in %root : (ANY) -> ANY
            {transform}
            transform.yield
          }} }}""".replace("ANY", "!transform.any_op")
        flags = ["--transform-interpreter", "--test-transform-dialect-erase-schedule", *flags]
    command = [LLVM_BIN / "mlir-opt", *flags]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize("flags", [[], [BUFFERIZE]])
@pytest.mark.parametrize(
    "transform",
    [
        "",
        f"%t:3 = {TILE}_for %op tile_sizes [5, 3] : (ANY) -> (ANY, ANY, ANY)",
        f"%t:3 = {TILE}_for %op tile_sizes [4, 0, 3] : (ANY) -> (ANY, ANY, ANY)",
        f"%t:2 = {TILE}_forall %op tile_sizes [2, 4] : (ANY) -> (ANY, ANY)",
    ],
)  # fmt: skip
def test_a_tiled_matmul(transform, flags):
    result = simulate(upstream(MATMUL, *flags, transform=transform), [A, B, C])
    assert_close(result.outputs[:1], [A @ B + C])
    assert result.counters["mxu"]["useful_macs"] == 10 * 7 * 6


@pytest.mark.parametrize("loops", ["loops", "affine-loops", "parallel-loops"])
def test_a_matmul_in_scalar_loops(loops):
    text = upstream(MATMUL, BUFFERIZE, f"--convert-linalg-to-{loops}")
    assert_close(simulate(text, [A, B, C]).outputs[:1], [A @ B + C])


def test_a_packed_matmul():
    pack = "%t = transform.structured.pack %op packed_sizes = [4, 4, 2] : (ANY) -> ANY"
    assert_close(simulate(upstream(MATMUL, transform=pack), [A, B, C]).outputs, [A @ B + C])


def test_a_winograd_convolution():
    shapes = [(1, 10, 10, 3), (2, 3, 3, 3), (1, 8, 8, 2)]
    x, w, y = (f"tensor<{'x'.join(map(str, shape))}xf32>" for shape in shapes)
    text = f"""func.func @main(%x: {x}, %w: {w}, %y: {y}) -> {y} {{
      %0 = linalg.conv_2d_nhwc_fhwc ins(%x, %w : {x}, {w}) outs(%y : {y}) -> {y}
      return %0 : {y} }}"""
    transform = "%t = transform.structured.winograd_conv2d %op {fmr = 1 : i32} : (ANY) -> ANY"
    winograd = upstream(text, transform=transform, op="linalg.conv_2d_nhwc_fhwc")
    inputs = [random_array(GENERATOR, shape, "f32") for shape in shapes]
    expected = run_mlir_runner(text, inputs, [(shapes[2], "f32")])
    assert "linalg.winograd_input_transform" in winograd
    assert_close(simulate(winograd, inputs).outputs, expected, 1e-4)


def test_a_written_memref_argument_is_a_result():
    text = MATMUL.replace("-> tensor<10x6xf32>", "").replace("tensor", "memref")
    text = text.replace("%0 = ", "").replace("%0 : memref<10x6xf32>", "")
    assert_close(simulate(text, [A, B, C]).outputs, [A @ B + C])


@pytest.mark.parametrize("suffix", ["mlir", "mlirbc"])
def test_weights_in_a_resource(workspace, suffix):
    text = f"""func.func @main(%x: tensor<10x6xf32>) -> tensor<10x6xf32> {{
      %w = arith.constant dense_resource<weights> : tensor<10x6xf32>
      %y = arith.mulf %x, %w : tensor<10x6xf32>
      %0 = linalg.softmax dimension(0) ins(%y : tensor<10x6xf32>) outs(%x : tensor<10x6xf32>)
          -> tensor<10x6xf32>
      return %0 : tensor<10x6xf32>
    }}
    {{-# dialect_resources: {{ builtin: {{ weights: "0x04000000{C.tobytes().hex()}" }} }} #-}}"""
    upstream(text, f"-o=m.{suffix}", *["--emit-bytecode"] * (suffix == "mlirbc"))
    outputs = simulate(workspace / f"m.{suffix}", [A @ B]).outputs
    assert_close(outputs, [special.softmax(A @ B * C, 0)])


def test_gather_and_scatter():
    text = """func.func @main(%x: tensor<10x7xf32>, %i: tensor<3x1xi32>) -> tensor<10x7xf32> {
      %j = arith.constant dense<[[6], [0], [2]]> : tensor<3x1xindex>
      %columns = tensor.gather %x[%i] gather_dims([1])
          : (tensor<10x7xf32>, tensor<3x1xi32>) -> tensor<3x10x1xf32>
      %0 = tensor.scatter %columns into %x[%j] scatter_dims([1]) unique
          : (tensor<3x10x1xf32>, tensor<10x7xf32>, tensor<3x1xindex>) -> tensor<10x7xf32>
      return %0 : tensor<10x7xf32>
    }"""
    expected = A.copy()
    expected[:, [6, 0, 2]] = A[:, [1, 1, 6]]
    assert_close(simulate(text, [A, np.array([[1], [1], [6]], np.int32)]).outputs, [expected])


def test_loops_and_branches_around_tensors():
    body = """
      %c0 = arith.constant 0 : index
      %limit = arith.constant 900 : i32
      %r0, %count = scf.while (%y = %x0, %n = %c0)
          : (tensor<5xi32>, index) -> (tensor<5xi32>, index) {
        %first = tensor.extract %y[%c0] : tensor<5xi32>
        %size = math.absi %first : i32
        %small = arith.cmpi slt, %size, %limit : i32
        scf.condition(%small) %y, %n : tensor<5xi32>, index
      } do {
      ^bb0(%y: tensor<5xi32>, %n: index):
        %next = scf.index_switch %n -> tensor<5xi32>
        case 1 { %s = arith.subi %y, %x1 : tensor<5xi32> scf.yield %s : tensor<5xi32> }
        default { %d = arith.addi %y, %y : tensor<5xi32> scf.yield %d : tensor<5xi32> }
        %c1 = arith.constant 1 : index
        %m = arith.addi %n, %c1 : index
        scf.yield %next, %m : tensor<5xi32>, index
      }
      %trips = arith.index_cast %count : index to i32
      %r1 = tensor.from_elements %trips : tensor<i32>"""
    counters = check(body, [([5], "i32")] * 2, [([5], "i32"), ([], "i32")])
    assert scalar_share(counters) == 0


@pytest.mark.parametrize("dialect", ["linalg-on-tensors", "stablehlo"])
def test_a_cnn_from_torch_mlir(dialect):
    from torch_mlir.fx import export_and_import

    torch.manual_seed(0)
    model = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1]).eval()
    # The last two stages repeat the second, with weights that are slow to print as text.
    model.layer3 = model.layer4 = torch.nn.Identity()
    model.fc = torch.nn.Linear(128, 10)
    x = torch.randn(1, 3, 32, 32)
    result = simulate(str(export_and_import(model, x, output_type=dialect)), [x.numpy()])
    assert_close(result.outputs, [model(x).detach()])
    assert scalar_share(result.counters) == 0
