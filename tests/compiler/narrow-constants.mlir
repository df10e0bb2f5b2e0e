// RUN: tpu-opt %s --narrow-constants | FileCheck %s

// CHECK-NOT: f64
// CHECK: arith.constant 0.333333343 : f32
// CHECK-NEXT: arith.constant dense<1.000000e-01> : tensor<1xf32>
func.func @main() -> (f32, tensor<1xf32>) {
  %one = arith.constant 1.0 : f64
  %three = arith.constant 3.0 : f64
  %third = arith.divf %one, %three : f64
  %0 = arith.truncf %third : f64 to f32
  %tenth = stablehlo.constant dense<0.1> : tensor<1xf64>
  %1 = stablehlo.convert %tenth : (tensor<1xf64>) -> tensor<1xf32>
  return %0, %1 : f32, tensor<1xf32>
}
