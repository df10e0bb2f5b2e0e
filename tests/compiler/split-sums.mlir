// RUN: tpu-opt %s --split-sums --split-input-file | FileCheck %s
// RUN: %leaves-alone --split-sums

// The 1,031 rows are 16 runs of 64, and a rest of 7. Only the second stage takes the start.
// CHECK-LABEL: @main
// CHECK: arith.constant 0.0
// CHECK: %[[RUNS:.*]] = linalg.generic {{.*}} tensor<64x600x16xf32>) outs({{.*}} : tensor<16x600xf32>)
// CHECK: %[[MOST:.*]] = linalg.generic {{.*}} ins(%[[RUNS]] : {{.*}} outs(%arg1 :
// CHECK: %[[REST:.*]] = kernel.view %arg0 offset 614400 {{.*}} to tensor<7x600x1xf32>
// CHECK: %[[ALL:.*]] = linalg.generic {{.*}} ins(%[[REST]] : {{.*}} outs(%[[MOST]] :
// CHECK: return %[[ALL]]
#sum = {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>],
        iterator_types = ["reduction", "parallel"]}
func.func @main(%x: tensor<1031x600xf32>, %start: tensor<600xf32>) -> tensor<600xf32> {
  %0 = linalg.generic #sum ins(%x : tensor<1031x600xf32>) outs(%start : tensor<600xf32>) {
  ^bb0(%term: f32, %total: f32):
    %next = arith.addf %total, %term : f32
    linalg.yield %next : f32
  } -> tensor<600xf32>
  return %0 : tensor<600xf32>
}

// -----

// A second stage that is still long is split again: 65,536 rows are 64 x 64 x 16.
// CHECK-LABEL: @main
// CHECK: ins({{.*}}) outs({{.*}} : tensor<1024x8xf32>)
// CHECK: ins({{.*}}) outs({{.*}} : tensor<16x8xf32>)
// CHECK: ins({{.*}} : tensor<16x8xf32>) outs(%arg1 :
#sum = {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>],
        iterator_types = ["reduction", "parallel"]}
func.func @main(%x: tensor<65536x8xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %0 = linalg.generic #sum ins(%x : tensor<65536x8xf32>) outs(%start : tensor<8xf32>) {
  ^bb0(%term: f32, %total: f32):
    %next = arith.addf %total, %term : f32
    linalg.yield %next : f32
  } -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// Left alone: a chain of 512 additions is the longest that keeps enough digits.
#sum = {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>],
        iterator_types = ["reduction", "parallel"]}
func.func @main(%x: tensor<512x8xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %0 = linalg.generic #sum ins(%x : tensor<512x8xf32>) outs(%start : tensor<8xf32>) {
  ^bb0(%term: f32, %total: f32):
    %next = arith.addf %total, %term : f32
    linalg.yield %next : f32
  } -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// Left alone: the terms of a row lie on the lanes, which fold them as a tree.
#sum = {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
        iterator_types = ["parallel", "reduction"]}
func.func @main(%x: tensor<8x1031xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %0 = linalg.generic #sum ins(%x : tensor<8x1031xf32>) outs(%start : tensor<8xf32>) {
  ^bb0(%term: f32, %total: f32):
    %next = arith.addf %total, %term : f32
    linalg.yield %next : f32
  } -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// Left alone: integers add up exactly.
#sum = {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>],
        iterator_types = ["reduction", "parallel"]}
func.func @main(%x: tensor<1031x8xi32>, %start: tensor<8xi32>) -> tensor<8xi32> {
  %0 = linalg.generic #sum ins(%x : tensor<1031x8xi32>) outs(%start : tensor<8xi32>) {
  ^bb0(%term: i32, %total: i32):
    %next = arith.addi %total, %term : i32
    linalg.yield %next : i32
  } -> tensor<8xi32>
  return %0 : tensor<8xi32>
}
