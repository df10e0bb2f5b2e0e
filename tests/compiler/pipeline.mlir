// RUN: tpu-opt %s --split-input-file --pipeline --canonicalize | FileCheck %s
// RUN: %leaves-alone --pipeline

// The moving input is fetched a step ahead, with padding; the still one only once.
// CHECK: func.func private @copy(%[[X:.*]]: index, %[[STILL:.*]]: index, %[[Y:.*]]: index)
// CHECK: tpu.dma "f32" {{.*}} sem %c1{{(_[0-9]+)?}} pad
// CHECK: tpu.dma "f32" {{.*}} from "hbm"[%[[STILL]]] {{.*}} sem %c2{{(_[0-9]+)?}}
// CHECK: scf.for
// CHECK: scf.if
// CHECK: tpu.dma {{.*}} sem %c1{{(_[0-9]+)?}} pad
// CHECK-NOT: tpu.dma
// CHECK: tpu.wait sem %c1{{(_[0-9]+)?}}
// CHECK: tpu.wait sem %c3{{(_[0-9]+)?}}
// CHECK: linalg.add
// CHECK: tpu.dma {{.*}} to "hbm"{{.*}} sem %c3{{(_[0-9]+)?}}
// CHECK: scf.yield
// CHECK: tpu.wait sem %c3{{(_[0-9]+)?}}
!block = memref<128xf32, strided<[1]>, 1>
kernel.func @copy grid [4] blocks [
    #kernel.block<input, buffers = 2, sizes = [500], strides = [1], padding = 0.0 : f32>,
    #kernel.block<input, buffers = 1, sizes = [128], strides = [1]>,
    #kernel.block<output, buffers = 2, sizes = [500], strides = [1]>]
positions {
^bb0(%i: index):
  %zero = arith.constant 0 : index
  %size = arith.constant 128 : index
  %start = arith.muli %i, %size : index
  kernel.yield %start, %zero, %start
} body {
^bb0(%i: index, %x: !block, %still: !block, %y: !block):
  linalg.add ins(%x, %still : !block, !block) outs(%y : !block)
  kernel.yield
}

// -----

// Left alone: a kernel that is a function already, and the call of it.
func.func private @lowered(%address: index) {
  return
}
func.func @main() {
  %zero = arith.constant 0 : index
  kernel.invoke @lowered(%zero)
  return
}
