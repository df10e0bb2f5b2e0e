// DEFINE: %{prepare} = --stablehlo-to-linalg --normalize --isolate-contractions --merge-duplicates --assign-layouts
// RUN: tpu-opt %s --split-input-file %{prepare} --form-groups | tpu-opt --split-input-file | FileCheck %s
// RUN: tpu-opt %s --split-input-file %{prepare} --form-groups=fuse=false | FileCheck %s --check-prefix=APART
// RUN: tpu-opt %s --split-input-file %{prepare} --form-groups --remarks-filter=fusion 2>&1 >/dev/null \
// RUN:   | FileCheck %s --check-prefix=WHY
// RUN: %leaves-alone --form-groups

// An epilogue joins its product, whose result stays inside the group. A second product starts
// another group. Before them stands the group of the zeros that the sums start from.
// CHECK-LABEL: func.func @main
// CHECK: kernel.return
// CHECK: %[[FIRST:[0-9]+]] = kernel.group attributes
// CHECK-NEXT: %[[PRODUCT:.*]] = linalg.generic {{.*}} ins(%arg0, %arg1 {{.*}}kernel.matrix
// CHECK-NOT: kernel.group
// CHECK: %[[TANH:[0-9]+]] = linalg.generic {{.*}} ins(%[[PRODUCT]] :
// CHECK: kernel.return %[[TANH]] : tensor<512x512xf32>
// CHECK: kernel.group attributes
// CHECK-NEXT: linalg.generic {{.*}} ins(%[[FIRST]], %arg1 {{.*}}kernel.matrix
// APART: kernel.matrix
// APART-NOT: math.tanh
// APART: kernel.group
// APART: math.tanh
// WHY: dot_general (form-groups.mlir{{.*}} is not fused into {{.*}}dot_general{{.*}}: a kernel holds one matrix product
!t = tensor<512x512xf32>
func.func @main(%x: !t, %w: !t) -> !t {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (!t, !t) -> !t
  %1 = stablehlo.tanh %0 : !t
  %2 = stablehlo.dot_general %1, %w, contracting_dims = [1] x [0] : (!t, !t) -> !t
  return %2 : !t
}

// -----

// A view between two members goes into the group. Its user outside gets one that follows the group.
// CHECK-LABEL: func.func @main
// CHECK: %[[GROUP:.*]]:2 = kernel.group attributes
// CHECK-NEXT: %[[EXP:.*]] = linalg.generic
// CHECK: %[[INSIDE:.*]] = kernel.view %[[EXP]]
// CHECK-NEXT: %[[TANH:.*]] = linalg.generic {{.*}} ins(%[[INSIDE]] :
// CHECK: kernel.return %[[EXP]], %[[TANH]]
// CHECK-NEXT: }
// CHECK-NEXT: %[[OUTSIDE:.*]] = kernel.view %[[GROUP]]#0
// CHECK: return %[[OUTSIDE]], %[[GROUP]]#1
func.func @main(%x: tensor<512x512xf32>) -> (tensor<262144xf32>, tensor<262144xf32>) {
  %0 = stablehlo.exponential %x : tensor<512x512xf32>
  %1 = stablehlo.reshape %0 : (tensor<512x512xf32>) -> tensor<262144xf32>
  %2 = stablehlo.tanh %1 : tensor<262144xf32>
  return %1, %2 : tensor<262144xf32>, tensor<262144xf32>
}

// -----

// An update goes into the group that computes its value.
// CHECK-LABEL: func.func @main
// CHECK: %[[GROUP:.*]] = kernel.group attributes
// CHECK: math.exp
// CHECK: %[[UPDATED:.*]] = kernel.update %{{.*}} into %arg0
// CHECK-NEXT: kernel.return %[[UPDATED]]
// CHECK: return %[[GROUP]]
func.func @main(%cache: tensor<64x128xf32> {tpu.donated}, %row: tensor<1x128xf32>) -> tensor<64x128xf32> {
  %0 = math.exp %row : tensor<1x128xf32>
  %1 = tensor.insert_slice %0 into %cache[3, 0] [1, 128] [1, 1] : tensor<1x128xf32> into tensor<64x128xf32>
  return %1 : tensor<64x128xf32>
}

// -----

// Nothing is fused across a barrier.
// CHECK-LABEL: func.func @main
// CHECK: math.exp
// CHECK: kernel.fence
// CHECK: kernel.group
// CHECK: math.tanh
// WHY: exponential{{.*}} is not fused into {{.*}}tanh{{.*}}: an optimization barrier stands between them
func.func @main(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %0 = stablehlo.exponential %x : tensor<4096xf32>
  %1 = stablehlo.optimization_barrier %0 : tensor<4096xf32>
  %2 = stablehlo.tanh %1 : tensor<4096xf32>
  return %2 : tensor<4096xf32>
}

// -----

// Left alone: a look-up is a kernel of its own, and no member of a group.
func.func @main(%table: tensor<64xf32>, %offsets: tensor<4xi64>) -> tensor<4x8xf32> {
  %0 = kernel.gather %table[%offsets] strides [1] : (tensor<64xf32>, tensor<4xi64>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}
