// RUN: tpu-opt %s --extract-gathers | FileCheck %s

// Only the rows are indexed by data, so whole rows are gathered.
// CHECK: %[[OFFSETS:.*]] = linalg.generic {{.*}} ins(%arg1 : tensor<3xindex>) outs(%{{.*}} : tensor<3xi64>)
// CHECK: %[[ROWS:.*]] = kernel.gather %arg0[%[[OFFSETS]]] strides [1] {{.*}} -> tensor<3x8xf32>
// CHECK-NEXT: return %[[ROWS]]
func.func @main(%table: tensor<50x8xf32>, %ids: tensor<3xindex>) -> tensor<3x8xf32> {
  %empty = tensor.empty() : tensor<3x8xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xindex>) outs(%empty : tensor<3x8xf32>) {
  ^bb0(%row: index, %old: f32):
    %column = linalg.index 1 : index
    %value = tensor.extract %table[%row, %column] : tensor<50x8xf32>
    linalg.yield %value : f32
  } -> tensor<3x8xf32>
  return %0 : tensor<3x8xf32>
}
