// RUN: tpu-opt %s --prefetch-gathers --split-input-file | FileCheck %s
// RUN: %leaves-alone --prefetch-gathers

// The first weight is gathered before the loop, and each trip gathers the next one.
// CHECK-LABEL: @main
// CHECK: "stablehlo.all_gather"
// CHECK: stablehlo.while
// CHECK-NOT: all_gather
// CHECK: stablehlo.dot_general
// CHECK: %[[NEXT:.*]] = stablehlo.add
// CHECK: %[[OWN:.*]] = stablehlo.dynamic_slice %arg1, %[[NEXT]],
// CHECK: %[[WEIGHT:.*]] = "stablehlo.all_gather"(%[[OWN]])
// CHECK: stablehlo.return %[[NEXT]], %{{.*}}, %[[WEIGHT]]
!t = tensor<4096x4096xbf16>
!part = tensor<1024x4096xbf16>
!stack = tensor<8192x4096xbf16>
!i = tensor<i32>
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: !t, %weights: !stack) -> !t {
    %zero = stablehlo.constant dense<0> : !i
    %step = stablehlo.constant dense<1024> : !i
    %end = stablehlo.constant dense<8192> : !i
    %r:2 = stablehlo.while(%i = %zero, %y = %x) : !i, !t
    cond {
      %more = stablehlo.compare LT, %i, %end : (!i, !i) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %own = stablehlo.dynamic_slice %weights, %i, %zero, sizes = [1024, 4096] : (!stack, !i, !i) -> !part
      %w = "stablehlo.all_gather"(%own) <{all_gather_dim = 0 : i64,
          replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> : (!part) -> !t
      %z = stablehlo.dot_general %y, %w, contracting_dims = [1] x [0] : (!t, !t) -> !t
      %next = stablehlo.add %i, %step : !i
      stablehlo.return %next, %z : !i, !t
    }
    return %r#1 : !t
  }
}

// -----

// Left alone: what is gathered depends on the product of the trip before.
!t = tensor<4096x4096xbf16>
!part = tensor<1024x4096xbf16>
!stack = tensor<8192x4096xbf16>
!i = tensor<i32>
module attributes {kernel.machine = #kernel.machine<"base = 'tpu-v6e'", "2x2:mesh">} {
  func.func @main(%x: !t, %weights: !stack) -> !t {
    %zero = stablehlo.constant dense<0> : !i
    %step = stablehlo.constant dense<1024> : !i
    %end = stablehlo.constant dense<8192> : !i
    %r:2 = stablehlo.while(%i = %zero, %y = %x) : !i, !t
    cond {
      %more = stablehlo.compare LT, %i, %end : (!i, !i) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %own = stablehlo.dynamic_slice %y, %i, %zero, sizes = [1024, 4096] : (!t, !i, !i) -> !part
      %w = "stablehlo.all_gather"(%own) <{all_gather_dim = 0 : i64,
          replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> : (!part) -> !t
      %z = stablehlo.dot_general %y, %w, contracting_dims = [1] x [0] : (!t, !t) -> !t
      %next = stablehlo.add %i, %step : !i
      stablehlo.return %next, %z : !i, !t
    }
    return %r#1 : !t
  }
}
