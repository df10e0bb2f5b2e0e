// RUN: tpu-opt %s --strip-mine-collectives --split-input-file | FileCheck %s
// RUN: %leaves-alone --strip-mine-collectives

// Each strip of the product is reduced while the next one is computed.
// CHECK-LABEL: @main
// CHECK: %[[FIRST:.*]] = stablehlo.dot_general
// CHECK: "stablehlo.all_reduce"(%[[FIRST]])
// CHECK: %[[SECOND:.*]] = stablehlo.dot_general
// CHECK: "stablehlo.all_reduce"(%[[SECOND]])
// CHECK: stablehlo.concatenate
!t = tensor<8192x8192xbf16>
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: !t, %w: !t) -> !t {
    %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (!t, !t) -> !t
    %1 = "stablehlo.all_reduce"(%0) <{replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> ({
    ^bb0(%a: tensor<bf16>, %b: tensor<bf16>):
      %c = stablehlo.add %a, %b : tensor<bf16>
      stablehlo.return %c : tensor<bf16>
    }) : (!t) -> !t
    return %1 : !t
  }
}

// -----

// Left alone: the product before hides the gather already.
!t = tensor<8192x8192xbf16>
!part = tensor<2048x8192xbf16>
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: !t, %w: !part) -> !t {
    %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (!t, !t) -> !t
    %1 = "stablehlo.all_gather"(%w) <{all_gather_dim = 0 : i64,
        replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> : (!part) -> !t
    %2 = stablehlo.dot_general %0, %1, contracting_dims = [1] x [0] : (!t, !t) -> !t
    return %2 : !t
  }
}

// -----

// Left alone: a small gather takes little more than its latency, which each strip would pay again.
!t = tensor<64x64xbf16>
!part = tensor<16x64xbf16>
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: !t, %w: !part) -> !t {
    %0 = "stablehlo.all_gather"(%w) <{all_gather_dim = 0 : i64,
        replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> : (!part) -> !t
    %1 = stablehlo.dot_general %x, %0, contracting_dims = [1] x [0] : (!t, !t) -> !t
    return %1 : !t
  }
}
