// RUN: tpu-opt %s --partition | FileCheck %s

// The sum is split, and its parts land where the result wants them. 10 does not
// divide by 4, so what lies beyond it is masked.
// CHECK: tpu.topology = "2x2:mesh"
// CHECK: @main(%{{.*}}: tensor<8x3xf32> {{.*}}tpu.splits = array<i64: 1, 1, 4>, tpu.whole_shape = array<i64: 8, 10>
// CHECK-SAME: tensor<3x6xf32>
// CHECK-COUNT-2: stablehlo.select
// CHECK: %[[PART:.*]] = stablehlo.dot_general {{.*}} -> tensor<8x6xf32>
// CHECK: "stablehlo.reduce_scatter"(%[[PART]])
// CHECK: stablehlo.tanh {{.*}} : tensor<2x6xf32>
sdy.mesh @mesh = <["a"=4]>
func.func @main(%x: tensor<8x10xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"a"}]>}, %w: tensor<10x6xf32>)
    -> (tensor<8x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"a"}, {}]>}) {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<8x10xf32>, tensor<10x6xf32>) -> tensor<8x6xf32>
  %1 = stablehlo.tanh %0 : tensor<8x6xf32>
  return %1 : tensor<8x6xf32>
}
