// RUN: tpu-opt %s --narrow-constants --split-input-file | FileCheck %s
// RUN: %leaves-alone --narrow-constants

// Arithmetic on f64 constants is folded first, and then rounded once.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[THIRD:.*]] = arith.constant 0.333333343 : f32
// CHECK-NEXT: %[[TENTH:.*]] = arith.constant dense<1.000000e-01> : tensor<1xf32>
// CHECK-NEXT: return %[[THIRD]], %[[TENTH]]
func.func @main() -> (f32, tensor<1xf32>) {
  %one = arith.constant 1.0 : f64
  %three = arith.constant 3.0 : f64
  %third = arith.divf %one, %three : f64
  %0 = arith.truncf %third : f64 to f32
  %tenth = stablehlo.constant dense<0.1> : tensor<1xf64>
  %1 = stablehlo.convert %tenth : (tensor<1xf64>) -> tensor<1xf32>
  return %0, %1 : f32, tensor<1xf32>
}

// -----

// Left alone: this product is computed in f64, so rounding its constant would change it.
func.func @main(%x: f32) -> f32 {
  %tenth = arith.constant 0.1 : f64
  %wide = arith.extf %x : f32 to f64
  %product = arith.mulf %wide, %tenth : f64
  %0 = arith.truncf %product : f64 to f32
  return %0 : f32
}

// -----

// Left alone: the constant is no f64.
func.func @main() -> bf16 {
  %tenth = arith.constant 0.1 : f32
  %0 = arith.truncf %tenth : f32 to bf16
  return %0 : bf16
}
