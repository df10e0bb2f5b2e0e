// RUN: tpu-opt %s --normalize | FileCheck %s

// CHECK: %[[PART:.*]] = kernel.view %arg0 offset 1 strides [2, 6] : tensor<4x6xf32> to tensor<2x4xf32>
// CHECK: kernel.update %[[PART]] into %{{.*}} offset 0 strides [4, 1]
// CHECK: kernel.update %[[PART]] into %{{.*}} offset 8 strides [4, 1]
// CHECK-NOT: linalg
func.func @main(%x: tensor<4x6xf32>) -> tensor<4x4xf32> {
  %empty = tensor.empty() : tensor<6x4xf32>
  %0 = linalg.transpose ins(%x : tensor<4x6xf32>) outs(%empty : tensor<6x4xf32>) permutation = [1, 0]
  %1 = tensor.extract_slice %0[1, 0] [2, 4] [2, 1] : tensor<6x4xf32> to tensor<2x4xf32>
  %2 = tensor.concat dim(0) %1, %1 : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<4x4xf32>
  return %2 : tensor<4x4xf32>
}
