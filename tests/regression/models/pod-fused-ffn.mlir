module @jit__lambda attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["chips"=4]> {stablehlo.mesh = {axes = [{name = "chips", size = 4 : i64}]}}
  func.func public @main(%arg0: tensor<2048x2048xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}, %arg1: tensor<2048x16384xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"chips"}]>}, %arg2: tensor<8192x2048xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"chips"}, {}]>}) -> (tensor<2048x2048xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<2048x2048xbf16>, tensor<2048x16384xbf16>) -> tensor<2048x16384xbf16>
    %1 = stablehlo.slice %0 [0:2048, 0:8192] : (tensor<2048x16384xbf16>) -> tensor<2048x8192xbf16>
    %2 = stablehlo.slice %0 [0:2048, 8192:16384] : (tensor<2048x16384xbf16>) -> tensor<2048x8192xbf16>
    %3 = stablehlo.multiply %1, %2 : tensor<2048x8192xbf16>
    %4 = stablehlo.dot_general %3, %arg2, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<2048x8192xbf16>, tensor<8192x2048xbf16>) -> tensor<2048x2048xbf16>
    return %4 : tensor<2048x2048xbf16>
  }
}
