// RUN: tpu-opt %s --serialize-loops --split-input-file | FileCheck %s
// RUN: %leaves-alone --serialize-loops

// The slices that a forall inserts in parallel are inserted one after another.
// CHECK-LABEL: @main
// CHECK: scf.for %[[I:.*]] = {{.*}} iter_args(%[[SO_FAR:.*]] = %arg1)
// CHECK-NEXT: %[[NEXT:.*]] = tensor.insert_slice %arg0 into %[[SO_FAR]][%[[I]], 0]
// CHECK-NEXT: scf.yield %[[NEXT]]
func.func @main(%row: tensor<3xf32>, %all: tensor<4x3xf32>) -> tensor<4x3xf32> {
  %0 = scf.forall (%i) in (4) shared_outs(%out = %all) -> tensor<4x3xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %row into %out[%i, 0] [1, 3] [1, 1]
          : tensor<3xf32> into tensor<4x3xf32>
    }
  }
  return %0 : tensor<4x3xf32>
}

// -----

// A parallel loop becomes a nest that carries its reduction.
// CHECK-LABEL: @main
// CHECK: scf.for %[[I:.*]] = {{.*}} iter_args(%[[OUTER:.*]] = %arg1)
// CHECK-NEXT: scf.for %[[J:.*]] = {{.*}} iter_args(%[[TOTAL:.*]] = %[[OUTER]])
// CHECK-NEXT: %[[TERM:.*]] = tensor.extract %arg0[%[[I]], %[[J]]]
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[TOTAL]], %[[TERM]]
// CHECK-NEXT: scf.yield %[[SUM]]
func.func @main(%x: tensor<4x4xf32>, %start: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %0 = scf.parallel (%i, %j) = (%c0, %c0) to (%c4, %c4) step (%c1, %c1) init (%start) -> f32 {
    %term = tensor.extract %x[%i, %j] : tensor<4x4xf32>
    scf.reduce(%term : f32) {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      scf.reduce.return %sum : f32
    }
  }
  return %0 : f32
}

// -----

// Affine ops become scf and memref, and a region that only groups ops is inlined.
// CHECK-LABEL: @main
// CHECK: scf.for %[[I:.*]] = %c0 to %c4
// CHECK-NEXT: %[[NEGATED:.*]] = arith.negf %arg1
// CHECK-NEXT: memref.store %[[NEGATED]], %arg0[%[[I]]]
func.func @main(%out: memref<4xf32>, %x: f32) {
  affine.for %i = 0 to 4 {
    %0 = scf.execute_region -> f32 {
      %negated = arith.negf %x : f32
      scf.yield %negated : f32
    }
    affine.store %0, %out[%i] : memref<4xf32>
  }
  return
}

// -----

// Left alone: the loop is serial already, and a linalg op is no loop.
func.func @main(%x: tensor<4xf32>, %start: index, %end: index, %step: index) -> tensor<4xf32> {
  %0 = scf.for %i = %start to %end step %step iter_args(%y = %x) -> tensor<4xf32> {
    %next = linalg.exp ins(%y : tensor<4xf32>) outs(%y : tensor<4xf32>) -> tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}
