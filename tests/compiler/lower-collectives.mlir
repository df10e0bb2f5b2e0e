// RUN: tpu-opt %s --split-collectives --normalize --form-groups --name-kernels --choose-blocks --tile --plan-memory --lower-collectives \
// RUN:   --split-input-file | FileCheck %s
// RUN: %leaves-alone --split-collectives --normalize --form-groups --name-kernels --choose-blocks --tile --plan-memory --lower-collectives

// Both kernels become functions. Each takes the two tensors and, last, the first of the
// collective's semaphores. The first queues copies that add, and the second only waits.
// CHECK: func.func private @[[START:.*]](%arg0: index, %arg1: index, %arg2: index)
// CHECK: tpu.ici_copy {{.*}}combiner = "add"
// CHECK: func.func private @[[WAIT:.*]](%arg0: index, %arg1: index, %arg2: index)
// CHECK-NOT: tpu.ici_copy
// CHECK: tpu.ici_wait sem %arg2
// CHECK: func.func @main
// CHECK: kernel.invoke @[[START]](%{{[^,]*}}, %{{[^,]*}}, %c1{{(_[0-9]+)?}})
// CHECK: kernel.invoke @[[WAIT]](%{{[^,]*}}, %{{[^,]*}}, %c1{{(_[0-9]+)?}})
!t = tensor<1048576xf32>
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: !t) -> !t {
    %0 = kernel.collective "sum" %x <all_reduce, chips = [0, 1, 2, 3], count = 4,
        source_dim = 0, dest_dim = 0, in_rings = true, element = f32, combiner = "add">
        : !t to !t
    return %0 : !t
  }
}

// -----

// Left alone: a kernel that only computes is for `pipeline` to lower.
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
    %0 = math.exp %x : tensor<8xf32>
    return %0 : tensor<8xf32>
  }
}
