// RUN: tpu-opt %s --bufferize-kernels | FileCheck %s

!block = memref<8x8xf32, 1>
!part = memref<8x8xf32>
!value = tensor<8x8xf32>
#same = affine_map<(i, j) -> (i, j)>
#turned = affine_map<(i, j) -> (j, i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
#across = {indexing_maps = [#turned, #same], iterator_types = ["parallel", "parallel"]}

// An element that is read and then written needs no temporary.
// CHECK-LABEL: kernel.func @in_place
// CHECK: ^bb0(%{{.*}}: memref<8x8xf32, 1>):
// CHECK: linalg.generic
// CHECK-NOT: linalg.generic
kernel.func @in_place grid [] blocks [#kernel.block<scratch, buffers = 1>]
    attributes {kernel.custom_limit = 65536} positions {
  %zero = arith.constant 0 : index
  kernel.yield %zero, %zero
} body {
^bb0(%block: !block):
  %zero = arith.constant 0 : index
  %part = kernel.part %block[%zero] strides [8, 1] : !block to !part
  %old = kernel.read %part : !part to !value
  %empty = tensor.empty() : !value
  %new = linalg.generic #each ins(%old : !value) outs(%empty : !value) {
  ^bb0(%x: f32, %out: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  } -> !value
  kernel.write %new, %part : !value to !part
  kernel.yield
}

// A transpose would overwrite what it has yet to read.
// CHECK-LABEL: kernel.func @transposed
// CHECK: ^bb0(%{{.*}}: memref<8x8xf32, 1>, %{{.*}}: memref<512xi8, 1>):
// CHECK-COUNT-2: linalg.generic
kernel.func @transposed grid [] blocks [#kernel.block<scratch, buffers = 1>]
    attributes {kernel.custom_limit = 65536} positions {
  %zero = arith.constant 0 : index
  kernel.yield %zero, %zero
} body {
^bb0(%block: !block):
  %zero = arith.constant 0 : index
  %part = kernel.part %block[%zero] strides [8, 1] : !block to !part
  %old = kernel.read %part : !part to !value
  %empty = tensor.empty() : !value
  %new = linalg.generic #across ins(%old : !value) outs(%empty : !value) {
  ^bb0(%x: f32, %out: f32):
    linalg.yield %x : f32
  } -> !value
  kernel.write %new, %part : !value to !part
  kernel.yield
}
