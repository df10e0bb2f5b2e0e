// A call holds its kernel in base64. The first line encodes the kernel below, and the second puts
// it into each call.
// RUN: sed -n 's|^// MOSAIC:||p' %s | base64 --wrap=0 | sed 's/.*/s|ENCODED|&|/' > %t.sed
// RUN: sed -f %t.sed %s | tpu-opt --import-kernels --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s
// RUN: %leaves-alone --import-kernels

// In each of two grid steps, this kernel negates a block of 8 rows.
// MOSAIC: !ref = memref<8x128xf32, #tpu.memory_space<vmem>>
// MOSAIC: !value = vector<8x128xf32>
// MOSAIC: module attributes {stable_mosaic.version = 11} {
// MOSAIC:   "stable_mosaic.func.func"() ({
// MOSAIC:   ^bb0(%step: i32, %in: !ref, %out: !ref):
// MOSAIC:     %0 = "stable_mosaic.arith.constant"() {value = 0 : index} : () -> index
// MOSAIC:     %x = "stable_mosaic.vector.load"(%in, %0, %0) : (!ref, index, index) -> !value
// MOSAIC:     %y = "stable_mosaic.arith.negf"(%x) : (!value) -> !value
// MOSAIC:     "stable_mosaic.vector.store"(%y, %out, %0, %0) : (!value, !ref, index, index) -> ()
// MOSAIC:     "stable_mosaic.func.return"() : () -> ()
// MOSAIC:   }) {sym_name = "main", iteration_bounds = array<i64: 2>, scalar_prefetch = 0,
// MOSAIC:       window_params = [{transform_indices = @rows}, {transform_indices = @rows}]}
// MOSAIC:       : () -> ()
// MOSAIC:   "stable_mosaic.func.func"() ({
// MOSAIC:   ^bb0(%step: i32):
// MOSAIC:     %0 = "stable_mosaic.arith.constant"() {value = 0 : i32} : () -> i32 loc(unknown)
// MOSAIC:     "stable_mosaic.func.return"(%step, %0) : (i32, i32) -> () loc(unknown)
// MOSAIC:   }) {sym_name = "rows"} : () -> () loc(unknown)
// MOSAIC: }

// CHECK-LABEL: @main
// CHECK-NEXT: %[[EMPTY:.*]] = tensor.empty
// CHECK-NEXT: %[[RESULT:.*]] = kernel.call @[[KERNEL:.*]](%arg0 : {{.*}}) into(%[[EMPTY]] : {{.*}}"negate"
// CHECK-NEXT: return %[[RESULT]]

// The kernel has its author's grid and blocks. Positions count elements, not blocks.
// CHECK: kernel.func @[[KERNEL]] grid [2]
// CHECK-SAME: <input, buffers = 2, sizes = [16, 128]
// CHECK-SAME: <output, buffers = 2, sizes = [16, 128]
// CHECK: arith.muli %{{.*}}, %c8
// CHECK: body
// CHECK-NEXT: ^bb0(%{{.*}}: index, %[[IN:.*]]: memref<8x128xf32, 1>, %[[OUT:.*]]: memref<8x128xf32, 1>)

// The body reads and writes, and a function of its own computes.
// CHECK: kernel.part %[[IN]]
// CHECK: %[[X:.*]] = kernel.read
// CHECK-DAG: %[[Y:.*]] = func.call @[[STRETCH:.*]](%[[X]])
// CHECK-DAG: %[[PART:.*]] = kernel.part %[[OUT]]
// CHECK: kernel.write %[[Y]], %[[PART]]
// CHECK: func.func private @[[STRETCH]](
// CHECK: arith.negf
!t = tensor<16x128xf32>
func.func @main(%x: !t) -> !t {
  %0 = stablehlo.custom_call @tpu_custom_call(%x) {kernel_name = "negate", backend_config =
      "{\"custom_call_config\": {\"body\": \"ENCODED\"}}"}
      : (!t) -> !t
  return %0 : !t
}

// -----

!t = tensor<24x128xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @+1 {{of output 0 is never written: no step of the grid has it}}
  %0 = stablehlo.custom_call @tpu_custom_call(%x) {kernel_name = "negate", backend_config =
      "{\"custom_call_config\": {\"body\": \"ENCODED\"}}"}
      : (!t) -> !t
  return %0 : !t
}

// -----

!t = tensor<16x128xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @+1 {{number of operands or results for its kernel}}
  %0 = stablehlo.custom_call @tpu_custom_call(%x, %x) {kernel_name = "negate", backend_config =
      "{\"custom_call_config\": {\"body\": \"ENCODED\"}}"}
      : (!t, !t) -> !t
  return %0 : !t
}

// -----

!t = tensor<16x128xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @+1 {{the blocks of kernel 'negate' overflow VMEM}}
  %0 = stablehlo.custom_call @tpu_custom_call(%x) {kernel_name = "negate", backend_config =
      "{\"custom_call_config\": {\"body\": \"ENCODED\"}, \"scoped_memory_configs\": [{\"size\": 4096}]}"}
      : (!t) -> !t
  return %0 : !t
}

// -----

!t = tensor<16x128xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @+1 {{the backend_config of tpu_custom_call holds no kernel}}
  %0 = stablehlo.custom_call @tpu_custom_call(%x) {backend_config = "{}"} : (!t) -> !t
  return %0 : !t
}

// -----

// Left alone: only the target tpu_custom_call holds a kernel.
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.custom_call @other(%x) {backend_config = "{}"} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
