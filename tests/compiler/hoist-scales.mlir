// RUN: tpu-opt %s --stablehlo-to-linalg --normalize --isolate-contractions --fuse-elementwise --hoist-scales | FileCheck %s

// The 64 products are divided by 2^16, so that their sum cannot overflow.
// CHECK: arith.sitofp {{.*}} : i8 to f32
// CHECK-NEXT: arith.constant 1.52587891E-5
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.truncf {{.*}} : f32 to bf16
// CHECK-NEXT: linalg.yield
// CHECK: tpu.matrix
// CHECK: ins({{.*}} : tensor<4x32xf32>, tensor<4x32xf32>)
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
func.func @main(%x: tensor<4x64xf32>, %w: tensor<64x32xi8>, %s: tensor<32xf32>) -> tensor<4x32xf32> {
  %0 = stablehlo.convert %w : (tensor<64x32xi8>) -> tensor<64x32xf32>
  %1 = stablehlo.broadcast_in_dim %s, dims = [1] : (tensor<32xf32>) -> tensor<64x32xf32>
  %2 = stablehlo.multiply %0, %1 : tensor<64x32xf32>
  %3 = stablehlo.dot_general %x, %2, contracting_dims = [1] x [0] : (tensor<4x64xf32>, tensor<64x32xf32>) -> tensor<4x32xf32>
  return %3 : tensor<4x32xf32>
}
