// DEFINE: %{prepare} = --stablehlo-to-linalg --outline-control --normalize --isolate-contractions --merge-duplicates --unbox-selectors
// RUN: tpu-opt %s %{prepare} --sink-masks --split-input-file | FileCheck %s
// RUN: %leaves-alone %{prepare} --sink-masks

// The loop captures the position instead of the mask, and its body compares.
// CHECK-LABEL: @main
// CHECK: kernel.control {{.*}} captures({{[^:]*}} : {{(index, )*}}tensor<i32>)
// CHECK: @body
// CHECK: arith.cmpi sle
!q = tensor<512x8xf32>
!s = tensor<512x512xf32>
!row = tensor<512xf32>
!mask = tensor<512x512xi1>
func.func @main(%first: !q, %position: tensor<i32>) -> !q {
  %keys = stablehlo.iota dim = 1 : tensor<512x512xi32>
  %ends = stablehlo.broadcast_in_dim %position, dims = [] : (tensor<i32>) -> tensor<512x512xi32>
  %mask = stablehlo.compare LE, %keys, %ends, SIGNED : (tensor<512x512xi32>, tensor<512x512xi32>) -> !mask
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %last = scf.for %i = %c0 to %c2 step %c1 iter_args(%q = %first) -> !q {
    %s = stablehlo.dot_general %q, %q, contracting_dims = [1] x [1] : (!q, !q) -> !s
    %hidden = stablehlo.constant dense<0xFF800000> : !s
    %masked = stablehlo.select %mask, %s, %hidden : !mask, !s
    %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %max = stablehlo.reduce(%masked init: %low) applies stablehlo.maximum across dimensions = [1] : (!s, tensor<f32>) -> !row
    %spread = stablehlo.broadcast_in_dim %max, dims = [0] : (!row) -> !s
    %shifted = stablehlo.subtract %masked, %spread : !s
    %e = stablehlo.exponential %shifted : !s
    %mixed = stablehlo.dot_general %e, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
    scf.yield %mixed : !q
  }
  return %last : !q
}

// -----

// Left alone: the mask is data.
!q = tensor<512x8xf32>
!s = tensor<512x512xf32>
!row = tensor<512xf32>
!mask = tensor<512x512xi1>
func.func @main(%first: !q, %given: !mask) -> !q {
  %mask = stablehlo.not %given : !mask
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %last = scf.for %i = %c0 to %c2 step %c1 iter_args(%q = %first) -> !q {
    %s = stablehlo.dot_general %q, %q, contracting_dims = [1] x [1] : (!q, !q) -> !s
    %hidden = stablehlo.constant dense<0xFF800000> : !s
    %masked = stablehlo.select %mask, %s, %hidden : !mask, !s
    %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %max = stablehlo.reduce(%masked init: %low) applies stablehlo.maximum across dimensions = [1] : (!s, tensor<f32>) -> !row
    %spread = stablehlo.broadcast_in_dim %max, dims = [0] : (!row) -> !s
    %shifted = stablehlo.subtract %masked, %spread : !s
    %e = stablehlo.exponential %shifted : !s
    %mixed = stablehlo.dot_general %e, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
    scf.yield %mixed : !q
  }
  return %last : !q
}
