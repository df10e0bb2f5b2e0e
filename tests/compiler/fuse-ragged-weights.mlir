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

// Left alone: the weights are narrower than what they are computed from.
#all = affine_map<(g, k, n) -> (g, k, n)>
func.func @main(%x: tensor<9x16xbf16>, %w: tensor<3x16x8xf32>, %sizes: tensor<1x3xi32>) -> tensor<9x8xf32> {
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
