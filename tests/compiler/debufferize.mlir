// RUN: tpu-opt %s --debufferize | FileCheck %s

// CHECK: @main(%arg0: tensor<2xf32>, %arg1: tensor<4xf32> {tpu.donated}) -> tensor<4xf32>
// CHECK: %[[NEW:.*]] = tensor.insert_slice %arg0 into %arg1[1] [2] [1]
// CHECK: return %[[NEW]]
func.func @main(%part: memref<2xf32>, %all: memref<4xf32>) {
  %view = memref.subview %all[1] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1], offset: 1>>
  memref.copy %part, %view : memref<2xf32> to memref<2xf32, strided<[1], offset: 1>>
  return
}
