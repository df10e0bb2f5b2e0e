module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2048x4096xbf16>, %arg1: tensor<4096x8192xbf16>) -> (tensor<2048xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<2048x4096xbf16>, tensor<4096x8192xbf16>) -> tensor<2048x8192xbf16>
    %1 = stablehlo.tanh %0 : tensor<2048x8192xbf16>
    %2 = stablehlo.convert %1 : (tensor<2048x8192xbf16>) -> tensor<2048x8192xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %3 = stablehlo.reduce(%2 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<2048x8192xf32>, tensor<f32>) -> tensor<2048xf32>
    %4 = stablehlo.convert %3 : (tensor<2048xf32>) -> tensor<2048xbf16>
    return %4 : tensor<2048xbf16>
  }
}
