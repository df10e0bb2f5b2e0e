// RUN: tpu-opt %s --normalize --mark-weight-work | FileCheck %s
// RUN: tpu-opt %s --normalize --mark-weight-work --choose-blocks --tile --plan-memory | FileCheck %s --check-prefix=PLAN

// Widening would make the weight four times larger, so it stays in every run.
// CHECK: tpu.at_load
// CHECK-NEXT: ^bb0
// CHECK-NEXT: math.absi
// CHECK-NOT: tpu.at_load
// PLAN: tpu.declare "constant" "arg0" "i8" [65536] {only_at_load}
// PLAN: tpu.declare "prepared" {{.*}} "i8" [65536]
// PLAN: func.func @main
// PLAN: func.func @load
func.func @main(%w: tensor<65536xi8> {tpu.weight}, %x: tensor<65536xf32>) -> tensor<65536xf32> {
  %0 = math.absi %w : tensor<65536xi8>
  %1 = arith.sitofp %0 : tensor<65536xi8> to tensor<65536xf32>
  %2 = arith.mulf %1, %x : tensor<65536xf32>
  return %2 : tensor<65536xf32>
}
