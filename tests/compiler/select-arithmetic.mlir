// RUN: tpu-opt %s --select-arithmetic --split-input-file --verify-diagnostics | FileCheck %s

// Narrow types compute in 32 bits, and are brought back into range.
// CHECK: tpu.alu "add" "f32"
// CHECK-NEXT: tpu.alu "cvt" "bf16"
// CHECK-COUNT-2: tpu.alu "cvt" "u8"
// CHECK-NEXT: tpu.alu "div" "u32"
// CHECK-NEXT: tpu.alu "cvt" "i8"
func.func @narrow(%x: bf16, %i: i8) -> (bf16, i8) {
  %0 = arith.addf %x, %x : bf16
  %1 = arith.divui %i, %i : i8
  return %0, %1 : bf16, i8
}

// -----

func.func @wide(%x: f32) -> f64 {
  // expected-error @+1 {{unsupported operation 'arith.extf' from 'f32' to 'f64'}}
  %0 = arith.extf %x : f32 to f64
  return %0 : f64
}
