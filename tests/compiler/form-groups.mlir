// RUN: tpu-opt %s --stablehlo-to-linalg --normalize --isolate-contractions --form-groups | FileCheck %s
// RUN: tpu-opt %s --stablehlo-to-linalg --normalize --form-groups=fuse=false | FileCheck %s --check-prefix=APART

// An epilogue joins its product. A second product starts another kernel.
// CHECK: kernel.group = [[FIRST:[0-9]+]] : i64, tpu.matrix
// CHECK: kernel.group = [[FIRST]] :
// CHECK: math.tanh
// CHECK-NOT: kernel.group = [[FIRST]] :
// CHECK: tpu.matrix
// APART-NOT: kernel.group
!t = tensor<512x512xf32>
func.func @main(%x: !t, %w: !t) -> !t {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (!t, !t) -> !t
  %1 = stablehlo.tanh %0 : !t
  %2 = stablehlo.dot_general %1, %w, contracting_dims = [1] x [0] : (!t, !t) -> !t
  return %2 : !t
}
