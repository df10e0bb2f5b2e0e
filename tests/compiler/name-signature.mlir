// RUN: tpu-opt %s --name-signature --split-input-file | FileCheck %s
// RUN: %leaves-alone --name-signature

// A name comes from the attribute, or else from the location, or else from the position.
// CHECK-LABEL: @main
// CHECK-SAME: %arg0: f32 {tpu.name = "given"}, %arg1: f32 {tpu.name = "x"},
// CHECK-SAME: %arg2: f32 {tpu.name = "arg2"}) -> (f32 {tpu.name = "out0"})
func.func @main(%a: f32 {tpu.name = "given"} loc("ignored"), %b: f32 loc("x"), %c: f32) -> f32 {
  return %a : f32
}

// -----

// All names differ, and the results choose first.
// CHECK-LABEL: @main
// CHECK-SAME: {tpu.name = "x"}, %arg1: f32 {tpu.name = "x_"}, %arg2: f32 {tpu.name = "out0_"})
// CHECK-SAME: -> (f32 {tpu.name = "out0"})
func.func @main(%a: f32 loc("x"), %b: f32 loc("x"), %c: f32 loc("out0")) -> f32 {
  return %a : f32
}

// -----

// JAX has two spellings for a donation.
// CHECK-LABEL: @main
// CHECK-SAME: %arg0: f32 {jax.buffer_donor = true, tpu.donated, tpu.name = "arg0"}
// CHECK-SAME: %arg1: f32 {tf.aliasing_output = 0 : i32, tpu.donated, tpu.name = "arg1"}
func.func @main(%a: f32 {jax.buffer_donor = true}, %b: f32 {tf.aliasing_output = 0 : i32}) -> f32 {
  return %a : f32
}

// -----

// Left alone: everything has a name of its own, and the argument declines to be donated.
func.func @main(%x: f32 {jax.buffer_donor = false, tpu.name = "x"}) -> (f32 {tpu.name = "y"}) {
  return %x : f32
}
