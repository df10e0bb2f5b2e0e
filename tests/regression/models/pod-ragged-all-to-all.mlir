module @jit_dispatch attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["chips"=4]> {stablehlo.mesh = {axes = [{name = "chips", size = 4 : i64}]}}
  func.func public @main(%arg0: tensor<4096x2048xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"chips"}, {}]>}, %arg1: tensor<64xi32> {sdy.sharding = #sdy.sharding<@mesh, [{"chips"}]>}, %arg2: tensor<64xi32> {sdy.sharding = #sdy.sharding<@mesh, [{"chips"}]>}, %arg3: tensor<64xi32> {sdy.sharding = #sdy.sharding<@mesh, [{"chips"}]>}) -> (tensor<4096x2048xbf16> {jax.result_info = "result"}) {
    %0 = sdy.manual_computation(%arg0, %arg1, %arg2, %arg3) in_shardings=[<@mesh, [{"chips"}, {}]>, <@mesh, [{"chips"}]>, <@mesh, [{"chips"}]>, <@mesh, [{"chips"}]>] out_shardings=[<@mesh, [{"chips"}, {}]>] manual_axes={"chips"} (%arg4: tensor<1024x2048xbf16>, %arg5: tensor<16xi32>, %arg6: tensor<16xi32>, %arg7: tensor<16xi32>) {
      %cst = stablehlo.constant dense<0.000000e+00> : tensor<bf16>
      %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<bf16>) -> tensor<1024x2048xbf16>
      %2 = stablehlo.custom_call @ragged_all_to_all(%arg4, %1, %arg5, %arg6, %arg7, %arg6) {api_version = 4 : i32, backend_config = {channel_id = 1 : i64, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}} : (tensor<1024x2048xbf16>, tensor<1024x2048xbf16>, tensor<16xi32>, tensor<16xi32>, tensor<16xi32>, tensor<16xi32>) -> tensor<1024x2048xbf16>
      sdy.return %2 : tensor<1024x2048xbf16>
    } : (tensor<4096x2048xbf16>, tensor<64xi32>, tensor<64xi32>, tensor<64xi32>) -> tensor<4096x2048xbf16>
    return %0 : tensor<4096x2048xbf16>
  }
}
