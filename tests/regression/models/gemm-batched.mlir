module @jit_matmul attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<48x256x64xbf16>, %arg1: tensor<48x64x256xbf16>) -> (tensor<48x256x256xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<48x256x64xbf16>, tensor<48x64x256xbf16>) -> tensor<48x256x256xbf16>
    return %0 : tensor<48x256x256xbf16>
  }
}
