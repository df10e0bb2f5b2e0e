// RUN: tpu-opt %s --stablehlo-to-linalg --normalize --isolate-contractions --assign-layouts | FileCheck %s

// An NCHW convolution and what follows it run channels-last. A copy turns the result back.
// CHECK: outs(%{{.*}} : tensor<2x1x6x6x256xf32>) attrs = {{ *}}{tpu.matrix}
// CHECK: outs(%{{.*}} : tensor<2x6x6x256xf32>)
// CHECK: math.tanh
// CHECK: %[[RESULT:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<2x256x6x6xf32>)
// CHECK: return %[[RESULT]]
func.func @main(%x: tensor<2x256x8x8xf32>, %w: tensor<256x256x3x3xf32>) -> tensor<2x256x6x6xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<2x256x8x8xf32>, tensor<256x256x3x3xf32>) -> tensor<2x256x6x6xf32>
  %1 = stablehlo.tanh %0 : tensor<2x256x6x6xf32>
  return %1 : tensor<2x256x6x6xf32>
}
