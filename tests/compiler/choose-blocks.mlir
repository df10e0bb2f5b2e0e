// RUN: tpu-opt %s --normalize --choose-blocks --split-input-file --verify-diagnostics | FileCheck %s

// The two loops merge, and four buffers of 64 KiB fill the VMEM.
// CHECK: kernel.blocks = array<i64: 16384>, kernel.order = array<i64: 0>
module attributes {tpu.target = "vmem.mib = 0.25"} {
  func.func @main(%x: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
    %0 = math.exp %x : tensor<1024x1024xf32>
    return %0 : tensor<1024x1024xf32>
  }
}

// -----

module attributes {tpu.target = "vmem.mib = 0.015625\nvector.lanes = 1024"} {
  func.func @main(%x: tensor<9xf32>) -> tensor<9xf32> {
    // expected-error @+1 {{bytes of VMEM, but a kernel may use 16384}}
    %0 = math.exp %x : tensor<9xf32>
    return %0 : tensor<9xf32>
  }
}
