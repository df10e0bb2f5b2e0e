// RUN: tpu-opt %s --partition --split-input-file --verify-diagnostics | FileCheck %s
// RUN: %leaves-alone --partition

// The sum is split, and its parts land where the result wants them. 10 does not
// divide by 4, so what lies beyond it is masked.
// CHECK: module attributes {{.*}}2x2
// CHECK-LABEL: @main(%arg0: tensor<8x3xf32>
// CHECK-SAME: 8, 10
// CHECK-SAME: %arg1: tensor<3x6xf32>
// CHECK-COUNT-2: stablehlo.select
// CHECK: %[[PART:.*]] = stablehlo.dot_general {{.*}} -> tensor<8x6xf32>
// CHECK: "stablehlo.reduce_scatter"(%[[PART]])
// CHECK: stablehlo.tanh {{.*}} : tensor<2x6xf32>
sdy.mesh @mesh = <["a"=4]>
func.func @main(%x: tensor<8x10xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"a"}]>},
                %w: tensor<10x6xf32>)
    -> (tensor<8x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"a"}, {}]>}) {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<8x10xf32>, tensor<10x6xf32>) -> tensor<8x6xf32>
  %1 = stablehlo.tanh %0 : tensor<8x6xf32>
  return %1 : tensor<8x6xf32>
}

// -----

// A sharding spreads to the other operand and to the result, so no collective is needed.
// CHECK-NOT: sdy.mesh
// CHECK-LABEL: @main(%arg0: tensor<2x6xf32>
// CHECK-NEXT: %[[SUM:.*]] = stablehlo.add %arg0, %arg1 : tensor<2x6xf32>
// CHECK-NEXT: return %[[SUM]]
sdy.mesh @mesh = <["a"=4]>
func.func @main(%x: tensor<8x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"a"}, {}]>},
                %y: tensor<8x6xf32>) -> tensor<8x6xf32> {
  %0 = stablehlo.add %x, %y : tensor<8x6xf32>
  return %0 : tensor<8x6xf32>
}

// -----

// A constraint that asks for the whole tensor on each chip becomes an all-gather.
// CHECK-LABEL: @main(%arg0: tensor<2xf32>
// CHECK-NEXT: %[[WHOLE:.*]] = "stablehlo.all_gather"(%arg0) {{.*}} -> tensor<8xf32>
// CHECK-NEXT: stablehlo.tanh %[[WHOLE]] : tensor<8xf32>
sdy.mesh @mesh = <["a"=4]>
func.func @main(%x: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"a"}]>}) -> tensor<8xf32> {
  %0 = sdy.sharding_constraint %x <@mesh, [{}]> : tensor<8xf32>
  %1 = stablehlo.tanh %0 : tensor<8xf32>
  return %1 : tensor<8xf32>
}

// -----

sdy.mesh @mesh = <["a"=4]>
// expected-error @+1 {{the mesh has no axis 'b'}}
func.func @main(%x: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"b"}]>}) -> tensor<8xf32> {
  return %x : tensor<8xf32>
}

// -----

// Left alone: a program without shardings runs whole on one chip.
func.func @main(%x: tensor<8xf32>) -> (tensor<8x2xf32>, tensor<8x2xf32>) {
  %0 = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<8xf32>) -> tensor<8x2xf32>
  %1 = stablehlo.tanh %0 : tensor<8x2xf32>
  return %0, %1 : tensor<8x2xf32>, tensor<8x2xf32>
}
