// RUN: tpu-opt %s --outline-control --normalize --extract-gathers --unbox-selectors | FileCheck %s

// CHECK: func.func private @body({{.*}}) -> (i1, index, tensor<4xf32>)
// CHECK: {{^    %.*}} = arith.cmpi slt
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
