// RUN: tpu-opt %s --expand-collectives --split-input-file --verify-diagnostics | FileCheck %s
// RUN: %leaves-alone --expand-collectives

// A large sum goes around rings, whose links add as they go.
// CHECK-LABEL: @main
// CHECK: kernel.collective "all_reduce" {{.*}}<all_reduce, {{.*}} in_rings = true, {{.*}} combiner = "add">
// CHECK-NOT: stablehlo.reduce
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
    %0 = "stablehlo.all_reduce"(%x) <{replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
    return %0 : tensor<1024x1024xf32>
  }
}

// -----

// For a small sum, each chip adds up what all of them send.
// CHECK-LABEL: @main
// CHECK: %[[ALL:.*]] = kernel.collective {{.*}}<all_gather, {{.*}} in_rings = false
// CHECK-SAME: tensor<1x3xf32> to tensor<4x3xf32>
// CHECK: stablehlo.reduce{{.*}}%[[ALL]]
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
    %0 = "stablehlo.cross-replica-sum"(%x)
        <{replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}>
        : (tensor<3xf32>) -> tensor<3xf32>
    return %0 : tensor<3xf32>
  }
}

// -----

// A permutation lists the chip that each one sends to, or -1.
// CHECK-LABEL: @main
// CHECK-NEXT: kernel.collective {{.*}}<collective_permute, chips = [1, -1, -1, 0]
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
    %0 = "stablehlo.collective_permute"(%x)
        <{source_target_pairs = dense<[[0, 1], [3, 0]]> : tensor<2x2xi64>}>
        : (tensor<3xf32>) -> tensor<3xf32>
    return %0 : tensor<3xf32>
  }
}

// -----

// A chip that is alone in its group has nothing to exchange.
// CHECK-LABEL: @main
// CHECK-NEXT: return %arg0
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
    %0 = "stablehlo.cross-replica-sum"(%x)
        <{replica_groups = dense<[[0], [1], [2], [3]]> : tensor<4x1xi64>}>
        : (tensor<3xf32>) -> tensor<3xf32>
    return %0 : tensor<3xf32>
  }
}

// -----

func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  // expected-error @+1 {{names chip 1, but the program is compiled for 1; pass --topology}}
  %0 = "stablehlo.cross-replica-sum"(%x) <{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}>
      : (tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// -----

module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
    // expected-error @+1 {{must name each of the 4 chips once}}
    %0 = "stablehlo.cross-replica-sum"(%x) <{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}>
        : (tensor<3xf32>) -> tensor<3xf32>
    return %0 : tensor<3xf32>
  }
}

// -----

// Left alone: each chip of the pod computes this sum by itself.
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: tensor<3xf32>, %zero: tensor<f32>) -> tensor<f32> {
    %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
        : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
}
