module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2048x1024xbf16>, %arg1: tensor<1536x2048xbf16>) -> (tensor<1024x1536xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.transpose %arg0, dims = [1, 0] : (tensor<2048x1024xbf16>) -> tensor<1024x2048xbf16>
    %1 = stablehlo.transpose %arg1, dims = [1, 0] : (tensor<1536x2048xbf16>) -> tensor<2048x1536xbf16>
    %2 = stablehlo.dot_general %0, %1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1024x2048xbf16>, tensor<2048x1536xbf16>) -> tensor<1024x1536xbf16>
    return %2 : tensor<1024x1536xbf16>
  }
}
