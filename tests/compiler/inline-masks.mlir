// RUN: tpu-opt %s --inline-masks --split-input-file | FileCheck %s
// RUN: %leaves-alone --inline-masks

// The mask is computed in two stages from a vector of positions. It becomes one comparison.
// CHECK-LABEL: @main
// CHECK-NOT: tensor<1024xi32>
// CHECK: %[[MASK:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<1024x1024xi1>)
// CHECK-DAG: linalg.index 0
// CHECK-DAG: linalg.index 1
// CHECK: arith.cmpi sge
// CHECK: linalg.generic {{.*}} ins(%{{.*}}, %[[MASK]],
#same = affine_map<(q, k) -> (q, k)>
#row = affine_map<(q, k) -> (q)>
#product = {indexing_maps = [affine_map<(q, k, d) -> (q, d)>, affine_map<(q, k, d) -> (k, d)>, affine_map<(q, k, d) -> (q, k)>],
            iterator_types = ["parallel", "parallel", "reduction"]}
!scores = tensor<1024x1024xf32>
func.func @main(%q: tensor<1024x8xf32>, %k: tensor<1024x8xf32>, %start: !scores, %peaks: tensor<1024xf32>) -> tensor<1024xf32> {
  %vector = tensor.empty() : tensor<1024xi32>
  %positions = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%vector : tensor<1024xi32>) {
  ^bb0(%old: i32):
    %0 = linalg.index 0 : index
    %1 = arith.index_cast %0 : index to i32
    linalg.yield %1 : i32
  } -> tensor<1024xi32>
  %matrix = tensor.empty() : tensor<1024x1024xi1>
  %mask = linalg.generic {indexing_maps = [#row, affine_map<(q, k) -> (k)>, #same], iterator_types = ["parallel", "parallel"]}
      ins(%positions, %positions : tensor<1024xi32>, tensor<1024xi32>) outs(%matrix : tensor<1024x1024xi1>) {
  ^bb0(%a: i32, %b: i32, %old: i1):
    %0 = arith.cmpi sle, %b, %a : i32
    linalg.yield %0 : i1
  } -> tensor<1024x1024xi1>
  %products = linalg.generic #product ins(%q, %k : tensor<1024x8xf32>, tensor<1024x8xf32>) outs(%start : !scores) attrs = {kernel.matrix} {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = arith.addf %sum, %0 : f32
    linalg.yield %1 : f32
  } -> !scores
  %empty = tensor.empty() : !scores
  %weights = linalg.generic {indexing_maps = [#same, #same, #row, #same], iterator_types = ["parallel", "parallel"]}
      ins(%products, %mask, %peaks : !scores, tensor<1024x1024xi1>, tensor<1024xf32>) outs(%empty : !scores) {
  ^bb0(%score: f32, %live: i1, %peak: f32, %old: f32):
    %hidden = arith.constant 0xFF800000 : f32
    %0 = arith.select %live, %score, %hidden : f32
    %1 = arith.subf %0, %peak : f32
    %2 = math.exp %1 : f32
    linalg.yield %2 : f32
  } -> !scores
  %sums = linalg.generic {indexing_maps = [#same, #row], iterator_types = ["parallel", "reduction"]}
      ins(%weights : !scores) outs(%peaks : tensor<1024xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %0 = arith.addf %sum, %a : f32
    linalg.yield %0 : f32
  } -> tensor<1024xf32>
  return %sums : tensor<1024xf32>
}

// -----

// Left alone: the positions are data.
#same = affine_map<(q, k) -> (q, k)>
#row = affine_map<(q, k) -> (q)>
#product = {indexing_maps = [affine_map<(q, k, d) -> (q, d)>, affine_map<(q, k, d) -> (k, d)>, affine_map<(q, k, d) -> (q, k)>],
            iterator_types = ["parallel", "parallel", "reduction"]}
!scores = tensor<1024x1024xf32>
func.func @main(%q: tensor<1024x8xf32>, %k: tensor<1024x8xf32>, %start: !scores, %peaks: tensor<1024xf32>,
                %positions: tensor<1024xi32>) -> tensor<1024xf32> {
  %matrix = tensor.empty() : tensor<1024x1024xi1>
  %mask = linalg.generic {indexing_maps = [#row, affine_map<(q, k) -> (k)>, #same], iterator_types = ["parallel", "parallel"]}
      ins(%positions, %positions : tensor<1024xi32>, tensor<1024xi32>) outs(%matrix : tensor<1024x1024xi1>) {
  ^bb0(%a: i32, %b: i32, %old: i1):
    %0 = arith.cmpi sle, %b, %a : i32
    linalg.yield %0 : i1
  } -> tensor<1024x1024xi1>
  %products = linalg.generic #product ins(%q, %k : tensor<1024x8xf32>, tensor<1024x8xf32>) outs(%start : !scores) attrs = {kernel.matrix} {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = arith.addf %sum, %0 : f32
    linalg.yield %1 : f32
  } -> !scores
  %empty = tensor.empty() : !scores
  %weights = linalg.generic {indexing_maps = [#same, #same, #row, #same], iterator_types = ["parallel", "parallel"]}
      ins(%products, %mask, %peaks : !scores, tensor<1024x1024xi1>, tensor<1024xf32>) outs(%empty : !scores) {
  ^bb0(%score: f32, %live: i1, %peak: f32, %old: f32):
    %hidden = arith.constant 0xFF800000 : f32
    %0 = arith.select %live, %score, %hidden : f32
    %1 = arith.subf %0, %peak : f32
    %2 = math.exp %1 : f32
    linalg.yield %2 : f32
  } -> !scores
  %sums = linalg.generic {indexing_maps = [#same, #row], iterator_types = ["parallel", "reduction"]}
      ins(%weights : !scores) outs(%peaks : tensor<1024xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %0 = arith.addf %sum, %a : f32
    linalg.yield %0 : f32
  } -> tensor<1024xf32>
  return %sums : tensor<1024xf32>
}
