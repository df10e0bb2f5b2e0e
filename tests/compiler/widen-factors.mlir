// RUN: tpu-opt %s --widen-factors --split-input-file | FileCheck %s
// RUN: %leaves-alone --widen-factors

// The default chip multiplies int8 only by int8.
// CHECK-LABEL: @main
// CHECK: %[[WIDE:.*]] = linalg.generic {{.*}} ins(%arg1 : tensor<8x4xi4>)
// CHECK: arith.extui {{.*}} : i4 to i8
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[WIDE]] : tensor<2x8xi8>, tensor<8x4xi8>)
#product = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                   affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]}
!sums = tensor<2x4xi32>
func.func @main(%x: tensor<2x8xi8>, %w: tensor<8x4xi4>, %start: !sums) -> !sums {
  %0 = linalg.generic #product ins(%x, %w : tensor<2x8xi8>, tensor<8x4xi4>)
      outs(%start : !sums) attrs = {kernel.matrix} {
  ^bb0(%a: i8, %b: i4, %sum: i32):
    %c = arith.extsi %a : i8 to i32
    %d = arith.extui %b : i4 to i32
    %e = arith.muli %c, %d : i32
    %f = arith.addi %sum, %e : i32
    linalg.yield %f : i32
  } -> !sums
  return %0 : !sums
}

// -----

// v7 has no integers. f32 holds a sum of 1024 products of int8 exactly, so 4096 make four sums.
// CHECK-LABEL: @main
// CHECK: %[[PARTIAL:.*]] = linalg.generic {{.*}} tensor<2x4x1024xbf16>, tensor<4x1024x4xbf16>) {{.*}}kernel.matrix
// CHECK: linalg.generic {{.*}} ins(%[[PARTIAL]] : tensor<4x2x4xf32>) outs(%arg2
// CHECK: arith.fptosi
#product = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                   affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]}
!sums = tensor<2x4xi32>
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v7'">} {
  func.func @main(%x: tensor<2x4096xi8>, %w: tensor<4096x4xi8>, %start: !sums) -> !sums {
    %0 = linalg.generic #product ins(%x, %w : tensor<2x4096xi8>, tensor<4096x4xi8>)
        outs(%start : !sums) attrs = {kernel.matrix} {
    ^bb0(%a: i8, %b: i8, %sum: i32):
      %c = arith.extsi %a : i8 to i32
      %d = arith.extsi %b : i8 to i32
      %e = arith.muli %c, %d : i32
      %f = arith.addi %sum, %e : i32
      linalg.yield %f : i32
    } -> !sums
    return %0 : !sums
  }
}

// -----

// Left alone: the default chip multiplies int4 by int4.
#product = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                   affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]}
!sums = tensor<2x4xi32>
func.func @main(%x: tensor<2x8xi4>, %w: tensor<8x4xi4>, %start: !sums) -> !sums {
  %0 = linalg.generic #product ins(%x, %w : tensor<2x8xi4>, tensor<8x4xi4>)
      outs(%start : !sums) attrs = {kernel.matrix} {
  ^bb0(%a: i4, %b: i4, %sum: i32):
    %c = arith.extsi %a : i4 to i32
    %d = arith.extsi %b : i4 to i32
    %e = arith.muli %c, %d : i32
    %f = arith.addi %sum, %e : i32
    linalg.yield %f : i32
  } -> !sums
  return %0 : !sums
}
