// RUN: tpu-opt %s --stablehlo-to-linalg --normalize --isolate-contractions --assign-layouts \
// RUN:   --split-input-file | FileCheck %s
// RUN: %leaves-alone --stablehlo-to-linalg --normalize --isolate-contractions --assign-layouts

// An NCHW convolution and what follows it run channels-last. A copy turns the result back.
// CHECK-LABEL: @main
// CHECK: outs(%{{.*}} : tensor<8x1x14x1x14x1x256xf32>) {{.*}}matrix
// CHECK: outs(%{{.*}} : tensor<8x14x14x256xf32>)
// CHECK: math.tanh
// CHECK: %[[RESULT:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<8x256x14x14xf32>)
// CHECK: return %[[RESULT]]
func.func @main(%x: tensor<8x256x16x16xf32>, %w: tensor<256x256x3x3xf32> {tpu.weight})
    -> tensor<8x256x14x14xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<8x256x16x16xf32>, tensor<256x256x3x3xf32>) -> tensor<8x256x14x14xf32>
  %1 = stablehlo.tanh %0 : tensor<8x256x14x14xf32>
  return %1 : tensor<8x256x14x14xf32>
}

// -----

// Strides cannot flatten a transpose, so the transpose is copied into a whole tensor.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[TURNED:.*]] = kernel.view %arg0 offset 0 strides [1, 2]
// CHECK: %[[COPY:.*]] = linalg.generic {{.*}} ins(%[[TURNED]] :
// CHECK: kernel.view %[[COPY]] offset 0 strides [1] : tensor<2x3xf32> to tensor<6xf32>
func.func @main(%x: tensor<3x2xf32>) -> tensor<6xf32> {
  %0 = kernel.view %x offset 0 strides [1, 2] : tensor<3x2xf32> to tensor<2x3xf32>
  %1 = kernel.view %0 offset 0 strides [1] : tensor<2x3xf32> to tensor<6xf32>
  %2 = math.exp %1 : tensor<6xf32>
  return %2 : tensor<6xf32>
}

// -----

// A donated argument is overwritten where it lies, by a generic that writes only the update.
// CHECK-LABEL: @main
// CHECK-NEXT: tensor.empty
// CHECK-NEXT: %[[VALUE:.*]] = linalg.generic {{.*}} ins(%arg1 :
// CHECK-NOT: linalg.generic
// CHECK: kernel.update %[[VALUE]] into %arg0
func.func @main(%x: tensor<8xf32> {tpu.donated}, %part: tensor<2xf32>) -> tensor<8xf32> {
  %0 = kernel.update %part into %x offset 0 strides [1] : tensor<2xf32> into tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// An argument that is not donated is copied first.
// CHECK-LABEL: @main
// CHECK: %[[COPY:.*]] = linalg.generic {{.*}} ins(%arg0 :
// CHECK: kernel.update %{{.*}} into %[[COPY]]
func.func @main(%x: tensor<8xf32>, %part: tensor<2xf32>) -> tensor<8xf32> {
  %0 = kernel.update %part into %x offset 0 strides [1] : tensor<2xf32> into tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// So is a destination whose old contents are read later.
// CHECK-LABEL: @main
// CHECK: %[[COPY:.*]] = linalg.generic {{.*}} ins(%arg0 :
// CHECK: kernel.update %{{.*}} into %[[COPY]]
// CHECK: linalg.generic {{.*}} ins(%arg0 :
!t = tensor<8xf32>
func.func @main(%x: !t {tpu.donated}, %part: tensor<2xf32>) -> (!t, !t) {
  %0 = kernel.update %part into %x offset 0 strides [1] : tensor<2xf32> into !t
  %1 = math.exp %x : !t
  return %0, %1 : !t, !t
}

// -----

// Each result gets a buffer of its own, so an argument and a repeated result are copied.
// CHECK-LABEL: @main
// CHECK: %[[EXP:.*]] = linalg.generic {{.*}} ins(%arg0 :
// CHECK: %[[SAME:.*]] = linalg.generic {{.*}} ins(%arg0 :
// CHECK: %[[AGAIN:.*]] = linalg.generic {{.*}} ins(%[[EXP]] :
// CHECK: return %[[SAME]], %[[EXP]], %[[AGAIN]]
!t = tensor<8xf32>
func.func @main(%x: !t) -> (!t, !t, !t) {
  %0 = math.exp %x : !t
  return %x, %0, %0 : !t, !t, !t
}

// -----

// A body returns its state in the memory where it got it.
// CHECK-LABEL: func.func private @body
// CHECK: %[[NEXT:.*]] = kernel.update %{{.*}} into %arg1 offset 0 strides [1]
// CHECK-NEXT: return %arg0, %[[NEXT]]
!t = tensor<8xf32>
func.func @main(%go: tensor<i1>, %x: !t) -> !t {
  %0:2 = kernel.control [@body](%go, %x : tensor<i1>, !t)
  return %0#1 : !t
}
func.func private @body(%go: tensor<i1> {tpu.donated}, %x: !t {tpu.donated}) -> (tensor<i1>, !t) {
  %0 = math.exp %x : !t
  return %go, %0 : tensor<i1>, !t
}

// -----

// Left alone: both factors of this product lie as the MXU needs them.
!t = tensor<256x256xf32>
func.func @main(%x: !t, %w: !t) -> !t {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (!t, !t) -> !t
  return %0 : !t
}

// -----

// Left alone: a kernel reads a slice where it lies.
func.func @main(%x: tensor<8x8xf32>) -> tensor<4x4xf32> {
  %0 = kernel.view %x offset 2 strides [16, 1] : tensor<8x8xf32> to tensor<4x4xf32>
  %1 = math.exp %0 : tensor<4x4xf32>
  return %1 : tensor<4x4xf32>
}
