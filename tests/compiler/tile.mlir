// RUN: tpu-opt %s --split-input-file --tile --verify-diagnostics | tpu-opt --split-input-file | FileCheck %s
// RUN: %leaves-alone --tile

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
// CHECK-NOT: kernel.group
// CHECK: kernel.call @kernel0(%arg0, %arg1{{.*}}label = "sum"
func.func @main(%x: tensor<20x256xf32>, %start: tensor<20xf32>) -> tensor<20xf32> {
  %0 = kernel.group attributes {label = "sum", blocking = #kernel.blocking<sizes = [8, 128], order = [0, 1]>} {
    %1 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                         iterator_types = ["parallel", "reduction"]}
        ins(%x : tensor<20x256xf32>) outs(%start : tensor<20xf32>) {
    ^bb0(%in: f32, %sum: f32):
      %next = arith.addf %sum, %in : f32
      linalg.yield %next : f32
    } -> tensor<20xf32>
    kernel.return %1 : tensor<20xf32>
  } : tensor<20xf32>
  return %0 : tensor<20xf32>
}

// -----

// The steps that add to one block of the result must follow each other.
func.func @main(%x: tensor<20x256xf32>, %start: tensor<20xf32>) -> tensor<20xf32> {
  // expected-error @+1 {{lacks a blocking that suits its members}}
  %0 = kernel.group attributes {blocking = #kernel.blocking<sizes = [8, 128], order = [1, 0]>} {
    %1 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                         iterator_types = ["parallel", "reduction"]}
        ins(%x : tensor<20x256xf32>) outs(%start : tensor<20xf32>) {
    ^bb0(%in: f32, %sum: f32):
      %next = arith.addf %sum, %in : f32
      linalg.yield %next : f32
    } -> tensor<20xf32>
    kernel.return %1 : tensor<20xf32>
  } : tensor<20xf32>
  return %0 : tensor<20xf32>
}

// -----

// A ragged product gets a kernel that lists its pieces, and one whose grid runs over them.
// CHECK-LABEL: kernel.func @kernel0 grid []
// CHECK: kernel.load_or_assume
// CHECK-LABEL: kernel.func @kernel1 grid [-1, 2]
// CHECK-SAME: kept_in_hbm = array<i64: 3>
// CHECK-SAME: prefetched = 2
// CHECK: kernel.bounded
// CHECK: %[[PIECES:.*]]:2 = kernel.call @kernel0(%arg2
// CHECK: kernel.call @kernel1(%[[PIECES]]#0, %[[PIECES]]#1, %arg0, %arg1
func.func @main(%x: tensor<100x16xf32>, %w: tensor<3x16x8xf32>, %sizes: tensor<1x3xi32>) -> tensor<100x8xf32> {
  %0 = kernel.ragged_product %x, %w by %sizes
      {passes = 1, blocking = #kernel.blocking<sizes = [32, 8, 8], order = [0, 1, 2]>}
      : (tensor<100x16xf32>, tensor<3x16x8xf32>, tensor<1x3xi32>) -> tensor<100x8xf32>
  return %0 : tensor<100x8xf32>
}

// -----

// Left alone: a view needs no kernel.
func.func @main(%x: tensor<4x8xf32>) -> tensor<32xf32> {
  %0 = kernel.view %x offset 0 strides [1] : tensor<4x8xf32> to tensor<32xf32>
  return %0 : tensor<32xf32>
}
