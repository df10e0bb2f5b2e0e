// RUN: tpu-opt %s --split-collectives --normalize --form-groups --name-kernels --choose-blocks --tile --overlap-collectives \
// RUN:   --split-input-file | FileCheck %s
// RUN: %leaves-alone --split-collectives --normalize --form-groups --name-kernels --choose-blocks --tile --overlap-collectives

// The tanh does not need the sum, so it moves between the sum's start and its wait.
// CHECK-LABEL: @main
// CHECK: kernel.call {{.*}}"sum/start"
// CHECK: kernel.call {{.*}}(%arg1 :
// CHECK: kernel.call {{.*}}"sum"
!t = tensor<1048576xf32>
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: !t, %y: !t) -> (!t, !t) {
    %0 = kernel.collective "sum" %x <all_reduce, chips = [0, 1, 2, 3], count = 4,
        source_dim = 0, dest_dim = 0, in_rings = true, element = f32, combiner = "add">
        : !t to !t
    %1 = math.tanh %y : !t
    return %0, %1 : !t, !t
  }
}

// -----

// Here the sum starts earlier than it was written, so that the links are not idle.
// CHECK-LABEL: @main
// CHECK: kernel.call {{.*}}"sum/start"
// CHECK: kernel.call {{.*}}(%arg1 :
// CHECK: kernel.call {{.*}}"sum"
!t = tensor<1048576xf32>
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: !t, %y: !t) -> (!t, !t) {
    %0 = math.tanh %y : !t
    %1 = kernel.collective "sum" %x <all_reduce, chips = [0, 1, 2, 3], count = 4,
        source_dim = 0, dest_dim = 0, in_rings = true, element = f32, combiner = "add">
        : !t to !t
    return %0, %1 : !t, !t
  }
}

// -----

// Work that needs the sum stays after the wait.
// CHECK-LABEL: @main
// CHECK: kernel.call {{.*}}"sum/start"
// CHECK-NOT: kernel.call
// CHECK: %[[SUM:.*]] = kernel.call {{.*}}"sum"
// CHECK: kernel.call {{.*}}(%[[SUM]] :
!t = tensor<1048576xf32>
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: !t) -> !t {
    %0 = kernel.collective "sum" %x <all_reduce, chips = [0, 1, 2, 3], count = 4,
        source_dim = 0, dest_dim = 0, in_rings = true, element = f32, combiner = "add">
        : !t to !t
    %1 = math.tanh %0 : !t
    return %1 : !t
  }
}

// -----

// Left alone: without a collective, there is nothing to overlap.
!t = tensor<1048576xf32>
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: !t, %y: tensor<8xf32>) -> (!t, tensor<8xf32>) {
    %0 = math.tanh %x : !t
    %1 = math.exp %y : tensor<8xf32>
    return %0, %1 : !t, tensor<8xf32>
  }
}
