// RUN: tpu-opt %s --inline-calls --split-input-file --verify-diagnostics | FileCheck %s
// RUN: %leaves-alone --inline-calls

// The only public function becomes @main, and calls are inlined however deep they are.
// CHECK-LABEL: func.func @main(%arg0: f32, %arg1: f32) -> f32
// CHECK-NEXT: %[[NEGATED:.*]] = arith.negf %arg1
// CHECK-NEXT: return %[[NEGATED]]
// CHECK-NOT: func.func
func.func @only_public(%x: f32, %y: f32) -> f32 {
  %0 = call @outer(%y) : (f32) -> f32
  return %0 : f32
}
func.func private @outer(%x: f32) -> f32 {
  %0 = call @inner(%x) : (f32) -> f32
  return %0 : f32
}
func.func private @inner(%x: f32) -> f32 {
  %0 = arith.negf %x : f32
  return %0 : f32
}

// -----

// A composite that wraps a ragged dot becomes that op again.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: "chlo.ragged_dot"(%arg0, %arg1, %arg2)
// CHECK-SAME: lhs_ragged_dimensions = [0], {{.*}}rhs_contracting_dimensions = [1], rhs_group_dimensions = [0]
// CHECK-NOT: func.func
func.func @main(%x: tensor<2x2xf32>, %w: tensor<3x2x2xf32>, %sizes: tensor<3xi32>) -> tensor<2x2xf32> {
  %0 = stablehlo.composite "chlo.ragged_dot" %x, %w, %sizes {decomposition = @dense,
      composite_attributes = {ragged_dot_dimension_numbers = [
        dense<> : tensor<0xi64>, dense<> : tensor<0xi64>, dense<1> : tensor<1xi64>,
        dense<1> : tensor<1xi64>, dense<0> : tensor<1xi64>, dense<0> : tensor<1xi64>]}}
      : (tensor<2x2xf32>, tensor<3x2x2xf32>, tensor<3xi32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}
func.func private @dense(%x: tensor<2x2xf32>, %w: tensor<3x2x2xf32>, %sizes: tensor<3xi32>) -> tensor<2x2xf32> {
  return %x : tensor<2x2xf32>
}

// -----

// Any other composite is replaced by its decomposition.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: %[[SUM:.*]] = stablehlo.add %arg0, %arg0
// CHECK-NEXT: return %[[SUM]]
// CHECK-NOT: func.func
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.composite "my.double" %x {decomposition = @double}
      : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func private @double(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.add %x, %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// A constant global is replaced by its values.
// CHECK-NOT: memref.global
// CHECK-LABEL: func.func @main
// CHECK-NEXT: %[[VALUES:.*]] = arith.constant dense<[3, 5]>
// CHECK-NEXT: %[[BUFFER:.*]] = bufferization.to_buffer %[[VALUES]]
// CHECK-NEXT: bufferization.to_tensor %[[BUFFER]]
memref.global "private" constant @table : memref<2xi32> = dense<[3, 5]>
func.func @main() -> tensor<2xi32> {
  %0 = memref.get_global @table : memref<2xi32>
  %1 = bufferization.to_tensor %0 : memref<2xi32> to tensor<2xi32>
  return %1 : tensor<2xi32>
}

// -----

memref.global "private" @counter : memref<i32> = dense<0>
func.func @main() -> memref<i32> {
  // expected-error @+1 {{unsupported global @counter, which is not a constant with values}}
  %0 = memref.get_global @counter : memref<i32>
  return %0 : memref<i32>
}

// -----

// expected-error @+1 {{unsupported recursion}}
func.func @main() {
  call @main() : () -> ()
  return
}

// -----

func.func private @external()
func.func @main() {
  // expected-error @+1 {{unsupported call of @external}}
  call @external() : () -> ()
  return
}

// -----

// expected-error @+1 {{expected @main or exactly one public function, but there are 2}}
module {
  func.func @first() { return }
  func.func @second() { return }
}

// -----

// Left alone: `partition` needs the mesh, and the unused argument is part of the signature.
sdy.mesh @mesh = <["a"=4]>
func.func @main(%x: tensor<4xf32>, %unused: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.negate %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}
