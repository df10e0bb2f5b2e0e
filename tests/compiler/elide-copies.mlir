// RUN: tpu-opt %s --split-input-file --to-graph --to-groups --to-kernels --elide-copies | FileCheck %s
// RUN: %leaves-alone --to-graph --to-groups --to-kernels --elide-copies

// The one kernel of the body reads a row of one stack, and writes a row of the other.
// CHECK-LABEL: func.func private @body
// CHECK-NOT: kernel.call
// CHECK-DAG: %[[FROM:.*]] = kernel.slice %arg3[
// CHECK-DAG: %[[TO:.*]] = kernel.slice %arg2[
// CHECK: kernel.call @{{.*}}(%[[FROM]] : {{.*}}) into(%[[TO]] :
// CHECK-NOT: kernel.call
!stack = tensor<3x8xf32>
!row = tensor<1x8xf32>
func.func @main(%xs: !stack) -> !stack {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %empty = tensor.empty() : !stack
  %ys = scf.for %i = %c0 to %c3 step %c1 iter_args(%stack = %empty) -> !stack {
    %x = tensor.extract_slice %xs[%i, 0] [1, 8] [1, 1] : !stack to !row
    %y = math.exp %x : !row
    %new = tensor.insert_slice %y into %stack[%i, 0] [1, 8] [1, 1] : !row into !stack
    scf.yield %new : !stack
  }
  return %ys : !stack
}

// -----

// The result takes the memory of the donated argument.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: kernel.call @{{.*}}(%arg0, %arg1 : {{.*}}) into(%arg0 :
!t = tensor<64xf32>
func.func @main(%w: !t {tpu.donated}, %g: !t) -> !t {
  %0 = arith.subf %w, %g : !t
  return %0 : !t
}

// -----

// Left alone: the last trip is out of range, and only a gather gives zeros there.
!stack = tensor<3x8xf32>
!row = tensor<1x8xf32>
func.func @main(%xs: !stack, %first: !row) -> !row {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %last = scf.for %i = %c0 to %c4 step %c1 iter_args(%old = %first) -> !row {
    %x = tensor.extract_slice %xs[%i, 0] [1, 8] [1, 1] : !stack to !row
    %y = math.exp %x : !row
    scf.yield %y : !row
  }
  return %last : !row
}

// -----

// Left alone: the product reads each block of the donated argument for several blocks of its result.
!t = tensor<4096x4096xf32>
func.func @main(%w: !t {tpu.donated}, %zero: !t) -> !t {
  %0 = linalg.matmul ins(%w, %w : !t, !t) outs(%zero : !t) -> !t
  return %0 : !t
}
