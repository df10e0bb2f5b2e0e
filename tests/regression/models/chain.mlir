module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<8192x4096xbf16>, %arg1: tensor<8192x4096xbf16>) -> (tensor<8192x4096xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.multiply %arg0, %arg1 : tensor<8192x4096xbf16>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<bf16>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<bf16>) -> tensor<8192x4096xbf16>
    %2 = stablehlo.add %0, %1 : tensor<8192x4096xbf16>
    %3 = stablehlo.tanh %2 : tensor<8192x4096xbf16>
    %4 = stablehlo.multiply %3, %arg0 : tensor<8192x4096xbf16>
    return %4 : tensor<8192x4096xbf16>
  }
}
