// RUN: tpu-opt %s --split-input-file --stablehlo-to-linalg --normalize --isolate-contractions --form-groups=fuse=false \
// RUN:   --name-kernels | FileCheck %s
// RUN: %leaves-alone --name-kernels

// The module's own name goes to its matrix work. The others are named after their operations, and
// numbered if they would be alike.
// CHECK: kernel.group attributes {label = "fc/tanh",
// CHECK: kernel.group attributes {label = "fc",
// CHECK-NEXT: kernel.matrix
// CHECK: kernel.group attributes {label = "fc/tanh#2",
func.func @main(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = stablehlo.tanh %x : tensor<8x8xf32> loc("fc/tanh")
  %1 = stablehlo.dot_general %0, %x, contracting_dims = [1] x [0] : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32> loc("fc/dot")
  %2 = stablehlo.tanh %1 : tensor<8x8xf32> loc("fc/tanh")
  return %2 : tensor<8x8xf32>
}

// -----

// CHECK: kernel.gather {{.*}} {label = "embed"}
func.func @main(%table: tensor<64xf32>, %offsets: tensor<4xi64>) -> tensor<4x8xf32> {
  %0 = kernel.gather %table[%offsets] strides [1] : (tensor<64xf32>, tensor<4xi64>) -> tensor<4x8xf32> loc("embed/gather")
  return %0 : tensor<4x8xf32>
}

// -----

// Left alone: a custom kernel keeps the name that its author gave it.
kernel.func @custom grid [] blocks [] positions {
  kernel.yield
} body {
  kernel.yield
}
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = kernel.call @custom() into(%x : tensor<8xf32>) {label = "flash"} loc("layer/call")
  return %0 : tensor<8xf32>
}
