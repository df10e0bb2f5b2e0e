module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<512x2048xbf16>, %arg1: tensor<2048x8192xbf16>, %arg2: tensor<2048x8192xbf16>, %arg3: tensor<8192x2048xbf16>) -> (tensor<512x2048xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<512x2048xbf16>, tensor<2048x8192xbf16>) -> tensor<512x8192xbf16>
    %1 = call @silu(%0) : (tensor<512x8192xbf16>) -> tensor<512x8192xbf16>
    %2 = stablehlo.dot_general %arg0, %arg2, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<512x2048xbf16>, tensor<2048x8192xbf16>) -> tensor<512x8192xbf16>
    %3 = stablehlo.multiply %1, %2 : tensor<512x8192xbf16>
    %4 = stablehlo.dot_general %3, %arg3, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<512x8192xbf16>, tensor<8192x2048xbf16>) -> tensor<512x2048xbf16>
    return %4 : tensor<512x2048xbf16>
  }
  func.func private @silu(%arg0: tensor<512x8192xbf16>) -> tensor<512x8192xbf16> {
    %0 = stablehlo.negate %arg0 : tensor<512x8192xbf16>
    %1 = stablehlo.exponential %0 : tensor<512x8192xbf16>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<bf16>
    %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<bf16>) -> tensor<512x8192xbf16>
    %3 = stablehlo.add %2, %1 : tensor<512x8192xbf16>
    %cst_0 = stablehlo.constant dense<1.000000e+00> : tensor<bf16>
    %4 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<bf16>) -> tensor<512x8192xbf16>
    %5 = stablehlo.divide %4, %3 : tensor<512x8192xbf16>
    %6 = stablehlo.multiply %arg0, %5 : tensor<512x8192xbf16>
    return %6 : tensor<512x8192xbf16>
  }
}
