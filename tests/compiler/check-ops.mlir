// RUN: tpu-opt %s --check-ops --split-input-file --verify-diagnostics

func.func @main(%x: memref<4xf32>) {
  // expected-error @+1 {{unsupported operation 'memref.extract_aligned_pointer_as_index'}}
  %0 = memref.extract_aligned_pointer_as_index %x : memref<4xf32> -> index
  return
}

// -----

// expected-error @+1 {{with a body of several blocks}}
func.func @main() {
  return
^other:
  return
}
