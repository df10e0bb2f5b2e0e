module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<4096x512xbf16>, %arg1: tensor<512x1024xbf16>, %arg2: tensor<512x2048xbf16>) -> (tensor<4096x3072xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<4096x512xbf16>, tensor<512x1024xbf16>) -> tensor<4096x1024xbf16>
    %1 = stablehlo.dot_general %arg0, %arg2, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<4096x512xbf16>, tensor<512x2048xbf16>) -> tensor<4096x2048xbf16>
    %2 = call @atleast_1d(%0) : (tensor<4096x1024xbf16>) -> tensor<4096x1024xbf16>
    %3 = call @atleast_1d_0(%1) : (tensor<4096x2048xbf16>) -> tensor<4096x2048xbf16>
    %4 = stablehlo.concatenate %2, %3, dim = 1 : (tensor<4096x1024xbf16>, tensor<4096x2048xbf16>) -> tensor<4096x3072xbf16>
    %5 = stablehlo.tanh %4 : tensor<4096x3072xbf16>
    return %5 : tensor<4096x3072xbf16>
  }
  func.func private @atleast_1d(%arg0: tensor<4096x1024xbf16>) -> tensor<4096x1024xbf16> {
    return %arg0 : tensor<4096x1024xbf16>
  }
  func.func private @atleast_1d_0(%arg0: tensor<4096x2048xbf16>) -> tensor<4096x2048xbf16> {
    return %arg0 : tensor<4096x2048xbf16>
  }
}
