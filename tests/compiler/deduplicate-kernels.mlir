// RUN: tpu-opt %s --normalize --choose-blocks --tile --plan-memory --deduplicate-kernels | FileCheck %s

// CHECK-COUNT-2: kernel.func
// CHECK-NOT: kernel.func
// CHECK: kernel.launch @kernel0
// CHECK: kernel.launch @kernel1
// CHECK: kernel.launch @kernel0
!t = tensor<1024xf32>
func.func @main(%x: !t) -> (!t, !t, !t) {
  %0 = math.exp %x : !t
  %1 = math.tanh %0 : !t
  %2 = math.exp %1 : !t
  return %0, %1, %2 : !t, !t, !t
}
