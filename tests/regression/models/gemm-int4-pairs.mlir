module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<8x4096xbf16>, %arg1: tensor<4096x2048xui8>) -> (tensor<8x4096xbf16> {jax.result_info = "result"}) {
    %c = stablehlo.constant dense<4> : tensor<ui8>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<ui8>) -> tensor<4096x2048xui8>
    %1 = stablehlo.shift_right_logical %arg1, %0 : tensor<4096x2048xui8>
    %c_0 = stablehlo.constant dense<15> : tensor<ui8>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<ui8>) -> tensor<4096x2048xui8>
    %3 = stablehlo.and %arg1, %2 : tensor<4096x2048xui8>
    %4 = stablehlo.broadcast_in_dim %1, dims = [0, 1] : (tensor<4096x2048xui8>) -> tensor<4096x2048x1xui8>
    %5 = stablehlo.broadcast_in_dim %3, dims = [0, 1] : (tensor<4096x2048xui8>) -> tensor<4096x2048x1xui8>
    %6 = stablehlo.concatenate %4, %5, dim = 2 : (tensor<4096x2048x1xui8>, tensor<4096x2048x1xui8>) -> tensor<4096x2048x2xui8>
    %7 = stablehlo.reshape %6 : (tensor<4096x2048x2xui8>) -> tensor<4096x4096xui8>
    %8 = stablehlo.convert %7 : (tensor<4096x4096xui8>) -> tensor<4096x4096xbf16>
    %9 = stablehlo.transpose %8, dims = [1, 0] : (tensor<4096x4096xbf16>) -> tensor<4096x4096xbf16>
    %10 = stablehlo.dot_general %arg0, %9, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<8x4096xbf16>, tensor<4096x4096xbf16>) -> tensor<8x4096xbf16>
    return %10 : tensor<8x4096xbf16>
  }
}
