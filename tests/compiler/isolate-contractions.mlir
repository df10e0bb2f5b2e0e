// RUN: tpu-opt %s --isolate-contractions --split-input-file | FileCheck %s
// RUN: %leaves-alone --isolate-contractions

// A product in bf16 is marked for the MXU, accumulates in f32, and is rounded once at the end.
// CHECK-LABEL: @main
// CHECK: %[[START:.*]] = linalg.generic {{.*}} ins(%arg2 : tensor<4x4xbf16>)
// CHECK: arith.extf
// CHECK: %[[SUM:.*]] = linalg.generic {{.*}} outs(%[[START]] : tensor<4x4xf32>) {{.*}}matrix
// CHECK: arith.mulf {{.*}} : f32
// CHECK-NEXT: arith.addf {{.*}} : f32
// CHECK: linalg.generic {{.*}} ins(%[[SUM]] :
// CHECK: arith.truncf {{.*}} : f32 to bf16
#product = {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                             affine_map<(i, j, k) -> (i, j)>],
            iterator_types = ["parallel", "parallel", "reduction"]}
!t = tensor<4x4xbf16>
func.func @main(%x: !t, %y: !t, %start: !t) -> !t {
  %0 = linalg.generic #product ins(%x, %y : !t, !t) outs(%start : !t) {
  ^bb0(%a: bf16, %b: bf16, %total: bf16):
    %term = arith.mulf %a, %b : bf16
    %next = arith.addf %total, %term : bf16
    linalg.yield %next : bf16
  } -> !t
  return %0 : !t
}

// -----

// Work on a factor moves into a generic of its own, so that only the product is left.
// CHECK-LABEL: @main
// CHECK: %[[FACTOR:.*]] = linalg.generic {{.*}} ins(%arg0 : tensor<4x4xf32>)
// CHECK: math.exp
// CHECK: linalg.generic {{.*}} ins(%[[FACTOR]], %arg1 : {{.*}}matrix
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
// CHECK-NEXT: linalg.yield
#product = {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                             affine_map<(i, j, k) -> (i, j)>],
            iterator_types = ["parallel", "parallel", "reduction"]}
!t = tensor<4x4xf32>
func.func @main(%x: !t, %y: !t, %start: !t) -> !t {
  %0 = linalg.generic #product ins(%x, %y : !t, !t) outs(%start : !t) {
  ^bb0(%a: f32, %b: f32, %total: f32):
    %factor = math.exp %a : f32
    %term = arith.mulf %factor, %b : f32
    %next = arith.addf %total, %term : f32
    linalg.yield %next : f32
  } -> !t
  return %0 : !t
}

// -----

// A plain sum in bf16 accumulates in f32 too, but is no work for the MXU.
// CHECK-LABEL: @main
// CHECK-NOT: matrix
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.truncf {{.*}} : f32 to bf16
#sum = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
        iterator_types = ["reduction"]}
func.func @main(%x: tensor<8xbf16>, %start: tensor<bf16>) -> tensor<bf16> {
  %0 = linalg.generic #sum ins(%x : tensor<8xbf16>) outs(%start : tensor<bf16>) {
  ^bb0(%term: bf16, %total: bf16):
    %next = arith.addf %total, %term : bf16
    linalg.yield %next : bf16
  } -> tensor<bf16>
  return %0 : tensor<bf16>
}

// -----

// Left alone: the MXU has no 32-bit integers.
#product = {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                             affine_map<(i, j, k) -> (i, j)>],
            iterator_types = ["parallel", "parallel", "reduction"]}
!t = tensor<4x4xi32>
func.func @main(%x: !t, %y: !t, %start: !t) -> !t {
  %0 = linalg.generic #product ins(%x, %y : !t, !t) outs(%start : !t) {
  ^bb0(%a: i32, %b: i32, %total: i32):
    %term = arith.muli %a, %b : i32
    %next = arith.addi %total, %term : i32
    linalg.yield %next : i32
  } -> !t
  return %0 : !t
}

// -----

// Left alone: each dot product of a batch would use only one column of the MXU.
#same = affine_map<(i, k) -> (i, k)>
#dots = {indexing_maps = [#same, #same, affine_map<(i, k) -> (i)>],
         iterator_types = ["parallel", "reduction"]}
!t = tensor<4x8xf32>
func.func @main(%x: !t, %y: !t, %start: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.generic #dots ins(%x, %y : !t, !t) outs(%start : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32, %total: f32):
    %term = arith.mulf %a, %b : f32
    %next = arith.addf %total, %term : f32
    linalg.yield %next : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
