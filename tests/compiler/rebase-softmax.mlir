// DEFINE: %{prepare} = --stablehlo-to-linalg --outline-control --normalize --isolate-contractions --merge-duplicates --unbox-selectors
// RUN: tpu-opt %s %{prepare} --rebase-softmax --split-input-file | FileCheck %s
// RUN: %leaves-alone %{prepare} --rebase-softmax

// The second shift becomes a divisor for each row, so one exponential of the scores' size is left.
// CHECK-LABEL: @main
// CHECK: math.exp
// CHECK: } -> tensor<512x512xf32>
// CHECK: arith.negf
// CHECK-NEXT: math.exp
// CHECK: } -> tensor<512x1xf32>
// CHECK-NOT: math.exp
// CHECK: arith.divf
// CHECK-NOT: math.exp
// CHECK: return
!q = tensor<512x8xf32>
!s = tensor<512x512xf32>
!row = tensor<512xf32>
func.func @main(%q: !q, %bias: !row) -> !q {
  %s = stablehlo.dot_general %q, %q, contracting_dims = [1] x [1] : (!q, !q) -> !s
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %max = stablehlo.reduce(%s init: %low) applies stablehlo.maximum across dimensions = [1] : (!s, tensor<f32>) -> !row
  %spread = stablehlo.broadcast_in_dim %max, dims = [0] : (!row) -> !s
  %shifted = stablehlo.subtract %s, %spread : !s
  %e = stablehlo.exponential %shifted : !s
  %more = stablehlo.broadcast_in_dim %bias, dims = [0] : (!row) -> !s
  %twice = stablehlo.subtract %shifted, %more : !s
  %p = stablehlo.exponential %twice : !s
  %mixed = stablehlo.dot_general %p, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
  return %mixed : !q
}

// -----

// Left alone: the weights are relative to the maximum already.
!q = tensor<512x8xf32>
!s = tensor<512x512xf32>
!row = tensor<512xf32>
func.func @main(%q: !q, %bias: !row) -> !q {
  %s = stablehlo.dot_general %q, %q, contracting_dims = [1] x [1] : (!q, !q) -> !s
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %max = stablehlo.reduce(%s init: %low) applies stablehlo.maximum across dimensions = [1] : (!s, tensor<f32>) -> !row
  %spread = stablehlo.broadcast_in_dim %max, dims = [0] : (!row) -> !s
  %shifted = stablehlo.subtract %s, %spread : !s
  %e = stablehlo.exponential %shifted : !s
  %mixed = stablehlo.dot_general %e, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
  return %mixed : !q
}
