// RUN: tpu-opt %s --stablehlo-to-linalg \
// RUN:   --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s
// RUN: %leaves-alone --stablehlo-to-linalg

// Integers lose their sign. The op and the signature keep it.
// CHECK-LABEL: @main(%arg0: tensor<2xi8> {tpu.unsigned}) -> (tensor<2xi8> {tpu.unsigned})
// CHECK: arith.divui
func.func @main(%x: tensor<2xui8>) -> tensor<2xui8> {
  %0 = stablehlo.divide %x, %x : tensor<2xui8>
  return %0 : tensor<2xui8>
}

// -----

// A product's dimension numbers become indexing maps, and its precision a number of MXU passes.
// CHECK-LABEL: @main
// CHECK: (d0, d1, d2) -> (d2, d0)>, affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>
// CHECK-SAME: passes = 6
func.func @main(%a: tensor<3x2xf32>, %b: tensor<4x3xf32>) -> tensor<2x4xf32> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [0] x [1], precision = [HIGHEST, HIGHEST]
      : (tensor<3x2xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// -----

// A dynamic size follows from those of the operands.
// CHECK-LABEL: @main(%arg0: tensor<2xf32>, %arg1: tensor<3xf32>) -> tensor<5xf32>
// CHECK-NOT: ?
// CHECK: return
func.func @main(%x: tensor<2xf32>, %y: tensor<3xf32>) -> tensor<?xf32> {
  %0 = stablehlo.concatenate %x, %y, dim = 0 : (tensor<2xf32>, tensor<3xf32>) -> tensor<?xf32>
  %1 = stablehlo.tanh %0 : tensor<?xf32>
  return %1 : tensor<?xf32>
}

// -----

// A loop becomes one of scf, whose condition is a scalar.
// CHECK-LABEL: @main
// CHECK-NEXT: scf.while (%[[FLAG:.*]] = %arg0)
// CHECK-NEXT: %[[GO:.*]] = tensor.extract %[[FLAG]][]
// CHECK-NEXT: scf.condition(%[[GO]])
func.func @main(%start: tensor<i1>) -> tensor<i1> {
  %0 = stablehlo.while(%flag = %start) : tensor<i1> cond {
    stablehlo.return %flag : tensor<i1>
  } do {
    %next = stablehlo.not %flag : tensor<i1>
    stablehlo.return %next : tensor<i1>
  }
  return %0 : tensor<i1>
}

// -----

// A branch that is known not to run is dropped, whatever it holds.
// CHECK-LABEL: @main
// CHECK-NOT: lapack
// CHECK: return %arg0
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %platform = stablehlo.constant dense<1> : tensor<i32>
  %0 = "stablehlo.case"(%platform) ({
    %other = stablehlo.custom_call @lapack(%x) : (tensor<2xf32>) -> tensor<2xf32>
    stablehlo.return %other : tensor<2xf32>
  }, {
    stablehlo.return %x : tensor<2xf32>
  }) : (tensor<i32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// expected-error @+1 {{--shape}}
func.func @main(%x: tensor<?xf32> {tpu.name = "x"}) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}

// -----

func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  // expected-error @+1 {{has an invalid permutation}}
  %0 = stablehlo.transpose %x, dims = [1, 1] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{unsupported operation 'stablehlo.custom_call @lapack'}}
  %0 = stablehlo.custom_call @lapack(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// Left alone: linalg is lowered already, and `merge-duplicates` still needs the barrier.
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = linalg.exp ins(%x : tensor<2xf32>) outs(%x : tensor<2xf32>) -> tensor<2xf32>
  %1 = stablehlo.optimization_barrier %0 : tensor<2xf32>
  return %1 : tensor<2xf32>
}
