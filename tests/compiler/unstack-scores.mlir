// DEFINE: %{prepare} = --stablehlo-to-linalg --outline-control --normalize --extract-gathers --isolate-contractions --merge-duplicates --unbox-selectors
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
!slice = tensor<1x8192x8192xf32>
!i = tensor<i32>
func.func @main(%first: !q) -> !q {
  %c0 = stablehlo.constant dense<0> : !i
  %c1 = stablehlo.constant dense<1> : !i
  %c2 = stablehlo.constant dense<2> : !i
  %empty = stablehlo.constant dense<0.0> : !stack
  %forward:3 = stablehlo.while(%q = %first, %stack = %empty, %i = %c0) : !q, !stack, !i
  cond {
    %again = stablehlo.compare LT, %i, %c2 : (!i, !i) -> tensor<i1>
    stablehlo.return %again : tensor<i1>
  } do {
    %next = stablehlo.add %i, %c1 : !i
    %s = stablehlo.dot_general %q, %q, contracting_dims = [1] x [1] : (!q, !q) -> !s
    %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %max = stablehlo.reduce(%s init: %low) applies stablehlo.maximum across dimensions = [1] : (!s, tensor<f32>) -> !row
    %spread = stablehlo.broadcast_in_dim %max, dims = [0] : (!row) -> !s
    %shifted = stablehlo.subtract %s, %spread : !s
    %e = stablehlo.exponential %shifted : !s
    %mixed = stablehlo.dot_general %e, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
    %slice = stablehlo.reshape %e : (!s) -> !slice
    %more = stablehlo.dynamic_update_slice %stack, %slice, %i, %c0, %c0 : (!stack, !slice, !i, !i, !i) -> !stack
    stablehlo.return %mixed, %more, %next : !q, !stack, !i
  }
  %backward:2 = stablehlo.while(%q = %forward#0, %i = %c0) : !q, !i
  cond {
    %again = stablehlo.compare LT, %i, %c2 : (!i, !i) -> tensor<i1>
    stablehlo.return %again : tensor<i1>
  } do {
    %next = stablehlo.add %i, %c1 : !i
    %j = stablehlo.subtract %c1, %i : !i
    %slice = stablehlo.dynamic_slice %forward#1, %j, %c0, %c0, sizes = [1, 8192, 8192] : (!stack, !i, !i, !i) -> !slice
    %e = stablehlo.reshape %slice : (!slice) -> !s
    %mixed = stablehlo.dot_general %e, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
    stablehlo.return %mixed, %next : !q, !i
  }
  return %backward#0 : !q
}

// -----

// Left alone: the stack is returned too.
!q = tensor<8192x8xf32>
!s = tensor<8192x8192xf32>
!row = tensor<8192xf32>
!stack = tensor<2x8192x8192xf32>
!slice = tensor<1x8192x8192xf32>
!i = tensor<i32>
func.func @main(%first: !q) -> (!q, !stack) {
  %c0 = stablehlo.constant dense<0> : !i
  %c1 = stablehlo.constant dense<1> : !i
  %c2 = stablehlo.constant dense<2> : !i
  %empty = stablehlo.constant dense<0.0> : !stack
  %forward:3 = stablehlo.while(%q = %first, %stack = %empty, %i = %c0) : !q, !stack, !i
  cond {
    %again = stablehlo.compare LT, %i, %c2 : (!i, !i) -> tensor<i1>
    stablehlo.return %again : tensor<i1>
  } do {
    %next = stablehlo.add %i, %c1 : !i
    %s = stablehlo.dot_general %q, %q, contracting_dims = [1] x [1] : (!q, !q) -> !s
    %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %max = stablehlo.reduce(%s init: %low) applies stablehlo.maximum across dimensions = [1] : (!s, tensor<f32>) -> !row
    %spread = stablehlo.broadcast_in_dim %max, dims = [0] : (!row) -> !s
    %shifted = stablehlo.subtract %s, %spread : !s
    %e = stablehlo.exponential %shifted : !s
    %mixed = stablehlo.dot_general %e, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
    %slice = stablehlo.reshape %e : (!s) -> !slice
    %more = stablehlo.dynamic_update_slice %stack, %slice, %i, %c0, %c0 : (!stack, !slice, !i, !i, !i) -> !stack
    stablehlo.return %mixed, %more, %next : !q, !stack, !i
  }
  %backward:2 = stablehlo.while(%q = %forward#0, %i = %c0) : !q, !i
  cond {
    %again = stablehlo.compare LT, %i, %c2 : (!i, !i) -> tensor<i1>
    stablehlo.return %again : tensor<i1>
  } do {
    %next = stablehlo.add %i, %c1 : !i
    %j = stablehlo.subtract %c1, %i : !i
    %slice = stablehlo.dynamic_slice %forward#1, %j, %c0, %c0, sizes = [1, 8192, 8192] : (!stack, !i, !i, !i) -> !slice
    %e = stablehlo.reshape %slice : (!slice) -> !s
    %mixed = stablehlo.dot_general %e, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
    stablehlo.return %mixed, %next : !q, !i
  }
  return %backward#0, %forward#1 : !q, !stack
}
