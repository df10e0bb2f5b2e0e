// RUN: tpu-opt %s --stablehlo-to-linalg --normalize --isolate-contractions --fuse-elementwise --hoist-scales \
// RUN:   --split-input-file | FileCheck %s
// RUN: %leaves-alone --stablehlo-to-linalg --normalize --isolate-contractions --fuse-elementwise --hoist-scales

// The scale of each column of 8-bit weights is applied to the result. The weights are divided by
// 2^16, so that the sum of 64 products cannot overflow, and the result is multiplied by as much.
// CHECK-LABEL: @main
// CHECK: arith.sitofp {{.*}} : i8 to f32
// CHECK-NEXT: arith.constant 1.52587891E-5
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.truncf {{.*}} : f32 to bf16
// CHECK-NEXT: linalg.yield
// CHECK: %[[SUM:.*]] = linalg.generic {{.*}} tensor<4x64xf32>, tensor<64x32xbf16>)
// CHECK: %[[SCALES:.*]] = kernel.view %arg2 offset 0 strides [0, 1]
// CHECK: ins(%[[SUM]], %[[SCALES]] :
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.constant 6.553600e+04
// CHECK-NEXT: arith.mulf
func.func @main(%x: tensor<4x64xf32>, %w: tensor<64x32xi8>, %s: tensor<32xf32>) -> tensor<4x32xf32> {
  %0 = stablehlo.convert %w : (tensor<64x32xi8>) -> tensor<64x32xf32>
  %1 = stablehlo.broadcast_in_dim %s, dims = [1] : (tensor<32xf32>) -> tensor<64x32xf32>
  %2 = stablehlo.multiply %0, %1 : tensor<64x32xf32>
  %3 = stablehlo.dot_general %x, %2, contracting_dims = [1] x [0]
      : (tensor<4x64xf32>, tensor<64x32xf32>) -> tensor<4x32xf32>
  return %3 : tensor<4x32xf32>
}

// -----

// Without a scale, 8-bit integers only become bf16, which holds them exactly.
// CHECK-LABEL: @main
// CHECK: arith.sitofp {{.*}} : i8 to bf16
// CHECK-NEXT: linalg.yield
// CHECK: %[[SUM:.*]] = linalg.generic {{.*}} tensor<4x64xf32>, tensor<64x32xbf16>)
// CHECK: return %[[SUM]]
func.func @main(%x: tensor<4x64xf32>, %w: tensor<64x32xi8>) -> tensor<4x32xf32> {
  %0 = stablehlo.convert %w : (tensor<64x32xi8>) -> tensor<64x32xf32>
  %1 = stablehlo.dot_general %x, %0, contracting_dims = [1] x [0]
      : (tensor<4x64xf32>, tensor<64x32xf32>) -> tensor<4x32xf32>
  return %1 : tensor<4x32xf32>
}

// -----

// A softmax's divisor is applied after the product. Its weights are at most 1, so 2^7 is room
// enough for 64 of them.
// CHECK-LABEL: @main
// CHECK-NOT: arith.divf
// CHECK: arith.constant 7.812500e-03
// CHECK: %[[SUM:.*]] = linalg.generic {{.*}} tensor<4x64xf32>, tensor<64x32xf32>)
// CHECK: ins(%[[SUM]],
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.divf
// CHECK-NEXT: arith.constant 1.280000e+02
func.func @main(%x: tensor<4x64xf32>, %v: tensor<64x32xf32>) -> tensor<4x32xf32> {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %lowest) applies stablehlo.maximum across dimensions = [1]
      : (tensor<4x64xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<4xf32>) -> tensor<4x64xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<4x64xf32>
  %3 = stablehlo.exponential %2 : tensor<4x64xf32>
  %4 = stablehlo.reduce(%3 init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<4x64xf32>, tensor<f32>) -> tensor<4xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<4xf32>) -> tensor<4x64xf32>
  %6 = stablehlo.divide %3, %5 : tensor<4x64xf32>
  %7 = stablehlo.dot_general %6, %v, contracting_dims = [1] x [0]
      : (tensor<4x64xf32>, tensor<64x32xf32>) -> tensor<4x32xf32>
  return %7 : tensor<4x32xf32>
}

// -----

// Left alone: this scale varies along the sum, so it cannot be taken out of it.
func.func @main(%x: tensor<4x64xf32>, %w: tensor<64x32xi8>, %s: tensor<64xf32>) -> tensor<4x32xf32> {
  %0 = stablehlo.convert %w : (tensor<64x32xi8>) -> tensor<64x32xf32>
  %1 = stablehlo.broadcast_in_dim %s, dims = [0] : (tensor<64xf32>) -> tensor<64x32xf32>
  %2 = stablehlo.multiply %0, %1 : tensor<64x32xf32>
  %3 = stablehlo.dot_general %x, %2, contracting_dims = [1] x [0]
      : (tensor<4x64xf32>, tensor<64x32xf32>) -> tensor<4x32xf32>
  return %3 : tensor<4x32xf32>
}

// -----

// Left alone: nothing bounds these weights, so their unscaled sum might overflow.
func.func @main(%x: tensor<4x64xf32>, %w: tensor<64x32xf32>, %s: tensor<32xf32>) -> tensor<4x32xf32> {
  %0 = stablehlo.broadcast_in_dim %s, dims = [1] : (tensor<32xf32>) -> tensor<64x32xf32>
  %1 = stablehlo.multiply %w, %0 : tensor<64x32xf32>
  %2 = stablehlo.dot_general %x, %1, contracting_dims = [1] x [0]
      : (tensor<4x64xf32>, tensor<64x32xf32>) -> tensor<4x32xf32>
  return %2 : tensor<4x32xf32>
}
