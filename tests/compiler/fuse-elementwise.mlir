// RUN: tpu-opt %s --stablehlo-to-linalg --normalize --fuse-elementwise --split-input-file | FileCheck %s

// Through a transpose and into a reduction.
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<4x6xf32>)
// CHECK-NEXT: ^bb0
// CHECK-NEXT: math.exp
// CHECK-NEXT: math.tanh
// CHECK-NEXT: arith.addf
func.func @main(%x: tensor<4x6xf32>, %start: tensor<f32>) -> tensor<4xf32> {
  %0 = stablehlo.exponential %x : tensor<4x6xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<4x6xf32>) -> tensor<6x4xf32>
  %2 = stablehlo.tanh %1 : tensor<6x4xf32>
  %3 = stablehlo.transpose %2, dims = [1, 0] : (tensor<6x4xf32>) -> tensor<4x6xf32>
  %4 = stablehlo.reduce(%3 init: %start) applies stablehlo.add across dimensions = [1] : (tensor<4x6xf32>, tensor<f32>) -> tensor<4xf32>
  return %4 : tensor<4xf32>
}

// -----

// Not through a broadcast, which would compute each element six times.
// CHECK: math.exp
// CHECK-NEXT: linalg.yield
// CHECK: arith.addf
func.func @main(%x: tensor<4xf32>, %y: tensor<4x6xf32>) -> tensor<4x6xf32> {
  %0 = stablehlo.exponential %x : tensor<4xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<4xf32>) -> tensor<4x6xf32>
  %2 = stablehlo.add %1, %y : tensor<4x6xf32>
  return %2 : tensor<4x6xf32>
}
