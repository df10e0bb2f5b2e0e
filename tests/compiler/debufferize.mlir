// RUN: tpu-opt %s --debufferize --split-input-file --verify-diagnostics | FileCheck %s
// RUN: %leaves-alone --debufferize

// A written argument is donated and becomes a result. One that is only read does neither.
// CHECK-LABEL: @main(%arg0: tensor<2xf32>, %arg1: tensor<4xf32> {tpu.donated}) -> tensor<4xf32>
// CHECK-NEXT: %[[NEW:.*]] = tensor.insert_slice %arg0 into %arg1[1] [2] [1]
// CHECK-NEXT: return %[[NEW]]
func.func @main(%part: memref<2xf32>, %all: memref<4xf32>) {
  %view = memref.subview %all[1] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1], offset: 1>>
  memref.copy %part, %view : memref<2xf32> to memref<2xf32, strided<[1], offset: 1>>
  return
}

// -----

// Each read sees the last write before it.
// CHECK-LABEL: @main(%arg0: tensor<4xf32>, %arg1: index) -> (f32, f32)
// CHECK-NEXT: %[[EMPTY:.*]] = tensor.empty() : tensor<4xf32>
// CHECK-NEXT: %[[EXP:.*]] = linalg.exp ins(%arg0 : tensor<4xf32>) outs(%[[EMPTY]] :
// CHECK-NEXT: %[[FIRST:.*]] = tensor.extract %[[EXP]][%arg1]
// CHECK-NEXT: %[[ABS:.*]] = linalg.abs ins(%arg0 : tensor<4xf32>) outs(%[[EXP]] :
// CHECK-NEXT: %[[SECOND:.*]] = tensor.extract %[[ABS]][%arg1]
// CHECK-NEXT: return %[[FIRST]], %[[SECOND]]
func.func @main(%x: memref<4xf32>, %i: index) -> (f32, f32) {
  %buffer = memref.alloc() : memref<4xf32>
  linalg.exp ins(%x : memref<4xf32>) outs(%buffer : memref<4xf32>)
  %first = memref.load %buffer[%i] : memref<4xf32>
  linalg.abs ins(%x : memref<4xf32>) outs(%buffer : memref<4xf32>)
  %second = memref.load %buffer[%i] : memref<4xf32>
  memref.dealloc %buffer : memref<4xf32>
  return %first, %second : f32, f32
}

// -----

// A branch yields what it writes, and its missing side yields the old contents.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[AFTER:.*]] = scf.if %arg2 -> (tensor<f32>)
// CHECK-NEXT: %[[NEW:.*]] = tensor.insert %arg1 into %arg0[]
// CHECK-NEXT: scf.yield %[[NEW]]
// CHECK-NEXT: else
// CHECK-NEXT: scf.yield %arg0
// CHECK: return %[[AFTER]]
func.func @main(%out: memref<f32>, %x: f32, %flag: i1) {
  scf.if %flag {
    memref.store %x, %out[] : memref<f32>
  }
  return
}

// -----

// A loop carries what it writes.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[AFTER:.*]] = scf.for %[[I:.*]] = {{.*}} iter_args(%[[SO_FAR:.*]] = %arg0)
// CHECK-NEXT: %[[NEW:.*]] = tensor.insert %arg1 into %[[SO_FAR]][%[[I]]]
// CHECK-NEXT: scf.yield %[[NEW]]
// CHECK: return %[[AFTER]]
func.func @main(%out: memref<4xf32>, %x: f32, %start: index, %end: index, %step: index) {
  scf.for %i = %start to %end step %step {
    memref.store %x, %out[%i] : memref<4xf32>
  }
  return
}

// -----

func.func @main(%flag: i1, %a: memref<f32>, %b: memref<f32>) {
  // expected-error @+1 {{unsupported operation 'arith.select' on a memref}}
  %0 = arith.select %flag, %a, %b : memref<f32>
  return
}

// -----

func.func @main(%x: memref<4xf32>) {
  // expected-error @+1 {{on a memref of unknown rank}}
  %0 = memref.cast %x : memref<4xf32> to memref<*xf32>
  return
}

// -----

func.func @main(%out: memref<f32>, %x: f32) -> tensor<4xf32> {
  // expected-error @+1 {{unsupported operation 'tensor.generate' whose body writes a memref}}
  %0 = tensor.generate {
  ^bb0(%i: index):
    memref.store %x, %out[] : memref<f32>
    tensor.yield %x : f32
  } : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// Left alone: a tensor that serves as a destination is not written, so it is not donated.
func.func @main(%x: tensor<4xf32>, %dest: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.exp ins(%x : tensor<4xf32>) outs(%dest : tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
