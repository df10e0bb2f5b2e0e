// RUN: tpu-opt %s --outline-control | FileCheck %s

// The state is whether to go on, the counter, and the one tensor that changes.
// CHECK: kernel.control
// CHECK: func.func private @body(%arg0: tensor<i1> {tpu.donated}, %arg1: tensor<index> {tpu.donated},
// CHECK-SAME: %arg2: tensor<4xf32> {tpu.donated}, %arg3: tensor<4xf32>)
// CHECK: arith.mulf %arg2, %arg3
func.func @main(%x: tensor<4xf32>, %w: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %0:2 = scf.for %i = %c0 to %c9 step %c1 iter_args(%y = %x, %same = %w)
      -> (tensor<4xf32>, tensor<4xf32>) {
    %next = arith.mulf %y, %same : tensor<4xf32>
    scf.yield %next, %same : tensor<4xf32>, tensor<4xf32>
  }
  return %0#0 : tensor<4xf32>
}
