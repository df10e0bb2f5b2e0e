module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<8x320x32x32xbf16>) -> (tensor<8x320x64x64xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.broadcast_in_dim %arg0, dims = [0, 1, 2, 4] : (tensor<8x320x32x32xbf16>) -> tensor<8x320x32x2x32xbf16>
    %1 = stablehlo.reshape %0 : (tensor<8x320x32x2x32xbf16>) -> tensor<8x320x64x32xbf16>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2, 3] : (tensor<8x320x64x32xbf16>) -> tensor<8x320x64x32x2xbf16>
    %3 = stablehlo.reshape %2 : (tensor<8x320x64x32x2xbf16>) -> tensor<8x320x64x64xbf16>
    return %3 : tensor<8x320x64x64xbf16>
  }
}
