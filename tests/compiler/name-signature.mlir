// RUN: tpu-opt %s --name-signature | FileCheck %s

// CHECK: %arg0: f32 {tpu.name = "x"}, %arg1: f32 {tpu.name = "x_"}
// CHECK-SAME: tpu.donated, tpu.name = "arg2"}) -> (f32 {tpu.name = "out0"})
func.func @main(%x: f32 loc("x"), %y: f32 loc("x"), %z: f32 {jax.buffer_donor = true}) -> f32 {
  return %x : f32
}
