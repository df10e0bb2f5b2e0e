// RUN: tpu-opt %s --prepare-quantized-weights --split-input-file | FileCheck %s
// RUN: %leaves-alone --prepare-quantized-weights

// The load entry narrows the weights, and puts their columns last, as it does for the scales.
// CHECK-LABEL: @main
// CHECK: %[[WEIGHTS:.*]] = linalg.generic {{.*}} : tensor<2x32x128xi4>) attrs = {kernel.at_load}
// CHECK: arith.trunci
// CHECK: %[[SCALES:.*]] = linalg.generic {{.*}} : tensor<2x128xf32>) attrs = {kernel.at_load}
// CHECK: %[[WIDE:.*]] = linalg.generic {{.*}} ins(%[[WEIGHTS]], %[[SCALES]]
// CHECK-NOT: arith.trunci
// CHECK: kernel.view %[[WIDE]] offset 0 strides [1, 128] {{.*}} to tensor<128x64xf32>
#same = affine_map<(n, g, j) -> (n, g, j)>
#each = {indexing_maps = [#same, affine_map<(n, g, j) -> (n, g)>, #same],
         iterator_types = ["parallel", "parallel", "parallel"]}
#product = {
  indexing_maps = [affine_map<(n, k) -> (k)>, affine_map<(n, k) -> (n, k)>, affine_map<(n, k) -> (n)>],
  iterator_types = ["parallel", "reduction"]}
!narrow = tensor<128x2x32xi8>
!wide = tensor<128x2x32xf32>
!sums = tensor<128xf32>
func.func @main(%x: tensor<64xf32>, %start: !sums, %w: !narrow {tpu.weight},
                %scales: tensor<128x2xf32> {tpu.weight}) -> !sums {
  %empty = tensor.empty() : !wide
  %0 = linalg.generic #each ins(%w, %scales : !narrow, tensor<128x2xf32>) outs(%empty : !wide) {
  ^bb0(%byte: i8, %scale: f32, %old: f32):
    %a = arith.trunci %byte : i8 to i4
    %b = arith.sitofp %a : i4 to f32
    %c = arith.mulf %b, %scale : f32
    linalg.yield %c : f32
  } -> !wide
  %1 = kernel.view %0 offset 0 strides [64, 1] : !wide to tensor<128x64xf32>
  %2 = linalg.generic #product ins(%x, %1 : tensor<64xf32>, tensor<128x64xf32>)
      outs(%start : !sums) attrs = {kernel.matrix} {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %c = arith.mulf %a, %b : f32
    %d = arith.addf %sum, %c : f32
    linalg.yield %d : f32
  } -> !sums
  return %2 : !sums
}

// -----

// Left alone: inputs change from launch to launch.
#same = affine_map<(n, g, j) -> (n, g, j)>
#each = {indexing_maps = [#same, affine_map<(n, g, j) -> (n, g)>, #same],
         iterator_types = ["parallel", "parallel", "parallel"]}
#product = {
  indexing_maps = [affine_map<(n, k) -> (k)>, affine_map<(n, k) -> (n, k)>, affine_map<(n, k) -> (n)>],
  iterator_types = ["parallel", "reduction"]}
!narrow = tensor<128x2x32xi8>
!wide = tensor<128x2x32xf32>
!sums = tensor<128xf32>
func.func @main(%x: tensor<64xf32>, %start: !sums, %w: !narrow,
                %scales: tensor<128x2xf32>) -> !sums {
  %empty = tensor.empty() : !wide
  %0 = linalg.generic #each ins(%w, %scales : !narrow, tensor<128x2xf32>) outs(%empty : !wide) {
  ^bb0(%byte: i8, %scale: f32, %old: f32):
    %a = arith.trunci %byte : i8 to i4
    %b = arith.sitofp %a : i4 to f32
    %c = arith.mulf %b, %scale : f32
    linalg.yield %c : f32
  } -> !wide
  %1 = kernel.view %0 offset 0 strides [64, 1] : !wide to tensor<128x64xf32>
  %2 = linalg.generic #product ins(%x, %1 : tensor<64xf32>, tensor<128x64xf32>)
      outs(%start : !sums) attrs = {kernel.matrix} {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %c = arith.mulf %a, %b : f32
    %d = arith.addf %sum, %c : f32
    linalg.yield %d : f32
  } -> !sums
  return %2 : !sums
}
