module @jit_dot attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2048x4096xi4>, %arg1: tensor<4096x2048xi4>) -> (tensor<2048x2048xi32> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<2048x4096xi4>, tensor<4096x2048xi4>) -> tensor<2048x2048xi32>
    return %0 : tensor<2048x2048xi32>
  }
}
