// RUN: tpu-opt %s --stablehlo-to-linalg --normalize --split-repeats --assign-layouts | FileCheck %s

// Each of two rows is repeated three times, and read where it lies.
// CHECK: kernel.view %arg0 offset 0 strides [8, 0, 1]
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: math.exp
// CHECK-NOT: linalg.generic
func.func @main(%x: tensor<2x8xf32>) -> tensor<6x8xf32> {
  %0 = stablehlo.broadcast_in_dim %x, dims = [0, 2] : (tensor<2x8xf32>) -> tensor<2x3x8xf32>
  %1 = stablehlo.reshape %0 : (tensor<2x3x8xf32>) -> tensor<6x8xf32>
  %2 = stablehlo.exponential %1 : tensor<6x8xf32>
  return %2 : tensor<6x8xf32>
}
