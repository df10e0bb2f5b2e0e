"""linalg programs agree with mlir-runner's plain loops, in the fast tiers and the scalar one."""

import json
import random

import numpy as np
import pytest
from linalg_support import check
from support import TARGETS, scalar_share, seeds, tensor_type


def check_generic(extents, inputs, result, scalars, **options):
    """`inputs` and `result` hold (indices, shape, element). The last input starts the result."""
    loops = ", ".join(f"d{i}" for i in range(len(extents)))
    operands = [*inputs, result]
    maps = ", ".join(f"affine_map<({loops}) -> ({indices})>" for indices, _, _ in operands)
    kinds = ["parallel" if f"d{i}" in result[0] else "reduction" for i in range(len(extents))]
    specs = [operand[1:] for operand in operands]
    types = [tensor_type(*spec) for spec in specs]
    elements = ", ".join(f"%{n}: {spec[1]}" for n, spec in zip("abcd", specs[:-1], strict=False))
    body = f"""
      %r0 = linalg.generic {{indexing_maps = [{maps}], iterator_types = {json.dumps(kinds)}}}
          ins({", ".join(f"%x{i}" for i in range(len(inputs)))} : {", ".join(types[:-1])})
          outs(%x{len(inputs)} : {types[-1]}) {{
        ^bb0({elements}, %old: {result[2]}):
          {scalars}
          linalg.yield %new : {result[2]}
      }} -> {types[-1]}"""
    return check(body, specs, specs[-1:], **options)


@pytest.mark.parametrize(
    ("index", "size"),
    [("d0 floordiv 2", 1502), ("d0 mod 4", 4), ("3002 - d0", 3003), ("d0 * 2 + 1", 6006)],
)
def test_odd_maps_across_blocks(index, size):
    scalars = "%new = arith.addf %a, %old : f32"
    counters = check_generic([3003], [(index, [size], "f32")], ("d0", [3003], "f32"), scalars)
    assert scalar_share(counters) == 0


def test_negated_factor_keeps_its_sign():
    counters = check_generic(
        [13, 11, 17],
        [("d0, d2", [13, 17], "f32"), ("d2, d1", [17, 11], "f32")],
        ("d0, d1", [13, 11], "f32"),
        """%n = arith.negf %a : f32
           %p = arith.mulf %n, %b : f32
           %new = arith.addf %old, %p : f32""",
    )
    assert counters["mxu"]["useful_macs"] == 13 * 11 * 17


@pytest.mark.parametrize("combine", ["maximumf", "mulf", "maxnumf"])
def test_padding_does_not_leak_into_a_reduction(combine):
    scalars = f"""%t = math.tanh %a : f32
                  %m = math.absf %t : f32
                  %c = arith.constant -0.7 : f32
                  %negative = arith.subf %c, %m : f32
                  %new = arith.{combine} %old, %negative : f32"""
    check_generic([5, 37], [("d0, d1", [5, 37], "f32")], ("d0", [5], "f32"), scalars)


def test_ordered_reduction_keeps_its_order_across_blocks():
    scalars = """%three = arith.constant 3 : i32
                 %shifted = arith.muli %old, %three : i32
                 %new = arith.addi %shifted, %a : i32"""
    source = ("d2, d0, d1", [61, 7, 53], "i32")
    check_generic([7, 53, 61], [source], ("d0", [7], "i32"), scalars)


def test_irregular_result_runs_in_the_scalar_tier_and_says_why():
    body = """
      %r0 = linalg.generic {
          indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>,
                           affine_map<(i, j) -> (i + j)>],
          iterator_types = ["reduction", "reduction"]}
          ins(%x0, %x1 : tensor<7xi32>, tensor<5xi32>) outs(%x2 : tensor<11xi32>) {
        ^bb0(%a: i32, %b: i32, %c: i32):
          %p = arith.muli %a, %b : i32
          %s = arith.addi %c, %p : i32
          linalg.yield %s : i32
      } -> tensor<11xi32>"""
    counters = check(body, [([7], "i32"), ([5], "i32"), ([11], "i32")], [([11], "i32")])
    (scalar,) = (kernel for kernel in counters["kernels"] if kernel["tier"] == "scalar")
    assert "no strides" in scalar["reason"]


def test_a_branch_in_a_body_runs_on_lanes():
    scalars = """%big = arith.cmpi sgt, %a, %old : i32
                 %new = scf.if %big -> i32 {
                   %d = arith.subi %a, %old : i32
                   scf.yield %d : i32
                 } else {
                   scf.yield %a : i32
                 }"""
    counters = check_generic([9], [("d0", [9], "i32")], ("d0", [9], "i32"), scalars)
    assert scalar_share(counters) == 0


def test_a_loop_in_a_body_runs_in_the_scalar_tier():
    scalars = """%c0 = arith.constant 0 : index
                 %c1 = arith.constant 1 : index
                 %count = linalg.index 0 : index
                 %new, %next = scf.for %i = %c0 to %count step %c1
                     iter_args(%x = %a, %y = %old) -> (i32, i32) {
                   %sum = arith.addi %x, %y : i32
                   scf.yield %sum, %x : i32, i32
                 }"""
    counters = check_generic([9], [("d0", [9], "i32")], ("d0", [9], "i32"), scalars)
    assert "scf.for" in counters["kernels"][0]["reason"]


def test_embedding_lookup_uses_indexed_dma():
    body = """
      %empty = tensor.empty() : tensor<23x37xf32>
      %r0 = linalg.generic {
          indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
          iterator_types = ["parallel", "parallel"]}
          ins(%x1 : tensor<23xi64>) outs(%empty : tensor<23x37xf32>) {
        ^bb0(%id: i64, %old: f32):
          %positive = math.absi %id : i64
          %row = arith.index_cast %positive : i64 to index
          %column = linalg.index 1 : index
          %value = tensor.extract %x0[%row, %column] : tensor<51x37xf32>
          linalg.yield %value : f32
      } -> tensor<23x37xf32>"""
    counters = check(body, [([51, 37], "f32"), ([23], "i64")], [([23, 37], "f32")])
    assert [kernel["tier"] for kernel in counters["kernels"]] == ["vector", "dma"]


WINDOW = "{strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}"


@pytest.mark.parametrize(
    ("op", "shapes", "elements", "tier"),
    [
        ("matmul", [[37, 67], [67, 19], [37, 19]], "f32 f32 f32", "matrix"),
        ("matmul", [[37, 67], [67, 19], [37, 19]], "bf16 bf16 f32", "matrix"),
        ("matmul", [[37, 67], [67, 19], [37, 19]], "f16 f16 f32", "matrix"),
        ("matmul", [[37, 67], [67, 19], [37, 19]], "i8 i8 i32", "matrix"),
        ("matmul", [[37, 67], [67, 19], [37, 19]], "i8 i8 i8", "matrix"),
        ("matmul", [[37, 67], [67, 19], [37, 19]], "i32 i32 i32", "vector"),
        ("matmul", [[7, 5], [5, 3], [7, 3]], "i64 i64 i64", "vector"),
        ("matmul", [[1, 1], [1, 1], [1, 1]], "f32 f32 f32", "matrix"),
        ("matvec", [[37, 67], [67], [37]], "f32 f32 f32", "matrix"),
        ("vecmat", [[67], [67, 37], [37]], "f32 f32 f32", "matrix"),
        ("dot", [[67], [67], []], "f32 f32 f32", "matrix"),
        ("batch_matmul", [[3, 7, 11], [3, 11, 13], [3, 7, 13]], "f32 f32 f32", "matrix"),
        (f"conv_2d_nchw_fchw {WINDOW}", [[2, 3, 9, 11], [5, 3, 3, 3], [2, 5, 4, 5]],
         "f32 f32 f32", "matrix"),
        (f"conv_2d_nhwc_hwcf {WINDOW}", [[2, 9, 11, 13], [3, 3, 13, 5], [2, 4, 5, 5]],
         "f32 f32 f32", "matrix"),
        (f"depthwise_conv_2d_nhwc_hwc {WINDOW}", [[2, 9, 11, 13], [3, 3, 13], [2, 4, 5, 13]],
         "f32 f32 f32", "vector"),
        (f"pooling_nchw_max {WINDOW}", [[2, 3, 9, 11], [3, 3], [2, 3, 4, 5]],
         "f32 f32 f32", "vector"),
        ("add", [[7, 5], [7, 5], [7, 5]], "bf16 bf16 bf16", "vector"),
    ],
)  # fmt: skip
def test_named_op(op, shapes, elements, tier):
    specs = list(zip(shapes, elements.split(), strict=True))
    a, b, c = (tensor_type(*spec) for spec in specs)
    body = f"%r0 = linalg.{op} ins(%x0, %x1 : {a}, {b}) outs(%x2 : {c}) -> {c}"
    tiers = {kernel["tier"] for kernel in check(body, specs, specs[-1:])["kernels"]}
    assert tiers - {"vector"} == {tier} - {"vector"}


def test_tensor_ops_around_linalg():
    body = """
      %one = arith.constant 1.0 : f32
      %c2 = arith.constant 2 : index
      %padded = tensor.pad %x0 low[1, 0] high[2, 3] {
        ^bb0(%i: index, %j: index): tensor.yield %one : f32
      } : tensor<5x9xf32> to tensor<8x12xf32>
      %flat = tensor.collapse_shape %padded [[0, 1]] : tensor<8x12xf32> into tensor<96xf32>
      %part = tensor.extract_slice %flat[3] [9] [7] : tensor<96xf32> to tensor<9xf32>
      %table = arith.constant dense<[1., 2., 3., 4., 5., 6., 7., 8., 9.]> : tensor<9xf32>
      %sum = arith.addf %part, %table : tensor<9xf32>
      %row = tensor.insert_slice %sum into %x0[2, 0] [1, 9] [1, 1]
          : tensor<9xf32> into tensor<5x9xf32>
      %corner = tensor.extract %x0[%c2, %c2] : tensor<5x9xf32>
      %square = arith.mulf %corner, %corner : f32
      %r0 = tensor.insert %square into %row[%c2, %c2] : tensor<5x9xf32>
      %r1 = tensor.from_elements %one, %square, %corner : tensor<3xf32>
      %empty = tensor.empty() : tensor<9x5xf32>
      %turned = linalg.transpose ins(%x0 : tensor<5x9xf32>) outs(%empty : tensor<9x5xf32>)
          permutation = [1, 0]
      %r2 = linalg.map { math.absf } ins(%turned : tensor<9x5xf32>) outs(%empty : tensor<9x5xf32>)
      %r3 = linalg.reduce { arith.addf } ins(%x0 : tensor<5x9xf32>) outs(%table : tensor<9xf32>)
          dimensions = [0]"""
    results = [([5, 9], "f32"), ([3], "f32"), ([9, 5], "f32"), ([9], "f32")]
    check(body, [([5, 9], "f32")], results)


def test_empty_reduction_gives_its_initial_value():
    body = """%r0 = linalg.matmul ins(%x0, %x1 : tensor<3x0xf32>, tensor<0x2xf32>)
                                  outs(%x2 : tensor<3x2xf32>) -> tensor<3x2xf32>"""
    check(body, [([3, 0], "f32"), ([0, 2], "f32"), ([3, 2], "f32")], [([3, 2], "f32")])


def random_operand(choose, extents, element):
    """Each index is a loop, a reversed or strided one, a window of two, or a constant."""
    indices, shape = [], []
    for _ in range(choose.randint(0, 3)):
        i, j = choose.choices(range(len(extents)), k=2)
        index, size = choose.choice([
            *[(f"d{i}", extents[i])] * 4,
            (f"{extents[i] - 1} - d{i}", extents[i] + (extents[i] == 1)),
            (f"d{i} * 2 + d{j} + 1", 2 * extents[i] + extents[j]),
            (f"d{i} floordiv 3", extents[i]),
            ("1", 3),
        ])  # fmt: skip
        indices.append(index)
        shape.append(size)
    return ", ".join(indices), shape, element


@pytest.mark.parametrize("seed", seeds(60))
def test_random_generic(seed):
    choose = random.Random(seed)
    extents = [10_000]
    while np.prod(extents) > 5000:
        extents = choose.choices([1, 2, 3, 5, 7, 13, 31, 67], k=choose.randint(1, 4))
    element = choose.choice(["f32", "f32", "i8", "i32", "i64"])

    def plain(count):
        loops = choose.sample(range(len(extents)), count)
        return ", ".join(f"d{i}" for i in loops), [extents[i] for i in loops], element

    inputs = [plain(len(extents)), random_operand(choose, extents, element)]
    while np.prod(inputs[1][1]) > 100_000:
        inputs[1] = random_operand(choose, extents, element)
    real = element == "f32"
    terms = ["mulf", "mulf", "subf"] if real else ["muli", "muli", "xori"]
    combiners = ["addf", "addf", "minimumf", "subf"] if real else ["addi", "addi", "maxui", "subi"]
    scalars = f"""%term = arith.{choose.choice(terms)} %a, %b : {element}
                  %new = arith.{choose.choice(combiners)} %old, %term : {element}"""
    result = plain(choose.randint(0, len(extents)))
    target = TARGETS[seed % len(TARGETS)]
    counters = check_generic(extents, inputs, result, scalars, target=target, tolerance=1e-4)
    assert scalar_share(counters) == 0
