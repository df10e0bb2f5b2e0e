// RUN: tpu-opt %s --stablehlo-to-linalg --normalize --isolate-contractions --name-kernels | FileCheck %s

// The module's own name goes to its matrix work.
// CHECK: kernel.name = "fc/tanh"
// CHECK: kernel.name = "fc",
// CHECK: kernel.name = "fc/tanh#2"
func.func @main(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = stablehlo.tanh %x : tensor<8x8xf32> loc("fc/tanh")
  %1 = stablehlo.dot_general %0, %x, contracting_dims = [1] x [0] : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32> loc("fc/dot")
  %2 = stablehlo.tanh %1 : tensor<8x8xf32> loc("fc/tanh")
  return %2 : tensor<8x8xf32>
}
