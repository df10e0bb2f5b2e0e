// RUN: tpu-opt %s --flatten-tuples | FileCheck %s

// CHECK: @main(%arg0: tensor<f32>, %arg1: tensor<i32>) -> (tensor<i32>, tensor<f32>, tensor<i32>)
// CHECK-NEXT: return %arg1, %arg0, %arg1
!pair = tuple<tensor<f32>, tensor<i32>>
func.func @main(%pair: !pair, %token: !stablehlo.token) -> tuple<tensor<i32>, !pair> {
  %0 = stablehlo.get_tuple_element %pair[1] : (!pair) -> tensor<i32>
  %1 = stablehlo.tuple %0, %pair : tuple<tensor<i32>, !pair>
  return %1 : tuple<tensor<i32>, !pair>
}
