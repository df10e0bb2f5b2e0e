// RUN: tpu-opt %s --sink-into-pieces --split-input-file | FileCheck %s
// RUN: %leaves-alone --sink-into-pieces

// Each half gets its own half of the bias, and only then goes into its place.
// CHECK-LABEL: @main
// CHECK: %[[EXP:.*]] = linalg.generic
// CHECK: %[[LOW:.*]] = kernel.view %arg1 offset 0 strides [0, 1]
// CHECK: %[[FIRST:.*]] = linalg.generic {{.*}} ins(%[[EXP]], %[[LOW]] :
// CHECK: %[[HALF:.*]] = kernel.update %[[FIRST]] into {{.*}} offset 0
// CHECK: %[[HIGH:.*]] = kernel.view %arg1 offset 4 strides [0, 1]
// CHECK: %[[SECOND:.*]] = linalg.generic {{.*}} ins(%arg0, %[[HIGH]] :
// CHECK: %[[WHOLE:.*]] = kernel.update %[[SECOND]] into %[[HALF]] offset 4
// CHECK-NEXT: return %[[WHOLE]]
#same = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
!half = tensor<32x4xf32>
!whole = tensor<32x8xf32>
func.func @main(%x: !half, %bias: tensor<8xf32>) -> !whole {
  %half = tensor.empty() : !half
  %0 = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%x : !half) outs(%half : !half) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !half
  %whole = tensor.empty() : !whole
  %1 = kernel.update %0 into %whole offset 0 strides [8, 1] : !half into !whole
  %2 = kernel.update %x into %1 offset 4 strides [8, 1] : !half into !whole
  %3 = linalg.generic {indexing_maps = [#same, #column, #same],
                       iterator_types = ["parallel", "parallel"]}
      ins(%2, %bias : !whole, tensor<8xf32>) outs(%whole : !whole) {
  ^bb0(%a: f32, %b: f32, %old: f32):
    %c = arith.addf %a, %b : f32
    linalg.yield %c : f32
  } -> !whole
  return %3 : !whole
}

// -----

// Left alone: the tensor is needed as it is too.
#same = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
!half = tensor<32x4xf32>
!whole = tensor<32x8xf32>
func.func @main(%x: !half, %bias: tensor<8xf32>) -> (!whole, !whole) {
  %half = tensor.empty() : !half
  %0 = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%x : !half) outs(%half : !half) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !half
  %whole = tensor.empty() : !whole
  %1 = kernel.update %0 into %whole offset 0 strides [8, 1] : !half into !whole
  %2 = kernel.update %x into %1 offset 4 strides [8, 1] : !half into !whole
  %3 = linalg.generic {indexing_maps = [#same, #column, #same],
                       iterator_types = ["parallel", "parallel"]}
      ins(%2, %bias : !whole, tensor<8xf32>) outs(%whole : !whole) {
  ^bb0(%a: f32, %b: f32, %old: f32):
    %c = arith.addf %a, %b : f32
    linalg.yield %c : f32
  } -> !whole
  return %2, %3 : !whole, !whole
}
