// RUN: tpu-opt %s --decompose-aggregates | FileCheck %s

// CHECK-NOT: linalg.softmax
// CHECK: math.exp
// CHECK: arith.divf
func.func @main(%x: tensor<4x3xf32>) -> tensor<4x3xf32> {
  %0 = linalg.softmax dimension(1) ins(%x : tensor<4x3xf32>) outs(%x : tensor<4x3xf32>)
      -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}
