// RUN: tpu-opt %s --check-types --split-input-file --verify-diagnostics
// RUN: %leaves-alone --check-types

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

// -----

// expected-error @+1 {{unsupported type 'complex<f32>'}}
func.func @main(%x: tensor<2xcomplex<f32>>) {
  return
}

// -----

// expected-error @+1 {{unsupported encoding in}}
func.func @main(%x: tensor<2xf32, 1 : i32>) {
  return
}

// -----

// Left alone: the machine has each of these types, and dynamic sizes are bound later.
func.func @main(%a: tensor<?xf32>, %b: tensor<bf16>, %c: tensor<f16>, %d: tensor<i1>,
                %e: tensor<ui8>, %f: tensor<i16>, %g: tensor<ui64>, %h: index) {
  return
}

// -----

// Left alone: a body may round through an f64 constant, which folding removes later.
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = linalg.map ins(%x : tensor<2xf32>) outs(%x : tensor<2xf32>) (%in: f32, %out: f32) {
    %half = arith.constant 0.5 : f64
    %wide = arith.addf %half, %half : f64
    %narrow = arith.truncf %wide : f64 to f32
    linalg.yield %narrow : f32
  }
  return %0 : tensor<2xf32>
}
