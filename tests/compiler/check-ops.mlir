// RUN: tpu-opt %s --check-ops --split-input-file --verify-diagnostics
// RUN: %leaves-alone --check-ops

func.func @main(%x: memref<4xf32>) {
  // expected-error @+1 {{unsupported operation 'memref.extract_aligned_pointer_as_index'}}
  %0 = memref.extract_aligned_pointer_as_index %x : memref<4xf32> -> index
  return
}

// -----

// expected-error @+1 {{with a body of several basic blocks}}
func.func @main() {
  return
^other:
  return
}

// -----

func.func @main() -> tensor<4xf32> {
  %0 = tensor.generate {
  ^bb0(%i: index):
    // expected-error @+1 {{'tensor.empty' in a body that works on single elements}}
    %inner = tensor.empty() : tensor<4xf32>
    %element = tensor.extract %inner[%i] : tensor<4xf32>
    tensor.yield %element : f32
  } : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// An unknown attribute might change what the op means.
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{unsupported attribute 'saturate' on 'stablehlo.negate'}}
  %0 = stablehlo.negate %x {saturate} : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error @+1 {{unsupported attribute 'my.scale' on argument 0 of @main}}
func.func @main(%x: tensor<4xf32> {my.scale = 2}) -> tensor<4xf32> {
  %0 = stablehlo.negate %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error @+1 {{arguments and results must be in HBM}}
func.func @main(%x: tensor<4xf32> {mhlo.memory_kind = "pinned_host"}) -> tensor<4xf32> {
  %0 = stablehlo.negate %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xui8>) -> tensor<4xi1> {
  // expected-error @+1 {{unsupported compare_type SIGNED}}
  %0 = stablehlo.compare LT, %x, %x, SIGNED : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{it is accurate to 2 ulp}}
  %0 = stablehlo.rsqrt %x {result_accuracy = #stablehlo.result_accuracy<ulps = 1,
      mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// Left alone: the op is supported, and its attribute is known to be a mere hint.
func.func @main(%x: tensor<4xf32> {mhlo.memory_kind = "device"}) -> tensor<4xf32> {
  %0 = stablehlo.negate %x {mhlo.frontend_attributes = {note = "x"}} : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// Left alone: only a StableHLO program has its attributes checked.
func.func @main(%x: tensor<4xf32> {my.note}) -> tensor<4xf32> {
  %0 = arith.negf %x {my.note} : tensor<4xf32>
  return %0 : tensor<4xf32>
}
