// RUN: tpu-opt %s --split-input-file --lower-bodies | tpu-opt --split-input-file | FileCheck %s
// RUN: tpu-opt %s --split-input-file --lower-bodies=force-scalar | FileCheck %s --check-prefix=SCALAR
// RUN: %leaves-alone --lower-bodies

!block = memref<8x128xf32, strided<[128, 1]>, 1>
!weights = memref<128x128xf32, strided<[128, 1]>, 1>

// The fill is absorbed, and three passes share two loads after the first.
// CHECK-LABEL: @product
// CHECK-SAME: #kernel.tier<unit = "matrix">
// CHECK-NOT: tpu.vloop
// CHECK: tpu.load_weights "f32" "rounded"
// CHECK-NEXT: tpu.matmul "f32" "rounded"
// CHECK: tpu.load_weights "f32" "high"
// CHECK-NEXT: tpu.matmul "f32" "middle"
// CHECK: tpu.load_weights "f32" "middle"
// CHECK-NEXT: tpu.matmul "f32" "high"
// SCALAR: #kernel.tier<unit = "scalar", reason = "the scalar tier was asked for">
// SCALAR-COUNT-3: tpu.load "f32" "vmem"
func.func @product(%a: index, %b: index, %c: index) {
  %x = tpu.block "vmem"[%a] : !block
  %w = tpu.block "vmem"[%b] : !weights
  %y = tpu.block "vmem"[%c] : !block
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%y : !block)
  linalg.matmul {kernel.matrix, tpu.passes = 3} ins(%x, %w : !block, !weights) outs(%y : !block)
  return
}

// CHECK-LABEL: @row_maximum
// CHECK-SAME: #kernel.tier<unit = "vector">
// CHECK: tpu.vloop
// CHECK-NEXT: tpu.vload "f32" %arg0 [512, 4]
// CHECK-NEXT: tpu.vstore "f32" %arg1 [4, 0], %{{.*}} by "max"
func.func @row_maximum(%a: index, %b: index) {
  %x = tpu.block "vmem"[%a] : !block
  %y = tpu.block "vmem"[%b] : memref<8xf32, 1>
  linalg.reduce { arith.maximumf } ins(%x : !block) outs(%y : memref<8xf32, 1>) dimensions = [1]
  return
}

// -----

// Left alone: a collective's function has its tier, and the entry function has none.
func.func private @collective(%a: index) attributes {kernel.tier = #kernel.tier<unit = "collective">} {
  return
}
func.func @main() {
  return
}
