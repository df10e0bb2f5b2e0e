// RUN: tpu-opt %s --check-types --split-input-file --verify-diagnostics

func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{unsupported type 'f64'}}
  %0 = stablehlo.convert %x : (tensor<2xf32>) -> tensor<2xf64>
  return
}

// -----

// expected-error @+1 {{unsupported type 'tensor<*xf32>'}}
func.func @main(%x: tensor<*xf32>) {
  return
}
