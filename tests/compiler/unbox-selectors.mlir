// RUN: tpu-opt %s --unbox-selectors --split-input-file | FileCheck %s
// RUN: %leaves-alone --unbox-selectors

// The selector and the counter that it follows from become scalars, in the caller and in the
// body. The other tensor of one element decides nothing, so it stays a tensor.
// CHECK-LABEL: @main
// CHECK-DAG: %[[GO:.*]] = tensor.extract %arg0[]
// CHECK-DAG: %[[COUNT:.*]] = tensor.extract %arg1[]
// CHECK: %[[LOOP:.*]]:3 = kernel.control repeats [@body](%[[GO]], %[[COUNT]], %arg2 : i1, i32, tensor<f32>)
// CHECK-NEXT: %[[BOXED:.*]] = kernel.box %[[LOOP]]#1 : i32 to tensor<i32>
// CHECK-NEXT: return %[[BOXED]], %[[LOOP]]#2
// CHECK: @body(%arg0: i1, %arg1: i32, %arg2: tensor<f32>) -> (i1, i32, tensor<f32>)
// CHECK-NEXT: %[[NEXT:.*]] = arith.addi %arg1, %arg1
// CHECK-NEXT: %[[AGAIN:.*]] = arith.trunci %[[NEXT]]
// CHECK-NEXT: return %[[AGAIN]], %[[NEXT]], %arg2
#one = {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []}
func.func @main(%go: tensor<i1>, %count: tensor<i32>, %x: tensor<f32>) -> (tensor<i32>, tensor<f32>) {
  %0:3 = kernel.control repeats [@body](%go, %count, %x : tensor<i1>, tensor<i32>, tensor<f32>)
  return %0#1, %0#2 : tensor<i32>, tensor<f32>
}
func.func private @body(%go: tensor<i1>, %count: tensor<i32>, %x: tensor<f32>)
    -> (tensor<i1>, tensor<i32>, tensor<f32>) {
  %next = linalg.generic #one ins(%count : tensor<i32>) outs(%count : tensor<i32>) {
  ^bb0(%a: i32, %old: i32):
    %b = arith.addi %a, %a : i32
    linalg.yield %b : i32
  } -> tensor<i32>
  %again = linalg.generic #one ins(%next : tensor<i32>) outs(%go : tensor<i1>) {
  ^bb0(%a: i32, %old: i1):
    %b = arith.trunci %a : i32 to i1
    linalg.yield %b : i1
  } -> tensor<i1>
  return %again, %next, %x : tensor<i1>, tensor<i32>, tensor<f32>
}

// -----

// A selector that is reduced from a whole tensor is computed by a kernel, and read from memory.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[ANY:.*]] = linalg.generic
// CHECK: %[[GO:.*]] = tensor.extract %[[ANY]][]
// CHECK-NEXT: kernel.control [@body](%[[GO]], %arg0 : i1, tensor<8xi1>)
#any = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
        iterator_types = ["reduction"]}
func.func @main(%flags: tensor<8xi1>, %start: tensor<i1>) -> tensor<8xi1> {
  %go = linalg.generic #any ins(%flags : tensor<8xi1>) outs(%start : tensor<i1>) {
  ^bb0(%flag: i1, %so_far: i1):
    %next = arith.ori %so_far, %flag : i1
    linalg.yield %next : i1
  } -> tensor<i1>
  %0:2 = kernel.control [@body](%go, %flags : tensor<i1>, tensor<8xi1>)
  return %0#1 : tensor<8xi1>
}
func.func private @body(%go: tensor<i1>, %flags: tensor<8xi1>) -> (tensor<i1>, tensor<8xi1>) {
  return %go, %flags : tensor<i1>, tensor<8xi1>
}

// -----

// Left alone: this single element decides no loop and no branch.
#one = {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []}
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %empty = tensor.empty() : tensor<f32>
  %0 = linalg.generic #one ins(%x : tensor<f32>) outs(%empty : tensor<f32>) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> tensor<f32>
  return %0 : tensor<f32>
}
