// RUN: tpu-opt %s --split-collectives --split-input-file | FileCheck %s
// RUN: %leaves-alone --split-collectives

// One call starts the collective and one waits for it. Other chips may write a small result at
// any time, without asking.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[EMPTY:.*]] = tensor.empty() : tensor<8xf32>
// CHECK-NEXT: %[[STARTED:.*]] = kernel.call @[[START:.*]](%arg0 : tensor<2xf32>) into(%[[EMPTY]] :
// CHECK-SAME: label = "gather/start", lands_any_time
// CHECK-NEXT: %[[DONE:.*]] = kernel.call @[[WAIT:.*]](%arg0 : tensor<2xf32>) into(%[[STARTED]] :
// CHECK-SAME: "gather"
// CHECK-NEXT: return %[[DONE]]
// CHECK: kernel.func @[[START]] {{.*}}<all_gather
// CHECK: kernel.func @[[WAIT]] {{.*}}<all_gather{{.*}}waits
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: tensor<2xf32>) -> tensor<8xf32> {
    %0 = kernel.collective "gather" %x <all_gather, chips = [0, 1, 2, 3], count = 4,
        source_dim = -1, dest_dim = 0, in_rings = false, element = f32>
        : tensor<2xf32> to tensor<8xf32>
    return %0 : tensor<8xf32>
  }
}

// -----

// A reduce-scatter gets room for its partial sums as a second destination.
// CHECK-LABEL: @main
// CHECK-NOT: lands_any_time
// CHECK: kernel.call {{.*}} into(%{{.*}}, %{{.*}} : tensor<2xf32>, tensor<8xf32>)
// CHECK-NOT: lands_any_time
// CHECK: return
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: tensor<8xf32>) -> tensor<2xf32> {
    %0 = kernel.collective "sum" %x <reduce_scatter, chips = [0, 1, 2, 3], count = 4,
        source_dim = 0, dest_dim = -1, in_rings = true, element = f32, combiner = "add">
        : tensor<8xf32> to tensor<2xf32>
    return %0 : tensor<2xf32>
  }
}

// -----

// A chip to which nothing is sent ends with zeros, so the destination starts as zeros.
// CHECK-LABEL: @main
// CHECK: %[[ZEROS:.*]] = linalg.generic
// CHECK: arith.constant 0.0
// CHECK: kernel.call {{.*}} into(%[[ZEROS]] :
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
    %0 = kernel.collective "send" %x <collective_permute, chips = [1, -1, -1, 0], count = 1,
        source_dim = -1, dest_dim = -1, in_rings = false, element = f32>
        : tensor<2xf32> to tensor<2xf32>
    return %0 : tensor<2xf32>
  }
}

// -----

// Left alone: the chips of this pod exchange nothing.
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
    %0 = math.exp %x : tensor<2xf32>
    return %0 : tensor<2xf32>
  }
}
