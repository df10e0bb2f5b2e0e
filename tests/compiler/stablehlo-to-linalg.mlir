// RUN: tpu-opt %s --stablehlo-to-linalg --mlir-print-local-scope --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: @main(%arg0: tensor<2xi8> {tpu.unsigned}) -> (tensor<2xi8> {tpu.unsigned})
// CHECK: arith.divui
func.func @main(%x: tensor<2xui8>) -> tensor<2xui8> {
  %0 = stablehlo.divide %x, %x : tensor<2xui8>
  return %0 : tensor<2xui8>
}

// -----

// CHECK: (d0, d1, d2) -> (d2, d0)>, affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>
// CHECK-SAME: tpu.passes = 6
func.func @main(%a: tensor<3x2xf32>, %b: tensor<4x3xf32>) -> tensor<2x4xf32> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [0] x [1], precision = [HIGHEST, HIGHEST]
      : (tensor<3x2xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// -----

func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  // expected-error @+1 {{has an invalid permutation}}
  %0 = stablehlo.transpose %x, dims = [1, 1] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{unsupported operation 'stablehlo.custom_call @lapack'}}
  %0 = stablehlo.custom_call @lapack(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
