// RUN: tpu-opt %s --stablehlo-to-linalg --normalize --merge-duplicates | FileCheck %s

// The first two are one op. The third stays apart, though it now reads %x too.
// CHECK: func.func @main(%[[X:.*]]: tensor<8xf32>)
// CHECK: %[[BEFORE:.*]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NOT: linalg.generic
// CHECK: kernel.fence %[[X]] :
// CHECK: %[[AFTER:.*]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK: return %[[BEFORE]], %[[BEFORE]], %[[AFTER]]
func.func @main(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) {
  %0 = stablehlo.tanh %x : tensor<8xf32>
  %1 = stablehlo.tanh %x : tensor<8xf32>
  %2 = stablehlo.optimization_barrier %x : tensor<8xf32>
  %3 = stablehlo.tanh %2 : tensor<8xf32>
  return %0, %1, %3 : tensor<8xf32>, tensor<8xf32>, tensor<8xf32>
}
