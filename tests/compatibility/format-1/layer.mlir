func.func @main(%x: tensor<4x8xf32> loc("x"), %w: tensor<8x6xf32> {tpu.name = "w", tpu.weight}) -> tensor<4x6xf32> {
  %sixteen = stablehlo.constant dense<16.0> : tensor<8x6xf32>
  %0 = stablehlo.multiply %w, %w : tensor<8x6xf32>
  %1 = stablehlo.divide %0, %sixteen : tensor<8x6xf32>
  %2 = stablehlo.dot_general %x, %1, contracting_dims = [1] x [0] : (tensor<4x8xf32>, tensor<8x6xf32>) -> tensor<4x6xf32>
  %3 = stablehlo.tanh %2 : tensor<4x6xf32>
  return %3 : tensor<4x6xf32>
}
