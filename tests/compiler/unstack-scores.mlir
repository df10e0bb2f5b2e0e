// DEFINE: %{prepare} = --stablehlo-to-linalg --outline-control --normalize --isolate-contractions --merge-duplicates --unbox-selectors
// RUN: tpu-opt %s %{prepare} --unstack-scores --split-input-file | FileCheck %s
// RUN: %leaves-alone %{prepare} --unstack-scores

// The first loop stacks its queries and maxima, and the second computes the exponentials again.
// CHECK-LABEL: @main
// CHECK-NOT: tensor<2x8192x8192xf32>
// CHECK: kernel.control {{.*}} tensor<2x8192x8xf32>, tensor<2x8192xf32>)
// CHECK: @body
// CHECK: math.exp
// CHECK-COUNT-2: kernel.scatter
// CHECK: @body
// CHECK-COUNT-2: kernel.gather
// CHECK: math.exp
!q = tensor<8192x8xf32>
!s = tensor<8192x8192xf32>
!row = tensor<8192xf32>
!stack = tensor<2x8192x8192xf32>
func.func @main(%first: !q) -> !q {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %empty = tensor.empty() : !stack
  %forward:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%q = %first, %stack = %empty) -> (!q, !stack) {
    %s = stablehlo.dot_general %q, %q, contracting_dims = [1] x [1] : (!q, !q) -> !s
    %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %max = stablehlo.reduce(%s init: %low) applies stablehlo.maximum across dimensions = [1] : (!s, tensor<f32>) -> !row
    %spread = stablehlo.broadcast_in_dim %max, dims = [0] : (!row) -> !s
    %shifted = stablehlo.subtract %s, %spread : !s
    %e = stablehlo.exponential %shifted : !s
    %mixed = stablehlo.dot_general %e, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
    %more = tensor.insert_slice %e into %stack[%i, 0, 0] [1, 8192, 8192] [1, 1, 1] : !s into !stack
    scf.yield %mixed, %more : !q, !stack
  }
  %backward = scf.for %i = %c0 to %c2 step %c1 iter_args(%q = %forward#0) -> !q {
    %j = arith.subi %c1, %i : index
    %e = tensor.extract_slice %forward#1[%j, 0, 0] [1, 8192, 8192] [1, 1, 1] : !stack to !s
    %mixed = stablehlo.dot_general %e, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
    scf.yield %mixed : !q
  }
  return %backward : !q
}

// -----

// Left alone: the stack is returned too.
!q = tensor<8192x8xf32>
!s = tensor<8192x8192xf32>
!row = tensor<8192xf32>
!stack = tensor<2x8192x8192xf32>
func.func @main(%first: !q) -> (!q, !stack) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %empty = tensor.empty() : !stack
  %forward:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%q = %first, %stack = %empty) -> (!q, !stack) {
    %s = stablehlo.dot_general %q, %q, contracting_dims = [1] x [1] : (!q, !q) -> !s
    %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %max = stablehlo.reduce(%s init: %low) applies stablehlo.maximum across dimensions = [1] : (!s, tensor<f32>) -> !row
    %spread = stablehlo.broadcast_in_dim %max, dims = [0] : (!row) -> !s
    %shifted = stablehlo.subtract %s, %spread : !s
    %e = stablehlo.exponential %shifted : !s
    %mixed = stablehlo.dot_general %e, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
    %more = tensor.insert_slice %e into %stack[%i, 0, 0] [1, 8192, 8192] [1, 1, 1] : !s into !stack
    scf.yield %mixed, %more : !q, !stack
  }
  %backward = scf.for %i = %c0 to %c2 step %c1 iter_args(%q = %forward#0) -> !q {
    %j = arith.subi %c1, %i : index
    %e = tensor.extract_slice %forward#1[%j, 0, 0] [1, 8192, 8192] [1, 1, 1] : !stack to !s
    %mixed = stablehlo.dot_general %e, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
    scf.yield %mixed : !q
  }
  return %backward, %forward#1 : !q, !stack
}
