// RUN: tpu-opt %s --decompose-aggregates --split-input-file | FileCheck %s
// RUN: %leaves-alone --decompose-aggregates

// A softmax subtracts the maximum before it takes the exponential.
// CHECK-LABEL: @main
// CHECK-NOT: linalg.softmax
// CHECK: arith.maxnumf
// CHECK: arith.subf
// CHECK-NEXT: math.exp
// CHECK: arith.addf
// CHECK: arith.divf
func.func @main(%x: tensor<4x3xf32>) -> tensor<4x3xf32> {
  %0 = linalg.softmax dimension(1) ins(%x : tensor<4x3xf32>) outs(%x : tensor<4x3xf32>)
      -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}

// -----

// Packing and unpacking are reshapes and transposes.
// CHECK-LABEL: @main
// CHECK: tensor.expand_shape {{.*}} into tensor<4x2x3xf32>
// CHECK: linalg.transpose {{.*}} permutation = [1, 0, 2]
// CHECK: linalg.transpose {{.*}} permutation = [1, 0, 2]
// CHECK: tensor.collapse_shape {{.*}} into tensor<4x6xf32>
func.func @main(%x: tensor<4x6xf32>, %packed: tensor<2x4x3xf32>) -> tensor<4x6xf32> {
  %0 = linalg.pack %x outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [3]
      into %packed : tensor<4x6xf32> -> tensor<2x4x3xf32>
  %1 = linalg.unpack %0 outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [3]
      into %x : tensor<2x4x3xf32> -> tensor<4x6xf32>
  return %1 : tensor<4x6xf32>
}

// -----

// A gather and a scatter of rows work on offsets, at 8 elements a row.
// CHECK-LABEL: @main
// CHECK: arith.muli %{{.*}}, %c8
// CHECK: %[[ROWS:.*]] = kernel.gather %arg0[%{{.*}}] strides [1] {{.*}} -> tensor<3x8xf32>
// CHECK: kernel.scatter %[[ROWS]] into %arg1[%{{.*}}] strides [1]
func.func @main(%from: tensor<5x8xf32>, %to: tensor<5x8xf32>, %ids: tensor<3x1xindex>)
    -> tensor<5x8xf32> {
  %0 = tensor.gather %from[%ids] gather_dims([0])
      : (tensor<5x8xf32>, tensor<3x1xindex>) -> tensor<3x8xf32>
  %1 = tensor.scatter %0 into %to[%ids] scatter_dims([0]) unique
      : (tensor<3x8xf32>, tensor<5x8xf32>, tensor<3x1xindex>) -> tensor<5x8xf32>
  return %1 : tensor<5x8xf32>
}

// -----

// The machine has no f64, so random numbers are scaled in f32.
// CHECK-LABEL: @main
// CHECK: linalg.generic
// CHECK: arith.sitofp %{{.*}} : i32 to f32
// CHECK-COUNT-2: arith.mulf {{.*}} : f32
// CHECK-NEXT: arith.addf {{.*}} : f32
// CHECK-NEXT: linalg.yield
func.func @main(%seed: i32, %out: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %low = arith.constant 0.0 : f64
  %high = arith.constant 1.0 : f64
  %0 = linalg.fill_rng_2d ins(%low, %high, %seed : f64, f64, i32) outs(%out : tensor<2x2xf32>)
      -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// -----

// Winograd's transform of a filter is a pair of products with constant matrices.
// CHECK-LABEL: @main
// CHECK-NOT: linalg.winograd
// CHECK-COUNT-2: linalg.matmul
func.func @main(%filter: tensor<2x3x3x5xf32>, %out: tensor<4x4x5x2xf32>) -> tensor<4x4x5x2xf32> {
  %0 = linalg.winograd_filter_transform fmr(F_2_3) ins(%filter : tensor<2x3x3x5xf32>)
      outs(%out : tensor<4x4x5x2xf32>) -> tensor<4x4x5x2xf32>
  return %0 : tensor<4x4x5x2xf32>
}

// -----

// Left alone: a named op that stands for a single generic is for `normalize` to rewrite.
func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = linalg.matmul ins(%x, %x : tensor<4x4xf32>, tensor<4x4xf32>) outs(%x : tensor<4x4xf32>)
      -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}
