// RUN: tpu-opt --split-complex --split-input-file --verify-diagnostics %s | FileCheck %s
// RUN: %leaves-alone --split-complex

// Arguments and results are pairs, and a product takes four real ones.
// CHECK-LABEL: func.func @main(%{{.*}}: tensor<3x2xf32>) -> tensor<3x2xf32>
// CHECK-COUNT-4: stablehlo.multiply {{.*}} : tensor<3xf32>
// CHECK: stablehlo.concatenate
func.func @main(%z: tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>> {
  %0 = stablehlo.multiply %z, %z : tensor<3xcomplex<f32>>
  return %0 : tensor<3xcomplex<f32>>
}

// -----

// A long transform takes two stages of short products.
// CHECK-LABEL: func.func @main(%{{.*}}: tensor<1024xf32>)
// CHECK: stablehlo.dot_general {{.*}} : (tensor<32x32xf32>, tensor<32x32xf32>)
// CHECK: stablehlo.dot_general {{.*}} : (tensor<32x32xf32>, tensor<32x17xf32>)
func.func @main(%x: tensor<1024xf32>) -> tensor<513xf32> {
  %0 = stablehlo.fft %x, type = RFFT, length = [1024] : (tensor<1024xf32>) -> tensor<513xcomplex<f32>>
  %1 = stablehlo.real %0 : (tensor<513xcomplex<f32>>) -> tensor<513xf32>
  return %1 : tensor<513xf32>
}

// -----

func.func @main(%x: tensor<8xf32>) -> tensor<8xcomplex<f32>> {
  // expected-error @+1 {{has lengths that do not match its shapes}}
  %0 = stablehlo.fft %x, type = RFFT, length = [8] : (tensor<8xf32>) -> tensor<8xcomplex<f32>>
  return %0 : tensor<8xcomplex<f32>>
}

// -----

func.func @main(%z: tensor<2xcomplex<f32>>) -> tensor<2xcomplex<f32>> {
  // expected-error @+1 {{unsupported operation 'stablehlo.floor' on complex numbers}}
  %0 = stablehlo.floor %z : tensor<2xcomplex<f32>>
  return %0 : tensor<2xcomplex<f32>>
}

// -----

// Left alone: the real part of a real number.
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.real %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}
