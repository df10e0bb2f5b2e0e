// RUN: tpu-opt %s --inline-calls --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: func.func @main(%arg0: f32, %arg1: f32) -> f32
// CHECK-NEXT: arith.negf %arg0
// CHECK-NOT: func.func
func.func @only_public(%x: f32, %y: f32) -> f32 {
  %0 = call @helper(%x) : (f32) -> f32
  return %0 : f32
}
func.func private @helper(%x: f32) -> f32 {
  %0 = arith.negf %x : f32
  return %0 : f32
}

// -----

// expected-error @+1 {{unsupported recursion}}
func.func @main() {
  call @main() : () -> ()
  return
}
