// RUN: tpu-opt %s --outline-control --split-input-file | FileCheck %s
// RUN: %leaves-alone --outline-control

// The state is whether to go on, the counter, and the one tensor that changes. The tensor that
// the loop only passes on is captured instead, and the constants are made again in the body.
// CHECK-LABEL: @main
// CHECK: %[[LOOP:.*]]:3 = kernel.control repeats [@body](%{{.*}}, %{{.*}}, %arg0 :
// CHECK-SAME: captures(%arg1 : tensor<4xf32>)
// CHECK: return %[[LOOP]]#2
// CHECK: func.func private @body(%arg0: tensor<i1> {tpu.donated}, %arg1: tensor<index> {tpu.donated},
// CHECK-SAME: %arg2: tensor<4xf32> {tpu.donated}, %arg3: tensor<4xf32>)
// CHECK: arith.constant 9 : index
// CHECK: arith.mulf %arg2, %arg3
func.func @main(%x: tensor<4xf32>, %w: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %0:2 = scf.for %i = %c0 to %c9 step %c1 iter_args(%y = %x, %same = %w)
      -> (tensor<4xf32>, tensor<4xf32>) {
    %next = arith.mulf %y, %same : tensor<4xf32>
    scf.yield %next, %same : tensor<4xf32>, tensor<4xf32>
  }
  return %0#0 : tensor<4xf32>
}

// -----

// A branch runs the body whose number is its selector, so the `else` side comes first.
// CHECK-LABEL: @main
// CHECK: kernel.control [@[[ELSE:.*]], @[[THEN:.*]]](
// CHECK: func.func private @[[ELSE]](
// CHECK-NEXT: tensor.extract
// CHECK-NEXT: math.tanh %arg2
// CHECK: func.func private @[[THEN]](
// CHECK-NEXT: tensor.extract
// CHECK-NEXT: math.exp %arg2
func.func @main(%flag: i1, %x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = scf.if %flag -> tensor<4xf32> {
    %then = math.exp %x : tensor<4xf32>
    scf.yield %then : tensor<4xf32>
  } else {
    %else = math.tanh %x : tensor<4xf32>
    scf.yield %else : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

// -----

// A while loop tests its condition once before it starts, and then at the end of its body.
// CHECK-LABEL: @main
// CHECK-NEXT: arith.cmpf olt, %arg0, %arg1
// CHECK: kernel.control repeats
// CHECK: func.func private @body
// CHECK: %[[DOUBLED:.*]] = arith.addf
// CHECK-NEXT: arith.cmpf olt, %[[DOUBLED]]
func.func @main(%start: f32, %limit: f32) -> f32 {
  %0 = scf.while (%x = %start) : (f32) -> f32 {
    %go = arith.cmpf olt, %x, %limit : f32
    scf.condition(%go) %x : f32
  } do {
  ^bb0(%x: f32):
    %doubled = arith.addf %x, %x : f32
    scf.yield %doubled : f32
  }
  return %0 : f32
}

// -----

// Left alone: a branch on single elements belongs to the op whose body holds it.
func.func @main(%flags: tensor<4xi1>, %x: f32, %y: f32) -> tensor<4xf32> {
  %0 = tensor.generate {
  ^bb0(%i: index):
    %flag = tensor.extract %flags[%i] : tensor<4xi1>
    %chosen = scf.if %flag -> f32 {
      scf.yield %x : f32
    } else {
      scf.yield %y : f32
    }
    tensor.yield %chosen : f32
  } : tensor<4xf32>
  return %0 : tensor<4xf32>
}
