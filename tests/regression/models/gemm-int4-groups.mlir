module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<8x4096xbf16>, %arg1: tensor<64x64x4096xi4>, %arg2: tensor<64x1x4096xbf16>) -> (tensor<8x4096xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.convert %arg1 : (tensor<64x64x4096xi4>) -> tensor<64x64x4096xbf16>
    %1 = stablehlo.broadcast_in_dim %arg2, dims = [0, 1, 2] : (tensor<64x1x4096xbf16>) -> tensor<64x64x4096xbf16>
    %2 = stablehlo.multiply %0, %1 : tensor<64x64x4096xbf16>
    %3 = stablehlo.reshape %2 : (tensor<64x64x4096xbf16>) -> tensor<4096x4096xbf16>
    %4 = stablehlo.dot_general %arg0, %3, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<8x4096xbf16>, tensor<4096x4096xbf16>) -> tensor<8x4096xbf16>
    return %4 : tensor<8x4096xbf16>
  }
}
