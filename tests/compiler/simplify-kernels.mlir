// RUN: tpu-opt %s --split-input-file --simplify-kernels | FileCheck %s
// RUN: %leaves-alone --simplify-kernels

// The two equal sums become one, which is computed before the loop.
// CHECK-LABEL: @kernel0
// CHECK: %[[SUM:.*]] = arith.addi %arg0, %arg1
// CHECK-NEXT: scf.for
// CHECK-NEXT: tpu.store "i64" "smem"[%[[SUM]]], %[[SUM]]
func.func private @kernel0(%a: index, %b: index) {
  %one = arith.constant 1 : index
  scf.for %i = %a to %b step %one {
    %first = arith.addi %a, %b : index
    %second = arith.addi %a, %b : index
    tpu.store "i64" "smem"[%first], %second : index
  }
  return
}

// -----

// Left alone: in the entry function, merging the addresses would keep one in a register across a call.
func.func private @kernel0(index)
func.func @main() {
  %first = tpu.buffer "x"
  kernel.invoke @kernel0(%first)
  %second = tpu.buffer "x"
  kernel.invoke @kernel0(%second)
  return
}
