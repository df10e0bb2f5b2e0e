// RUN: tpu-opt %s --extract-gathers --split-input-file | FileCheck %s
// RUN: %leaves-alone --extract-gathers

// Only the rows are indexed by data, so whole rows are gathered.
// CHECK-LABEL: @main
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

// -----

// A position that is linear in the iteration dimensions needs only a view.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[DIAGONAL:.*]] = kernel.view %arg0 offset 0 strides [5]
// CHECK-NEXT: return %[[DIAGONAL]]
func.func @main(%x: tensor<4x4xf32>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<4xf32>) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %value = tensor.extract %x[%i, %i] : tensor<4x4xf32>
    linalg.yield %value : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// A map that is not linear has its offsets computed.
// CHECK-LABEL: @main
// CHECK: %[[OFFSETS:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<8xi64>)
// CHECK: arith.remsi
// CHECK: %[[GATHERED:.*]] = kernel.gather %arg0[%[[OFFSETS]]] strides []
// CHECK-NEXT: return %[[GATHERED]]
#wrapping = {indexing_maps = [affine_map<(i) -> (i mod 3)>, affine_map<(i) -> (i)>],
             iterator_types = ["parallel"]}
func.func @main(%x: tensor<3xf32>) -> tensor<8xf32> {
  %empty = tensor.empty() : tensor<8xf32>
  %0 = linalg.generic #wrapping ins(%x : tensor<3xf32>) outs(%empty : tensor<8xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// Left alone: each position depends on the result so far, so none is known in advance.
func.func @main(%links: tensor<8xindex>, %start: tensor<index>) -> tensor<index> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
                       iterator_types = ["reduction"]}
      ins(%links : tensor<8xindex>) outs(%start : tensor<index>) {
  ^bb0(%unused: index, %at: index):
    %next = tensor.extract %links[%at] : tensor<8xindex>
    linalg.yield %next : index
  } -> tensor<index>
  return %0 : tensor<index>
}

// -----

// Left alone: strides express this linear map.
#strided = {indexing_maps = [affine_map<(i) -> (2 * i + 1)>, affine_map<(i) -> (i)>],
            iterator_types = ["parallel"]}
func.func @main(%x: tensor<8xf32>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %0 = linalg.generic #strided ins(%x : tensor<8xf32>) outs(%empty : tensor<4xf32>) {
  ^bb0(%a: f32, %old: f32):
    %c = math.exp %a : f32
    linalg.yield %c : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
