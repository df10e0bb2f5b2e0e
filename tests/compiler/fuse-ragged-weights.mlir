// RUN: tpu-opt %s --split-input-file --fuse-ragged-weights | FileCheck %s
// RUN: %leaves-alone --fuse-ragged-weights

// The product reads the 8-bit weights and a broadcast view of their scales.
// CHECK-LABEL: func.func @main
// CHECK-NOT: linalg.generic
// CHECK: %[[SCALES:.*]] = kernel.view %arg2 offset 0 strides [8, 0, 1]
// CHECK: kernel.ragged_product %arg0, %arg1 by %arg3 with %[[SCALES]]
// CHECK: arith.sitofp
// CHECK: %[[WEIGHT:.*]] = arith.mulf
// CHECK: kernel.weight %[[WEIGHT]]
#all = affine_map<(g, k, n) -> (g, k, n)>
func.func @main(%x: tensor<9x16xf32>, %w: tensor<3x16x8xi8>, %scales: tensor<3x8xf32>, %sizes: tensor<1x3xi32>) -> tensor<9x8xf32> {
  %empty = tensor.empty() : tensor<3x16x8xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(g, k, n) -> (g, n)>, #all, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%scales, %w : tensor<3x8xf32>, tensor<3x16x8xi8>) outs(%empty : tensor<3x16x8xf32>) {
  ^bb0(%scale: f32, %in: i8, %out: f32):
    %wide = arith.sitofp %in : i8 to f32
    %scaled = arith.mulf %wide, %scale : f32
    linalg.yield %scaled : f32
  } -> tensor<3x16x8xf32>
  %1 = kernel.ragged_product %x, %0 by %sizes {passes = 1}
      : (tensor<9x16xf32>, tensor<3x16x8xf32>, tensor<1x3xi32>) -> tensor<9x8xf32>
  return %1 : tensor<9x8xf32>
}

// -----

// Each scale serves 4 weights along the depth. The narrowing is taken in too.
// CHECK-LABEL: func.func @main
// CHECK-NOT: linalg.generic
// CHECK: kernel.ragged_product %arg0, %arg1 by %arg3 with %arg2 {{.*}}repeats = array<i64: 4, 1>
// CHECK: arith.mulf
// CHECK: %[[WEIGHT:.*]] = arith.truncf
// CHECK: kernel.weight %[[WEIGHT]]
#all = affine_map<(g, k, n) -> (g, k, n)>
#split = affine_map<(g, i, j, n) -> (g, i, j, n)>
func.func @main(%x: tensor<9x8xbf16>, %w: tensor<3x8x5xi4>, %scales: tensor<3x2x5xf32>, %sizes: tensor<1x3xi32>) -> tensor<9x5xf32> {
  %groups = kernel.view %w offset 0 strides [40, 20, 5, 1] : tensor<3x8x5xi4> to tensor<3x2x4x5xi4>
  %empty = tensor.empty() : tensor<3x2x4x5xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(g, i, j, n) -> (g, i, n)>, #split, #split], iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%scales, %groups : tensor<3x2x5xf32>, tensor<3x2x4x5xi4>) outs(%empty : tensor<3x2x4x5xf32>) {
  ^bb0(%scale: f32, %in: i4, %out: f32):
    %wide = arith.sitofp %in : i4 to f32
    %scaled = arith.mulf %wide, %scale : f32
    linalg.yield %scaled : f32
  } -> tensor<3x2x4x5xf32>
  %1 = kernel.view %0 offset 0 strides [40, 5, 1] : tensor<3x2x4x5xf32> to tensor<3x8x5xf32>
  %narrow = tensor.empty() : tensor<3x8x5xbf16>
  %2 = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%1 : tensor<3x8x5xf32>) outs(%narrow : tensor<3x8x5xbf16>) {
  ^bb0(%in: f32, %out: bf16):
    %rounded = arith.truncf %in : f32 to bf16
    linalg.yield %rounded : bf16
  } -> tensor<3x8x5xbf16>
  %3 = kernel.ragged_product %x, %2 by %sizes {passes = 1}
      : (tensor<9x8xbf16>, tensor<3x8x5xbf16>, tensor<1x3xi32>) -> tensor<9x5xf32>
  return %3 : tensor<9x5xf32>
}

// -----

// Left alone: the load entry can narrow the weights once.
#all = affine_map<(g, k, n) -> (g, k, n)>
func.func @main(%x: tensor<9x16xbf16>, %w: tensor<3x16x8xf32> {tpu.weight}, %sizes: tensor<1x3xi32>) -> tensor<9x8xf32> {
  %empty = tensor.empty() : tensor<3x16x8xbf16>
  %0 = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%w : tensor<3x16x8xf32>) outs(%empty : tensor<3x16x8xbf16>) {
  ^bb0(%in: f32, %out: bf16):
    %narrow = arith.truncf %in : f32 to bf16
    linalg.yield %narrow : bf16
  } -> tensor<3x16x8xbf16>
  %1 = kernel.ragged_product %x, %0 by %sizes {passes = 1}
      : (tensor<9x16xbf16>, tensor<3x16x8xbf16>, tensor<1x3xi32>) -> tensor<9x8xf32>
  return %1 : tensor<9x8xf32>
}
