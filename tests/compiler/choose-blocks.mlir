// RUN: tpu-opt %s --split-input-file --choose-blocks --verify-diagnostics | FileCheck %s
// RUN: %leaves-alone --choose-blocks

// The two dimensions merge, and four buffers of 64 KiB fill the VMEM.
// CHECK: kernel.group attributes {blocking = #kernel.blocking<sizes = [16384], order = [0]>}
#all = affine_map<(i, j) -> (i, j)>
module attributes {kernel.machine = #kernel.machine<"vmem.mib = 0.25">} {
  func.func @main(%x: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
    %empty = tensor.empty() : tensor<1024x1024xf32>
    %0 = kernel.group {
      %1 = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
          ins(%x : tensor<1024x1024xf32>) outs(%empty : tensor<1024x1024xf32>) {
      ^bb0(%in: f32, %out: f32):
        %exp = math.exp %in : f32
        linalg.yield %exp : f32
      } -> tensor<1024x1024xf32>
      kernel.return %1 : tensor<1024x1024xf32>
    } : tensor<1024x1024xf32>
    return %0 : tensor<1024x1024xf32>
  }
}

// -----

#all = affine_map<(i, j) -> (i, j)>
module attributes {kernel.machine = #kernel.machine<"vmem.mib = 0.015625\nvector.lanes = 1024">} {
  func.func @main(%x: tensor<3x3xf32>) -> tensor<3x3xf32> {
    %empty = tensor.empty() : tensor<3x3xf32>
    // expected-error @+1 {{bytes of VMEM, but a kernel may use 16384}}
    %0 = kernel.group {
      %1 = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
          ins(%x : tensor<3x3xf32>) outs(%empty : tensor<3x3xf32>) {
      ^bb0(%in: f32, %out: f32):
        %exp = math.exp %in : f32
        linalg.yield %exp : f32
      } -> tensor<3x3xf32>
      kernel.return %1 : tensor<3x3xf32>
    } : tensor<3x3xf32>
    return %0 : tensor<3x3xf32>
  }
}

// -----

// Left alone: a group keeps the blocking that it has, however slow.
#all = affine_map<(i, j) -> (i, j)>
func.func @main(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %empty = tensor.empty() : tensor<64x64xf32>
  %0 = kernel.group attributes {blocking = #kernel.blocking<sizes = [3], order = [0]>} {
    %1 = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
        ins(%x : tensor<64x64xf32>) outs(%empty : tensor<64x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %exp = math.exp %in : f32
      linalg.yield %exp : f32
    } -> tensor<64x64xf32>
    kernel.return %1 : tensor<64x64xf32>
  } : tensor<64x64xf32>
  return %0 : tensor<64x64xf32>
}
