// RUN: tpu-opt %s --recompute-scores --split-input-file | FileCheck %s
// RUN: %leaves-alone --recompute-scores

// No kernel can sum both along the rows and along the columns, so each sum gets weights of its own.
// CHECK-LABEL: @main
// CHECK: kernel.matrix
// CHECK: math.exp
// CHECK: %[[ROWS:.*]] = linalg.generic {{.*}}["parallel", "reduction"]
// CHECK: kernel.matrix
// CHECK: math.exp
// CHECK: %[[COLUMNS:.*]] = linalg.generic {{.*}}["reduction", "parallel"]
// CHECK: return %[[ROWS]], %[[COLUMNS]]
#same = affine_map<(q, k) -> (q, k)>
#row = affine_map<(q, k) -> (q)>
#product = {indexing_maps = [affine_map<(q, k, d) -> (q, d)>, affine_map<(q, k, d) -> (k, d)>, affine_map<(q, k, d) -> (q, k)>],
            iterator_types = ["parallel", "parallel", "reduction"]}
!scores = tensor<8192x8192xf32>
func.func @main(%q: tensor<8192x8xf32>, %k: tensor<8192x8xf32>, %start: !scores, %peaks: tensor<8192xf32>)
    -> (tensor<8192xf32>, tensor<8192xf32>) {
  %products = linalg.generic #product ins(%q, %k : tensor<8192x8xf32>, tensor<8192x8xf32>) outs(%start : !scores) attrs = {kernel.matrix} {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = arith.addf %sum, %0 : f32
    linalg.yield %1 : f32
  } -> !scores
  %empty = tensor.empty() : !scores
  %weights = linalg.generic {indexing_maps = [#same, #row, #same], iterator_types = ["parallel", "parallel"]}
      ins(%products, %peaks : !scores, tensor<8192xf32>) outs(%empty : !scores) {
  ^bb0(%score: f32, %peak: f32, %old: f32):
    %0 = arith.subf %score, %peak : f32
    %1 = math.exp %0 : f32
    linalg.yield %1 : f32
  } -> !scores
  %rows = linalg.generic {indexing_maps = [#same, #row], iterator_types = ["parallel", "reduction"]}
      ins(%weights : !scores) outs(%peaks : tensor<8192xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %0 = arith.addf %sum, %a : f32
    linalg.yield %0 : f32
  } -> tensor<8192xf32>
  %columns = linalg.generic {indexing_maps = [#same, affine_map<(q, k) -> (k)>], iterator_types = ["reduction", "parallel"]}
      ins(%weights : !scores) outs(%peaks : tensor<8192xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %0 = arith.addf %sum, %a : f32
    linalg.yield %0 : f32
  } -> tensor<8192xf32>
  return %rows, %columns : tensor<8192xf32>, tensor<8192xf32>
}

// -----

// Left alone: these scores can stay in VMEM.
#same = affine_map<(q, k) -> (q, k)>
#row = affine_map<(q, k) -> (q)>
#product = {indexing_maps = [affine_map<(q, k, d) -> (q, d)>, affine_map<(q, k, d) -> (k, d)>, affine_map<(q, k, d) -> (q, k)>],
            iterator_types = ["parallel", "parallel", "reduction"]}
!scores = tensor<256x256xf32>
func.func @main(%q: tensor<256x8xf32>, %k: tensor<256x8xf32>, %start: !scores, %peaks: tensor<256xf32>)
    -> (tensor<256xf32>, tensor<256xf32>) {
  %products = linalg.generic #product ins(%q, %k : tensor<256x8xf32>, tensor<256x8xf32>) outs(%start : !scores) attrs = {kernel.matrix} {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = arith.addf %sum, %0 : f32
    linalg.yield %1 : f32
  } -> !scores
  %empty = tensor.empty() : !scores
  %weights = linalg.generic {indexing_maps = [#same, #row, #same], iterator_types = ["parallel", "parallel"]}
      ins(%products, %peaks : !scores, tensor<256xf32>) outs(%empty : !scores) {
  ^bb0(%score: f32, %peak: f32, %old: f32):
    %0 = arith.subf %score, %peak : f32
    %1 = math.exp %0 : f32
    linalg.yield %1 : f32
  } -> !scores
  %rows = linalg.generic {indexing_maps = [#same, #row], iterator_types = ["parallel", "reduction"]}
      ins(%weights : !scores) outs(%peaks : tensor<256xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %0 = arith.addf %sum, %a : f32
    linalg.yield %0 : f32
  } -> tensor<256xf32>
  %columns = linalg.generic {indexing_maps = [#same, affine_map<(q, k) -> (k)>], iterator_types = ["reduction", "parallel"]}
      ins(%weights : !scores) outs(%peaks : tensor<256xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %0 = arith.addf %sum, %a : f32
    linalg.yield %0 : f32
  } -> tensor<256xf32>
  return %rows, %columns : tensor<256xf32>, tensor<256xf32>
}
