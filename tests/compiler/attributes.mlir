// RUN: tpu-opt %s --split-input-file --verify-diagnostics | tpu-opt --split-input-file | FileCheck %s

// CHECK: #kernel.machine<"{{.*}}mib = 3{{.*}}", "2x2:mesh">
module attributes {kernel.machine = #kernel.machine<"vmem.mib = 3", "2x2">} {}

// -----

// expected-error @+1 {{vmem.size}}
module attributes {kernel.machine = #kernel.machine<"vmem.size = 3">} {}

// -----

// expected-error @+1 {{the attribute 'kernel.machine' must be a #kernel.machine on the module}}
module attributes {kernel.machine = "tpu-v4"} {}

// -----

// expected-error @+1 {{the attribute 'tpu.passes' must be 1, 3 or 6}}
module attributes {tpu.passes = 2} {}

// -----

// expected-error @+1 {{unsupported attribute 'tpu.wieght'}}
func.func private @misspelt(tensor<4xf32> {tpu.wieght})

// -----

// expected-error @+1 {{the attribute 'tpu.weight' must be a flag on an argument}}
func.func private @misplaced() -> (tensor<4xf32> {tpu.weight})

// -----

func.func @misplaced(%x: f32) {
  // expected-error @+1 {{the attribute 'kernel.matrix' must be a flag on a linalg op}}
  %0 = math.exp %x {kernel.matrix} : f32
  return
}

// -----

// expected-error @+1 {{each split needs a dimension, a stride and a count}}
#sharding = #kernel.sharding<whole_shape = [8], splits = [1, 1, 4]>

// -----

// expected-error @+1 {{the order must name each dimension once}}
#blocking = #kernel.blocking<sizes = [8, 8], order = [0, 0]>

// -----

// expected-error @+1 {{a slice must be a part of the block's dimension}}
#blocking = #kernel.blocking<sizes = [8], order = [0], sliced_dim = 0, slice_size = 8>

// -----

// expected-error @+1 {{there is no tier 'fast'}}
#tier = #kernel.tier<unit = "fast">

// -----

func.func @foreign_member(%x: tensor<4xf32>) {
  %0 = kernel.group {
    // expected-error @+1 {{cannot be part of a fusion group}}
    %1 = math.exp %x : tensor<4xf32>
    kernel.return %1 : tensor<4xf32>
  } : tensor<4xf32>
  return
}

// -----

// expected-error @+1 {{names a dimension, a block or a tensor that it lacks}}
kernel.func @k grid [] blocks [] attributes {kept_in_hbm = array<i64: 0>} positions {
  kernel.yield
} body {
  kernel.yield
}

// -----

func.func @unknown_callee(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot call @nowhere}}
  %0 = kernel.call @nowhere() into(%x : tensor<4xf32>)
  return
}

// -----

// expected-error @+1 {{the chips must form whole groups}}
#exchange = #kernel.exchange<all_gather, chips = [0, 1, 2], count = 2, source_dim = -1, dest_dim = 0, in_rings = false, element = f32>

// -----

func.func @misplaced(%x: f32) {
  // expected-error @+1 {{the attribute 'tpu.index_limits' must be an array<i64> on a gather or a scatter}}
  %0 = math.exp %x {tpu.index_limits = array<i64: 4>} : f32
  return
}
