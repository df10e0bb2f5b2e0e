// RUN: tpu-opt %s --normalize --choose-blocks --tile --plan-memory=residency=false | FileCheck %s
// RUN: tpu-opt %s --normalize --choose-blocks --tile --plan-memory | FileCheck %s --check-prefix=RESIDENT

// RESIDENT: @kernel1 {{.*}} homes [1, 1]
// RESIDENT-NOT: "scratch"

// Three temporaries of 4 KiB need room for two.
// CHECK: tpu.declare "constant" "w" "f32" [1024]
// CHECK: tpu.declare "output" "out0" "f32" [1024]
// CHECK: tpu.declare "scratch" "scratch" "u8" [8192]
// CHECK: func.func @main() {
// CHECK-COUNT-4: kernel.launch
!t = tensor<1024xf32>
func.func @main(%w: !t {tpu.name = "w", tpu.weight}) -> !t {
  %0 = math.exp %w : !t
  %1 = math.exp %0 : !t
  %2 = math.exp %1 : !t
  %3 = math.exp %2 : !t
  return %3 : !t
}
