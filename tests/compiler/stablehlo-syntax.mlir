// RUN: tpu-opt %s | tpu-opt --mlir-print-op-generic | tpu-opt | FileCheck %s

// CHECK: sdy.mesh @mesh = <["x"=1]>
sdy.mesh @mesh = <["x"=1]>

// CHECK-LABEL: @syntax
func.func @syntax(%a: tensor<2x3x4xf32>, %s: tensor<f32>, %i: tensor<i32>, %w: tensor<1x4x5xf32>) {
  // CHECK: stablehlo.compare LT, %arg0, %arg0, FLOAT
  %p = stablehlo.compare LT, %a, %a, FLOAT : (tensor<2x3x4xf32>, tensor<2x3x4xf32>) -> tensor<2x3x4xi1>
  // CHECK: stablehlo.select {{.*}} : (tensor<2x3x4xi1>, tensor<2x3x4xf32>, tensor<2x3x4xf32>)
  %0 = stablehlo.select %p, %a, %a : tensor<2x3x4xi1>, tensor<2x3x4xf32>
  // CHECK: batching_dims = [0] x [0], contracting_dims = [2] x [2], precision = [HIGH, DEFAULT]
  %1 = stablehlo.dot_general %a, %a, batching_dims = [0] x [0], contracting_dims = [2] x [2], precision = [HIGH, DEFAULT]
      : (tensor<2x3x4xf32>, tensor<2x3x4xf32>) -> tensor<2x3x3xf32>
  // CHECK: dim_numbers = [b, 0, f]x[0, i, o]->[f, 0, b], window = {stride = [2], pad = {{\[}}[0, 1]], reverse = [true]}
  %2 = stablehlo.convolution(%a, %w) dim_numbers = [b, 0, f]x[0, i, o]->[f, 0, b], window = {stride = [2], pad = [[0, 1]], reverse = [1]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x3x4xf32>, tensor<1x4x5xf32>) -> tensor<5x2x2xf32>
  // CHECK: stablehlo.slice %arg0 [0:2, 1:3, 0:4:2]
  %3 = stablehlo.slice %a [0:2, 1:3, 0:4:2] : (tensor<2x3x4xf32>) -> tensor<2x2x2xf32>
  // CHECK: stablehlo.reduce(%arg0 init: %arg1) across dimensions = [1] {{.*}} reducer(
  // CHECK-NEXT: stablehlo.add
  %4 = stablehlo.reduce(%a init: %s) applies stablehlo.add across dimensions = [1] : (tensor<2x3x4xf32>, tensor<f32>) -> tensor<2x4xf32>
  // CHECK: stablehlo.dynamic_slice %arg0, %arg2, %arg2, %arg2, sizes = [1, 1, 4]
  %5 = stablehlo.dynamic_slice %a, %i, %i, %i, sizes = [1, 1, 4] : (tensor<2x3x4xf32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x1x4xf32>
  // CHECK: sdy.sharding_constraint %arg0 <@mesh, [{"x", ?}, {}, {}]>
  %6 = sdy.sharding_constraint %a <@mesh, [{"x", ?}, {}, {}]> : tensor<2x3x4xf32>
  return
}
