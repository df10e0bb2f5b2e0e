// RUN: tpu-opt %s --select-arithmetic --split-input-file --verify-diagnostics | FileCheck %s
// RUN: %leaves-alone --select-arithmetic

// Narrow types compute in 32 bits, and are brought back into range.
// CHECK-LABEL: @narrow
// CHECK-NEXT: tpu.alu "add" "f32"
// CHECK-NEXT: tpu.alu "cvt" "bf16"
// CHECK-COUNT-2: tpu.alu "cvt" "u8"
// CHECK-NEXT: tpu.alu "div" "u32"
// CHECK-NEXT: tpu.alu "cvt" "i8"
func.func @narrow(%x: bf16, %i: i8) -> (bf16, i8) {
  %0 = arith.addf %x, %x : bf16
  %1 = arith.divui %i, %i : i8
  return %0, %1 : bf16, i8
}

// The maximum of two narrow values is one of them, so it needs no rounding.
// CHECK-LABEL: @exact
// CHECK-NEXT: tpu.alu "max" "f32"
// CHECK-NEXT: return
func.func @exact(%x: bf16, %y: bf16) -> bf16 {
  %0 = arith.maximumf %x, %y : bf16
  return %0 : bf16
}

// The machine has no "greater", and an unordered comparison negates the opposite ordered one.
// CHECK-LABEL: @comparisons
// CHECK-NEXT: tpu.alu "lt" "f32"{{[^%]*}}%arg1, %arg0
// CHECK-NEXT: %[[ORDERED:.*]] = tpu.alu "lt" "f32"{{[^%]*}}%arg0, %arg1
// CHECK: tpu.alu "xor" "i32"{{[^%]*}}%[[ORDERED]]
func.func @comparisons(%x: f32, %y: f32) -> (i1, i1) {
  %0 = arith.cmpf ogt, %x, %y : f32
  %1 = arith.cmpf uge, %x, %y : f32
  return %0, %1 : i1, i1
}

// A function that the machine lacks is built from those that it has.
// CHECK-LABEL: @composed
// CHECK-NEXT: tpu.alu "log" "f32"
// CHECK-NEXT: arith.constant 0.693147182
// CHECK-NEXT: tpu.alu "div" "f32"
func.func @composed(%x: f32) -> f32 {
  %0 = math.log2 %x : f32
  return %0 : f32
}

// A checked index becomes a check, and the index itself.
// CHECK-LABEL: @checked
// CHECK: tpu.check {{.*}}"no row {}"
// CHECK-NEXT: return %arg0
func.func @checked(%i: index) -> index {
  %0 = kernel.checked %i below 5 "no row {}"
  return %0 : index
}

// -----

func.func @wide(%x: f32) -> f64 {
  // expected-error @+1 {{unsupported operation 'arith.extf' from 'f32' to 'f64'}}
  %0 = arith.extf %x : f32 to f64
  return %0 : f64
}

// -----

func.func @rounding(%x: f32) -> bf16 {
  // expected-error @+1 {{unsupported operation 'arith.truncf' from 'f32' to 'bf16'}}
  %0 = arith.truncf %x toward_zero : f32 to bf16
  return %0 : bf16
}

// -----

// Left alone: emission turns constants into immediates, and branches into jumps.
func.func @choose(%flag: i1, %x: f32) -> f32 {
  %0 = scf.if %flag -> f32 {
    %half = arith.constant 0.5 : f32
    scf.yield %half : f32
  } else {
    scf.yield %x : f32
  }
  return %0 : f32
}
