// RUN: tpu-opt %s --flatten-tuples --split-input-file --verify-diagnostics | FileCheck %s
// RUN: %leaves-alone --flatten-tuples

// Nested tuples become their tensors in order, and the token goes. A plain tensor keeps its name.
// CHECK-LABEL: @main(%arg0: tensor<f32>, %arg1: tensor<i32>, %arg2: tensor<i1> {tpu.name = "flag"})
// CHECK-SAME: -> (tensor<i32>, tensor<f32>, tensor<i32>)
// CHECK-NEXT: return %arg1, %arg0, %arg1
!pair = tuple<tensor<f32>, tensor<i32>>
func.func @main(%pair: !pair, %token: !stablehlo.token, %flag: tensor<i1> {tpu.name = "flag"})
    -> tuple<tensor<i32>, !pair> {
  %0 = stablehlo.get_tuple_element %pair[1] : (!pair) -> tensor<i32>
  %1 = stablehlo.tuple %0, %pair : tuple<tensor<i32>, !pair>
  return %1 : tuple<tensor<i32>, !pair>
}

// -----

// A loop carries the tensors of its tuple.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[LOOP:.*]]:2 = stablehlo.while
// CHECK-NOT: tuple
// CHECK: return %[[LOOP]]#0, %[[LOOP]]#1
!state = tuple<tensor<i1>, tensor<f32>>
func.func @main(%start: !state) -> !state {
  %0 = stablehlo.while(%state = %start) : !state cond {
    %go = stablehlo.get_tuple_element %state[0] : (!state) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    stablehlo.return %state : !state
  }
  return %0 : !state
}

// -----

func.func @main(%one: tuple<tensor<f32>>) -> tensor<f32> {
  // expected-error @+1 {{has an invalid index or type}}
  %0 = stablehlo.get_tuple_element %one[1] : (tuple<tensor<f32>>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

!one = tuple<tensor<f32>>
func.func @main(%flag: i1, %a: !one, %b: !one) -> !one {
  // expected-error @+1 {{unsupported operation 'arith.select' on a tuple or a token}}
  %0 = arith.select %flag, %a, %b : !one
  return %0 : !one
}

// -----

// Left alone: several results are no tuple, and their attributes stay.
func.func @main(%x: tensor<f32> {tpu.name = "x"}) -> (tensor<f32>, tensor<f32> {tpu.name = "y"}) {
  %0:2 = stablehlo.optimization_barrier %x, %x : tensor<f32>, tensor<f32>
  return %0#0, %0#1 : tensor<f32>, tensor<f32>
}
