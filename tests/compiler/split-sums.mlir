// RUN: tpu-opt %s --stablehlo-to-linalg --normalize --split-sums | FileCheck %s

// The 1,031 rows are 16 runs of 64, and a rest of 7.
// CHECK: ins({{.*}} : tensor<64x600x16xf32>) outs({{.*}} : tensor<16x600xf32>)
// CHECK: ins({{.*}} : tensor<16x600xf32>) outs({{.*}} : tensor<600xf32>)
// CHECK: ins({{.*}} : tensor<7x600x1xf32>) outs({{.*}} : tensor<600xf32>)
// A sum along the rows lies on the lanes, and stays whole.
// CHECK: ins({{.*}} : tensor<1031x600xf32>) outs({{.*}} : tensor<1031xf32>)
func.func @main(%x: tensor<1031x600xf32>) -> (tensor<600xf32>, tensor<1031xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<1031x600xf32>, tensor<f32>) -> tensor<600xf32>
  %1 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<1031x600xf32>, tensor<f32>) -> tensor<1031xf32>
  return %0, %1 : tensor<600xf32>, tensor<1031xf32>
}
