// RUN: tpu-opt %s --simplify-stacks --split-input-file | FileCheck %s
// RUN: %leaves-alone --simplify-stacks

// The two trips write both rows, so the stack's first value is not needed.
// CHECK-LABEL: @main
// CHECK: %[[EMPTY:.*]] = tensor.empty() : tensor<2x4xf32>
// CHECK-NEXT: kernel.control repeats [@body](%true, %c0_i64, %[[EMPTY]] :
// CHECK: %[[COPY:.*]] = linalg.generic
// CHECK: kernel.scatter %[[COPY]] into
!stack = tensor<2x4xf32>
!row = tensor<1x4xf32>
func.func @main(%first: !stack, %row: !row) -> !stack {
  %true = arith.constant true
  %zero = arith.constant 0 : i64
  %0:3 = kernel.control repeats [@body](%true, %zero, %first : i1, i64, !stack) captures(%row : !row)
  return %0#2 : !stack
}
func.func private @body(%go: i1, %at: i64, %stack: !stack, %row: !row) -> (i1, i64, !stack) {
  %four = arith.constant 4 : i64
  %box = kernel.box %at : i64 to tensor<1xi64>
  %new = kernel.scatter %row into %stack[%box] strides [1] : (!row, !stack, tensor<1xi64>) -> !stack
  %next = arith.addi %at, %four : i64
  %again = arith.cmpi slt, %at, %four : i64
  return %again, %next, %new : i1, i64, !stack
}

// -----

// Each row is an update of the same row of %caches, so the loop starts from that tensor.
// CHECK-LABEL: @main
// CHECK: kernel.control repeats [@body](%true, %c0_i64, %arg1 : {{.*}}) captures(%arg2 : tensor<1xf32>)
// CHECK: @body
// CHECK: kernel.gather %arg2[
// CHECK: kernel.scatter {{.*}} into %arg2[
!stack = tensor<2x4xf32>
!row = tensor<1x4xf32>
func.func @main(%first: !stack, %caches: !stack, %key: tensor<1xf32>) -> !stack {
  %true = arith.constant true
  %zero = arith.constant 0 : i64
  %0:3 = kernel.control repeats [@body](%true, %zero, %first : i1, i64, !stack)
      captures(%caches, %key : !stack, tensor<1xf32>)
  return %0#2 : !stack
}
func.func private @body(%go: i1, %at: i64, %stack: !stack, %caches: !stack, %key: tensor<1xf32>)
    -> (i1, i64, !stack) {
  %four = arith.constant 4 : i64
  %box = kernel.box %at : i64 to tensor<1xi64>
  %old = kernel.gather %caches[%box] strides [1] : (!stack, tensor<1xi64>) -> !row
  %row = kernel.update %key into %old offset 2 strides [1] : tensor<1xf32> into !row
  %new = kernel.scatter %row into %stack[%box] strides [1] : (!row, !stack, tensor<1xi64>) -> !stack
  %next = arith.addi %at, %four : i64
  %again = arith.cmpi slt, %at, %four : i64
  return %again, %next, %new : i1, i64, !stack
}

// -----

// Left alone: the two trips do not reach the third row, which so keeps its first value.
!stack = tensor<3x4xf32>
!row = tensor<1x4xf32>
func.func @main(%first: !stack, %row: !row) -> !stack {
  %true = arith.constant true
  %zero = arith.constant 0 : i64
  %0:3 = kernel.control repeats [@body](%true, %zero, %first : i1, i64, !stack) captures(%row : !row)
  return %0#2 : !stack
}
func.func private @body(%go: i1, %at: i64, %stack: !stack, %row: !row) -> (i1, i64, !stack) {
  %four = arith.constant 4 : i64
  %box = kernel.box %at : i64 to tensor<1xi64>
  %new = kernel.scatter %row into %stack[%box] strides [1] : (!row, !stack, tensor<1xi64>) -> !stack
  %next = arith.addi %at, %four : i64
  %again = arith.cmpi slt, %at, %four : i64
  return %again, %next, %new : i1, i64, !stack
}
