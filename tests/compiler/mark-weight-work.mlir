// RUN: tpu-opt %s --mark-weight-work --split-input-file | FileCheck %s
// RUN: %leaves-alone --mark-weight-work

// Work on a weight is marked, and so is work on its result.
// CHECK-LABEL: @main
// CHECK: linalg.generic {{.*}}at_load
// CHECK: math.exp
// CHECK: linalg.generic {{.*}}at_load
// CHECK: math.tanh
// CHECK-NOT: at_load
// CHECK: arith.mulf
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
#pairs = {indexing_maps = [#same, #same, #same], iterator_types = ["parallel"]}
!t = tensor<8xf32>
func.func @main(%w: !t {tpu.weight}, %x: !t) -> !t {
  %empty = tensor.empty() : !t
  %0 = linalg.generic #each ins(%w : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !t
  %1 = linalg.generic #each ins(%0 : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.tanh %a : f32
    linalg.yield %c : f32
  } -> !t
  %2 = linalg.generic #pairs ins(%1, %x : !t, !t) outs(%empty : !t) {
  ^bb0(%a: f32, %b: f32, %old: f32):
    %c = arith.mulf %a, %b : f32
    linalg.yield %c : f32
  } -> !t
  return %2 : !t
}

// -----

// Left alone: widening would make the 8-bit weight four times as large.
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
!t = tensor<65536xf32>
func.func @main(%w: tensor<65536xi8> {tpu.weight}) -> !t {
  %empty = tensor.empty() : !t
  %0 = linalg.generic #each ins(%w : tensor<65536xi8>) outs(%empty : !t) {
  ^bb0(%a: i8, %old: f32):
    %b = arith.sitofp %a : i8 to f32
    linalg.yield %b : f32
  } -> !t
  %1 = linalg.generic #each ins(%0 : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !t
  return %1 : !t
}

// -----

// Left alone: a donated weight may change from one launch to the next.
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
!t = tensor<8xf32>
func.func @main(%w: !t {tpu.weight, tpu.donated}) -> !t {
  %empty = tensor.empty() : !t
  %0 = linalg.generic #each ins(%w : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !t
  %1 = linalg.generic #each ins(%0 : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.tanh %a : f32
    linalg.yield %c : f32
  } -> !t
  return %1 : !t
}

// -----

// Left alone: each launch must write the program's result.
#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
!t = tensor<8xf32>
func.func @main(%w: !t {tpu.weight}) -> !t {
  %empty = tensor.empty() : !t
  %0 = linalg.generic #each ins(%w : !t) outs(%empty : !t) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> !t
  return %0 : !t
}
