// RUN: tpu-opt %s --split-repeats --split-input-file | FileCheck %s
// RUN: %leaves-alone --split-repeats

// Each of two rows is repeated three times. With the six rows split into 2 x 3, they are read
// where they lie.
// CHECK-LABEL: @main
// CHECK: %[[REPEATED:.*]] = kernel.view %arg0 offset 0 strides [8, 0, 1]
// CHECK: %[[EXP:.*]] = linalg.generic {{.*}} ins(%[[REPEATED]] : tensor<2x3x8xf32>)
// CHECK: %[[RESULT:.*]] = kernel.view %[[EXP]] offset 0 strides [8, 1] {{.*}} to tensor<6x8xf32>
// CHECK-NEXT: return %[[RESULT]]
#same = affine_map<(i, j) -> (i, j)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
!rows = tensor<6x8xf32>
func.func @main(%x: tensor<2x8xf32>) -> !rows {
  %0 = kernel.view %x offset 0 strides [8, 0, 1] : tensor<2x8xf32> to tensor<2x3x8xf32>
  %1 = kernel.view %0 offset 0 strides [8, 1] : tensor<2x3x8xf32> to !rows
  %empty = tensor.empty() : !rows
  %2 = linalg.generic #each ins(%1 : !rows) outs(%empty : !rows) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !rows
  return %2 : !rows
}

// -----

// A body that reads the index of the split dimension gets it back from the two new ones.
// CHECK-LABEL: @main
// CHECK: %[[OUTER:.*]] = linalg.index 0
// CHECK-DAG: %[[SCALED:.*]] = arith.muli %[[OUTER]], %c3
// CHECK-DAG: %[[INNER:.*]] = linalg.index 1
// CHECK: arith.addi %[[SCALED]], %[[INNER]]
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
func.func @main(%x: tensor<2xindex>) -> tensor<6xindex> {
  %0 = kernel.view %x offset 0 strides [1, 0] : tensor<2xindex> to tensor<2x3xindex>
  %1 = kernel.view %0 offset 0 strides [1] : tensor<2x3xindex> to tensor<6xindex>
  %empty = tensor.empty() : tensor<6xindex>
  %2 = linalg.generic #each ins(%1 : tensor<6xindex>) outs(%empty : tensor<6xindex>) {
  ^bb0(%a: index, %old: index):
    %i = linalg.index 0 : index
    %b = arith.subi %a, %i : index
    linalg.yield %b : index
  } -> tensor<6xindex>
  return %2 : tensor<6xindex>
}

// -----

// Left alone: this broadcast has a dimension of its own, which a stride of 0 expresses.
#same = affine_map<(i, j) -> (i, j)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
!rows = tensor<6x8xf32>
func.func @main(%x: tensor<8xf32>) -> !rows {
  %0 = kernel.view %x offset 0 strides [0, 1] : tensor<8xf32> to !rows
  %empty = tensor.empty() : !rows
  %1 = linalg.generic #each ins(%0 : !rows) outs(%empty : !rows) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !rows
  return %1 : !rows
}

// -----

// Left alone: the merged dimensions are those of a transpose, so no element is repeated.
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
!flat = tensor<6xf32>
func.func @main(%x: tensor<3x2xf32>) -> !flat {
  %0 = kernel.view %x offset 0 strides [1, 2] : tensor<3x2xf32> to tensor<2x3xf32>
  %1 = kernel.view %0 offset 0 strides [1] : tensor<2x3xf32> to !flat
  %empty = tensor.empty() : !flat
  %2 = linalg.generic #each ins(%1 : !flat) outs(%empty : !flat) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !flat
  return %2 : !flat
}
