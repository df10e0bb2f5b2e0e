// RUN: tpu-opt %s --fuse-elementwise --split-input-file | FileCheck %s
// RUN: %leaves-alone --fuse-elementwise

// A producer moves through a transpose and into a reduction.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[TURNED:.*]] = kernel.view %arg0 offset 0 strides [1, 6]
// CHECK-NEXT: linalg.generic {{.*}} ins(%[[TURNED]] : tensor<6x4xf32>) outs(%arg1 :
// CHECK-NEXT: ^bb0
// CHECK-NEXT: math.exp
// CHECK-NEXT: arith.addf
#same = affine_map<(i, j) -> (i, j)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
#sum = {indexing_maps = [#same, affine_map<(i, j) -> (i)>],
        iterator_types = ["parallel", "reduction"]}
!t = tensor<4x6xf32>
func.func @main(%x: !t, %start: tensor<6xf32>) -> tensor<6xf32> {
  %empty = tensor.empty() : !t
  %0 = linalg.generic #each ins(%x : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !t
  %1 = kernel.view %0 offset 0 strides [1, 6] : !t to tensor<6x4xf32>
  %2 = linalg.generic #sum ins(%1 : tensor<6x4xf32>) outs(%start : tensor<6xf32>) {
  ^bb0(%term: f32, %total: f32):
    %next = arith.addf %total, %term : f32
    linalg.yield %next : f32
  } -> tensor<6xf32>
  return %2 : tensor<6xf32>
}

// -----

// An iota is cheaper to compute than to load, so it moves into a reader though it is returned
// too. Its index follows the reader's view, which runs backwards.
// CHECK-LABEL: @main
// CHECK: %[[IOTA:.*]] = linalg.generic
// CHECK: %[[FUSED:.*]] = linalg.generic {{[^%]*}} outs(
// CHECK: arith.constant 7 : index
// CHECK: arith.constant -1 : index
// CHECK: math.absi
// CHECK: return %[[IOTA]], %[[FUSED]]
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
!t = tensor<8xi32>
func.func @main() -> (!t, !t) {
  %empty = tensor.empty() : !t
  %0 = linalg.generic {indexing_maps = [#same], iterator_types = ["parallel"]} outs(%empty : !t) {
  ^bb0(%old: i32):
    %i = linalg.index 0 : index
    %number = arith.index_cast %i : index to i32
    linalg.yield %number : i32
  } -> !t
  %1 = kernel.view %0 offset 7 strides [-1] : !t to !t
  %2 = linalg.generic #each ins(%1 : !t) outs(%empty : !t) {
  ^bb0(%a: i32, %old: i32):
    %c = math.absi %a : i32
    linalg.yield %c : i32
  } -> !t
  return %0, %2 : !t, !t
}

// -----

// Left alone: behind this broadcast, each exponential would be computed six times.
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
#rows = {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
         iterator_types = ["parallel", "parallel"]}
!t = tensor<4xf32>
func.func @main(%x: !t) -> tensor<4x6xf32> {
  %empty = tensor.empty() : !t
  %0 = linalg.generic #each ins(%x : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !t
  %wide = tensor.empty() : tensor<4x6xf32>
  %1 = linalg.generic #rows ins(%0 : !t) outs(%wide : tensor<4x6xf32>) {
  ^bb0(%a: f32, %old: f32):
    %c = math.tanh %a : f32
    linalg.yield %c : f32
  } -> tensor<4x6xf32>
  return %1 : tensor<4x6xf32>
}

// -----

// Left alone: the producer's result is returned too, so it would be computed twice.
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
!t = tensor<4xf32>
func.func @main(%x: !t) -> (!t, !t) {
  %empty = tensor.empty() : !t
  %0 = linalg.generic #each ins(%x : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !t
  %1 = linalg.generic #each ins(%0 : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.tanh %a : f32
    linalg.yield %c : f32
  } -> !t
  return %0, %1 : !t, !t
}

// -----

// Left alone: past the fence, the producer would keep its input alive for longer.
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
!t = tensor<4xf32>
func.func @main(%x: !t, %other: !t) -> !t {
  %empty = tensor.empty() : !t
  %0 = linalg.generic #each ins(%x : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !t
  kernel.fence %other : !t
  %1 = linalg.generic #each ins(%0 : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.tanh %a : f32
    linalg.yield %c : f32
  } -> !t
  return %1 : !t
}

// -----

// Left alone: the producer's input is overwritten before the consumer runs.
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
!t = tensor<4xf32>
func.func @main(%x: !t {tpu.donated}, %part: tensor<2xf32>) -> (!t, !t) {
  %empty = tensor.empty() : !t
  %0 = linalg.generic #each ins(%x : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !t
  %1 = kernel.update %part into %x offset 0 strides [1] : tensor<2xf32> into !t
  %2 = linalg.generic #each ins(%0 : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.tanh %a : f32
    linalg.yield %c : f32
  } -> !t
  return %1, %2 : !t, !t
}
