// RUN: tpu-opt %s --merge-duplicates --split-input-file | FileCheck %s
// RUN: %leaves-alone --merge-duplicates

// The first two are one op. The third stays apart, though it now reads %x too.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[BEFORE:.*]] = math.tanh %arg0
// CHECK-NEXT: kernel.fence %arg0 :
// CHECK-NEXT: %[[AFTER:.*]] = math.tanh %arg0
// CHECK-NEXT: return %[[BEFORE]], %[[BEFORE]], %[[AFTER]]
!t = tensor<8xf32>
func.func @main(%x: !t) -> (!t, !t, !t) {
  %0 = math.tanh %x : !t
  %1 = math.tanh %x : !t
  %2 = stablehlo.optimization_barrier %x : !t
  %3 = math.tanh %2 : !t
  return %0, %1, %3 : !t, !t, !t
}

// -----

// Two barriers of one tensor stay two. A fence takes the whole tensor behind a view.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[HALF:.*]] = kernel.view %arg0
// CHECK-NEXT: kernel.fence %arg0 :
// CHECK-NEXT: %[[FIRST:.*]] = math.tanh %[[HALF]]
// CHECK-NEXT: kernel.fence %arg0 :
// CHECK-NEXT: %[[SECOND:.*]] = math.tanh %[[HALF]]
// CHECK-NEXT: return %[[FIRST]], %[[SECOND]]
!t = tensor<4xf32>
func.func @main(%x: tensor<8xf32>) -> (!t, !t) {
  %half = kernel.view %x offset 0 strides [1] : tensor<8xf32> to !t
  %0 = stablehlo.optimization_barrier %half : !t
  %1 = math.tanh %0 : !t
  %2 = stablehlo.optimization_barrier %half : !t
  %3 = math.tanh %2 : !t
  return %1, %3 : !t, !t
}

// -----

// Left alone: the views differ in their offsets, and the generics in their bodies.
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
!t = tensor<4xf32>
func.func @main(%x: tensor<8xf32>) -> (!t, !t, !t) {
  %low = kernel.view %x offset 0 strides [1] : tensor<8xf32> to !t
  %high = kernel.view %x offset 4 strides [1] : tensor<8xf32> to !t
  %empty = tensor.empty() : !t
  %0 = linalg.generic #each ins(%low : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.sin %a : f32
    linalg.yield %c : f32
  } -> !t
  %1 = linalg.generic #each ins(%low : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.cos %a : f32
    linalg.yield %c : f32
  } -> !t
  return %high, %0, %1 : !t, !t, !t
}
