module @jit_ragged_gradients attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<8192x1024xbf16>, %arg1: tensor<8x1024x2048xbf16>, %arg2: tensor<8192x2048xbf16>, %arg3: tensor<8xi32>) -> (tensor<8192x1024xbf16> {jax.result_info = "result[0]"}, tensor<8x1024x2048xbf16> {jax.result_info = "result[1]"}) {
    %0 = "chlo.ragged_dot"(%arg0, %arg2, %arg3) <{precision_config = [#chlo<precision DEFAULT>, #chlo<precision DEFAULT>], ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0], lhs_ragged_dimensions = [0]>}> : (tensor<8192x1024xbf16>, tensor<8192x2048xbf16>, tensor<8xi32>) -> tensor<8x1024x2048xbf16>
    %1 = "chlo.ragged_dot"(%arg2, %arg1, %arg3) <{precision_config = [#chlo<precision DEFAULT>, #chlo<precision DEFAULT>], ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [2], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}> : (tensor<8192x2048xbf16>, tensor<8x1024x2048xbf16>, tensor<8xi32>) -> tensor<8192x1024xbf16>
    return %1, %0 : tensor<8192x1024xbf16>, tensor<8x1024x2048xbf16>
  }
}
