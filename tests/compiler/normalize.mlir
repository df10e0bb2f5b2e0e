// RUN: tpu-opt %s --normalize --split-input-file --verify-diagnostics | FileCheck %s
// RUN: %leaves-alone --normalize

// A transpose and a slice fold into one view, and a concatenation becomes updates.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[PART:.*]] = kernel.view %arg0 offset 1 strides [2, 6] : tensor<4x6xf32> to tensor<2x4xf32>
// CHECK-NEXT: %[[EMPTY:.*]] = tensor.empty
// CHECK-NEXT: %[[HALF:.*]] = kernel.update %[[PART]] into %[[EMPTY]] offset 0 strides [4, 1]
// CHECK-NEXT: %[[WHOLE:.*]] = kernel.update %[[PART]] into %[[HALF]] offset 8 strides [4, 1]
// CHECK-NEXT: return %[[WHOLE]]
func.func @main(%x: tensor<4x6xf32>) -> tensor<4x4xf32> {
  %empty = tensor.empty() : tensor<6x4xf32>
  %0 = linalg.transpose ins(%x : tensor<4x6xf32>) outs(%empty : tensor<6x4xf32>) permutation = [1, 0]
  %1 = tensor.extract_slice %0[1, 0] [2, 4] [2, 1] : tensor<6x4xf32> to tensor<2x4xf32>
  %2 = tensor.concat dim(0) %1, %1 : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<4x4xf32>
  return %2 : tensor<4x4xf32>
}

// -----

// Named ops, and arithmetic on tensors, become generics that write fresh tensors.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[FRESH:.*]] = tensor.empty
// CHECK-NEXT: %[[EXP:.*]] = linalg.generic {{.*}} ins(%arg0 : tensor<4xf32>) outs(%[[FRESH]] :
// CHECK: math.exp %{{.*}} : f32
// CHECK: linalg.generic {{.*}} ins(%[[EXP]] : tensor<4xf32>)
// CHECK: arith.negf %{{.*}} : f32
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.exp ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  %1 = arith.negf %0 : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

// A slice at an offset that is data becomes a gather, and its insertion a scatter.
// CHECK-LABEL: @main(%arg0: tensor<8xf32>, %arg1: tensor<index>)
// CHECK: kernel.gather %arg0[%{{.*}}] strides [1] {{.*}} -> tensor<1x2xf32>
// CHECK: kernel.scatter %{{.*}} into %arg0[%{{.*}}] strides [2]
func.func @main(%x: tensor<8xf32>, %at: index) -> tensor<8xf32> {
  %0 = tensor.extract_slice %x[%at] [2] [1] : tensor<8xf32> to tensor<2xf32>
  %1 = tensor.insert_slice %0 into %x[%at] [2] [2] : tensor<2xf32> into tensor<8xf32>
  return %1 : tensor<8xf32>
}

// -----

// A body computes again the scalars that it captured, and its branch becomes a selection.
// CHECK-LABEL: @main(%arg0: tensor<i1>, %arg1: tensor<f32>)
// CHECK-NEXT: tensor.empty
// CHECK-NEXT: linalg.generic
// CHECK-DAG: %[[FLAG:.*]] = tensor.extract %arg0[]
// CHECK-DAG: %[[X:.*]] = tensor.extract %arg1[]
// CHECK: %[[NEGATED:.*]] = arith.negf %[[X]]
// CHECK-NEXT: %[[CHOSEN:.*]] = arith.select %[[FLAG]], %[[NEGATED]], %[[X]]
// CHECK-NEXT: linalg.yield %[[CHOSEN]]
func.func @main(%flag: i1, %x: f32) -> tensor<4xf32> {
  %0 = tensor.generate {
  ^bb0(%i: index):
    %chosen = scf.if %flag -> f32 {
      %negated = arith.negf %x : f32
      scf.yield %negated : f32
    } else {
      scf.yield %x : f32
    }
    tensor.yield %chosen : f32
  } : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// Padding with a constant stays, since DMA can add it. Any other padding is written out.
// CHECK-LABEL: @main
// CHECK: %[[PADDED:.*]] = tensor.pad %arg0 low[1] high[1]
// CHECK: %[[FILLED:.*]] = linalg.generic
// CHECK: %[[WRITTEN:.*]] = kernel.update %arg0 into %[[FILLED]] offset 1 strides [1]
// CHECK-NEXT: return %[[PADDED]], %[[WRITTEN]]
func.func @main(%x: tensor<4xf32>, %edge: f32) -> (tensor<6xf32>, tensor<6xf32>) {
  %zero = arith.constant 0.0 : f32
  %0 = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<4xf32> to tensor<6xf32>
  %1 = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %edge : f32
  } : tensor<4xf32> to tensor<6xf32>
  return %0, %1 : tensor<6xf32>, tensor<6xf32>
}

// -----

// Nothing is computed for a tensor without elements, and a sum of no terms is its start.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[NOTHING:.*]] = tensor.empty() : tensor<0xf32>
// CHECK-NEXT: return %[[NOTHING]], %arg1
func.func @main(%x: tensor<0xf32>, %start: tensor<f32>) -> (tensor<0xf32>, tensor<f32>) {
  %0 = math.exp %x : tensor<0xf32>
  %1 = linalg.dot ins(%0, %0 : tensor<0xf32>, tensor<0xf32>) outs(%start : tensor<f32>) -> tensor<f32>
  return %0, %1 : tensor<0xf32>, tensor<f32>
}

// -----

func.func @main(%x: tensor<8xf32>, %stride: index) -> tensor<2xf32> {
  // expected-error @+1 {{unsupported operation 'tensor.extract_slice' with a dynamic stride}}
  %0 = tensor.extract_slice %x[0] [2] [%stride] : tensor<8xf32> to tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{unsupported operation 'stablehlo.negate'}}
  %0 = stablehlo.negate %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// Left alone: views, updates, barriers and dense constants are in normal form already.
func.func @main(%x: tensor<8xi32>) -> tensor<4xi32> {
  %table = arith.constant dense<[2, 3, 5, 7]> : tensor<4xi32>
  %0 = kernel.view %x offset 1 strides [3] : tensor<8xi32> to tensor<2xi32>
  %1 = kernel.update %0 into %table offset 1 strides [1] : tensor<2xi32> into tensor<4xi32>
  %2 = stablehlo.optimization_barrier %1 : tensor<4xi32>
  return %2 : tensor<4xi32>
}
