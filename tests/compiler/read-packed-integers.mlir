// RUN: tpu-opt %s --read-packed-integers --split-input-file | FileCheck %s
// RUN: %leaves-alone --read-packed-integers

// CHECK-LABEL: @main(%arg0: tensor<6x2xi4> {kernel.declared_type = tensor<6xi8>})
// CHECK: %[[FLAT:.*]] = kernel.view %arg0 offset 0 strides [1] {{.*}} to tensor<12xi4>
// CHECK: linalg.generic {{.*}} ins(%[[FLAT]]
// CHECK-NOT: arith.shrui
// CHECK: arith.extui {{.*}} : i4 to i8
#bytes = affine_map<(i, half) -> (i)>
#same = affine_map<(i, half) -> (i, half)>
#each = {indexing_maps = [#bytes, #same], iterator_types = ["parallel", "parallel"]}
!halves = tensor<6x2xi8>
func.func @main(%packed: tensor<6xi8>) -> (!halves) {
  %empty = tensor.empty() : !halves
  %0 = linalg.generic #each ins(%packed : tensor<6xi8>) outs(%empty : !halves) {
  ^bb0(%byte: i8, %old: i8):
    %four = arith.constant 4 : i8
    %mask = arith.constant 15 : i8
    %half = linalg.index 1 : index
    %number = arith.index_cast %half : index to i8
    %amount = arith.muli %number, %four : i8
    %shifted = arith.shrui %byte, %amount : i8
    %field = arith.andi %shifted, %mask : i8
    linalg.yield %field : i8
  } -> !halves
  return %0 : !halves
}

// -----

// Left alone: the fields have three bits.
#bytes = affine_map<(i, half) -> (i)>
#same = affine_map<(i, half) -> (i, half)>
#each = {indexing_maps = [#bytes, #same], iterator_types = ["parallel", "parallel"]}
!halves = tensor<6x2xi8>
func.func @main(%packed: tensor<6xi8>) -> (!halves) {
  %empty = tensor.empty() : !halves
  %0 = linalg.generic #each ins(%packed : tensor<6xi8>) outs(%empty : !halves) {
  ^bb0(%byte: i8, %old: i8):
    %four = arith.constant 4 : i8
    %mask = arith.constant 7 : i8
    %half = linalg.index 1 : index
    %number = arith.index_cast %half : index to i8
    %amount = arith.muli %number, %four : i8
    %shifted = arith.shrui %byte, %amount : i8
    %field = arith.andi %shifted, %mask : i8
    linalg.yield %field : i8
  } -> !halves
  return %0 : !halves
}

// -----

// Left alone: the bytes are also used whole.
#bytes = affine_map<(i, half) -> (i)>
#same = affine_map<(i, half) -> (i, half)>
#each = {indexing_maps = [#bytes, #same], iterator_types = ["parallel", "parallel"]}
!halves = tensor<6x2xi8>
func.func @main(%packed: tensor<6xi8>) -> (!halves, tensor<6xi8>) {
  %empty = tensor.empty() : !halves
  %0 = linalg.generic #each ins(%packed : tensor<6xi8>) outs(%empty : !halves) {
  ^bb0(%byte: i8, %old: i8):
    %four = arith.constant 4 : i8
    %mask = arith.constant 15 : i8
    %half = linalg.index 1 : index
    %number = arith.index_cast %half : index to i8
    %amount = arith.muli %number, %four : i8
    %shifted = arith.shrui %byte, %amount : i8
    %field = arith.andi %shifted, %mask : i8
    linalg.yield %field : i8
  } -> !halves
  return %0, %packed : !halves, tensor<6xi8>
}
