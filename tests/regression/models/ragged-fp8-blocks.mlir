module @jit_quantized_experts attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<8x2048xbf16>, %arg1: tensor<64x2048x1024xf8E4M3FN>, %arg2: tensor<64x16x8xbf16>, %arg3: tensor<64xi32>) -> (tensor<8x1024xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.convert %arg1 : (tensor<64x2048x1024xf8E4M3FN>) -> tensor<64x2048x1024xbf16>
    %1 = stablehlo.reshape %0 : (tensor<64x2048x1024xbf16>) -> tensor<64x16x128x8x128xbf16>
    %2 = stablehlo.broadcast_in_dim %arg2, dims = [0, 1, 3] : (tensor<64x16x8xbf16>) -> tensor<64x16x1x8x1xbf16>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0, 1, 2, 3, 4] : (tensor<64x16x1x8x1xbf16>) -> tensor<64x16x128x8x128xbf16>
    %4 = stablehlo.multiply %1, %3 : tensor<64x16x128x8x128xbf16>
    %5 = stablehlo.reshape %4 : (tensor<64x16x128x8x128xbf16>) -> tensor<64x2048x1024xbf16>
    %6 = "chlo.ragged_dot"(%arg0, %5, %arg3) <{precision_config = [#chlo<precision DEFAULT>, #chlo<precision DEFAULT>], ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}> : (tensor<8x2048xbf16>, tensor<64x2048x1024xbf16>, tensor<64xi32>) -> tensor<8x1024xbf16>
    return %6 : tensor<8x1024xbf16>
  }
}
