// RUN: tpu-opt %s --tile | tpu-opt | FileCheck %s

// Rows are cut unevenly, and the sum runs over two steps.
// CHECK: kernel.func @kernel0 grid [3, 2] blocks [
// CHECK-SAME: <input, buffers = 2, sizes = [20, 256], strides = [256, 1]>
// CHECK-SAME: <input, buffers = 2, sizes = [20], strides = [1]>
// CHECK-SAME: <output, buffers = 2, sizes = [20], strides = [1]>
// CHECK: body {
// CHECK-NEXT: memref<8x128xf32, strided<[128, 1]>, 1>
// CHECK: scf.if
// CHECK: linalg.yield %in
// CHECK: arith.minsi
// CHECK: arith.addf
// CHECK: kernel.call @kernel0(%arg0, %arg1
func.func @main(%x: tensor<20x256xf32>, %start: tensor<20xf32>) -> tensor<20xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                       iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<20x256xf32>) outs(%start : tensor<20xf32>)
      attrs = {kernel.blocks = array<i64: 8, 128>, kernel.order = array<i64: 0, 1>} {
  ^bb0(%in: f32, %sum: f32):
    %next = arith.addf %sum, %in : f32
    linalg.yield %next : f32
  } -> tensor<20xf32>
  return %0 : tensor<20xf32>
}
