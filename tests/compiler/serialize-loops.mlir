// RUN: tpu-opt %s --serialize-loops | FileCheck %s

// CHECK: scf.for %[[I:.*]] = {{.*}} iter_args(%[[SO_FAR:.*]] = %arg1)
// CHECK-NEXT: tensor.insert_slice %arg0 into %[[SO_FAR]][%[[I]], 0]
func.func @main(%row: tensor<3xf32>, %all: tensor<4x3xf32>) -> tensor<4x3xf32> {
  %0 = scf.forall (%i) in (4) shared_outs(%out = %all) -> tensor<4x3xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %row into %out[%i, 0] [1, 3] [1, 1]
          : tensor<3xf32> into tensor<4x3xf32>
    }
  }
  return %0 : tensor<4x3xf32>
}
