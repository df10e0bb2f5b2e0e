// DEFINE: %{prepare} = --stablehlo-to-linalg --outline-control --normalize --isolate-contractions --merge-duplicates --unbox-selectors
// RUN: tpu-opt %s %{prepare} --split-scores --split-input-file | FileCheck %s
// RUN: %leaves-alone %{prepare} --split-scores

// The maximum of the scores takes in the sink afterwards, and nothing has 513 columns.
// CHECK-LABEL: @main
// CHECK-NOT: 513
// CHECK: "reduction"]} ins(%{{.*}} : tensor<512x512xf32>)
// CHECK: arith.maximumf
// CHECK: ins(%{{.*}} : tensor<512xf32>, tensor<512xf32>)
// CHECK: arith.maximumf
// CHECK-NOT: 513
// CHECK: return
!q = tensor<512x8xf32>
!s = tensor<512x512xf32>
!row = tensor<512xf32>
!wide = tensor<512x513xf32>
func.func @main(%q: !q, %sinks: tensor<512x1xf32>) -> !q {
  %s = stablehlo.dot_general %q, %q, contracting_dims = [1] x [1] : (!q, !q) -> !s
  %both = stablehlo.concatenate %s, %sinks, dim = 1 : (!s, tensor<512x1xf32>) -> !wide
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %max = stablehlo.reduce(%both init: %low) applies stablehlo.maximum across dimensions = [1] : (!wide, tensor<f32>) -> !row
  %spread = stablehlo.broadcast_in_dim %max, dims = [0] : (!row) -> !wide
  %shifted = stablehlo.subtract %both, %spread : !wide
  %e = stablehlo.exponential %shifted : !wide
  %p = stablehlo.slice %e [0:512, 0:512] : (!wide) -> !s
  %mixed = stablehlo.dot_general %p, %q, contracting_dims = [1] x [0] : (!s, !q) -> !q
  return %mixed : !q
}

// -----

// Left alone: the weights are returned with the sink's.
!q = tensor<512x8xf32>
!s = tensor<512x512xf32>
!row = tensor<512xf32>
!wide = tensor<512x513xf32>
func.func @main(%q: !q, %sinks: tensor<512x1xf32>) -> !wide {
  %s = stablehlo.dot_general %q, %q, contracting_dims = [1] x [1] : (!q, !q) -> !s
  %both = stablehlo.concatenate %s, %sinks, dim = 1 : (!s, tensor<512x1xf32>) -> !wide
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %max = stablehlo.reduce(%both init: %low) applies stablehlo.maximum across dimensions = [1] : (!wide, tensor<f32>) -> !row
  %spread = stablehlo.broadcast_in_dim %max, dims = [0] : (!row) -> !wide
  %shifted = stablehlo.subtract %both, %spread : !wide
  %e = stablehlo.exponential %shifted : !wide
  return %e : !wide
}
