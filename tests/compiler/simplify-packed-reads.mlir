// RUN: tpu-opt %s --simplify-packed-reads --split-input-file | FileCheck %s
// RUN: %leaves-alone --simplify-packed-reads

// An unsigned 4-bit integer becomes a float in one step.
// CHECK-LABEL: @main
// CHECK-NOT: arith.extui
// CHECK: arith.uitofp {{.*}} : i4 to f32
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
func.func @main(%x: tensor<6xi4>) -> tensor<6xf32> {
  %empty = tensor.empty() : tensor<6xf32>
  %0 = linalg.generic #each ins(%x : tensor<6xi4>) outs(%empty : tensor<6xf32>) {
  ^bb0(%in: i4, %old: f32):
    %byte = arith.extui %in : i4 to i8
    %float = arith.sitofp %byte : i8 to f32
    linalg.yield %float : f32
  } -> tensor<6xf32>
  return %0 : tensor<6xf32>
}

// -----

// Left alone: a negative number that is read as unsigned depends on its width.
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
func.func @main(%x: tensor<6xi4>) -> tensor<6xf32> {
  %empty = tensor.empty() : tensor<6xf32>
  %0 = linalg.generic #each ins(%x : tensor<6xi4>) outs(%empty : tensor<6xf32>) {
  ^bb0(%in: i4, %old: f32):
    %byte = arith.extsi %in : i4 to i8
    %float = arith.uitofp %byte : i8 to f32
    linalg.yield %float : f32
  } -> tensor<6xf32>
  return %0 : tensor<6xf32>
}
