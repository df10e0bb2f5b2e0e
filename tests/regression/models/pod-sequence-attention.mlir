module @jit_attention attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["chips"=4]> {stablehlo.mesh = {axes = [{name = "chips", size = 4 : i64}]}}
  func.func public @main(%arg0: tensor<8x2048x64xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"chips"}, {}]>}, %arg1: tensor<8x2048x64xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"chips"}, {}]>}, %arg2: tensor<8x2048x64xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"chips"}, {}]>}) -> (tensor<8x2048x64xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, batching_dims = [0] x [0], contracting_dims = [2] x [2], precision = [DEFAULT, DEFAULT] : (tensor<8x2048x64xbf16>, tensor<8x2048x64xbf16>) -> tensor<8x2048x2048xf32>
    %cst = stablehlo.constant dense<8.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<8x2048x2048xf32>
    %2 = stablehlo.divide %0, %1 : tensor<8x2048x2048xf32>
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %3 = stablehlo.reduce(%2 init: %cst_0) applies stablehlo.maximum across dimensions = [2] : (tensor<8x2048x2048xf32>, tensor<f32>) -> tensor<8x2048xf32>
    %cst_1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<8x2048xf32>
    %5 = stablehlo.maximum %4, %3 : tensor<8x2048xf32>
    %6 = stablehlo.broadcast_in_dim %5, dims = [0, 1] : (tensor<8x2048xf32>) -> tensor<8x2048x1xf32>
    %7 = stablehlo.broadcast_in_dim %6, dims = [0, 1, 2] : (tensor<8x2048x1xf32>) -> tensor<8x2048x2048xf32>
    %8 = stablehlo.subtract %2, %7 : tensor<8x2048x2048xf32>
    %9 = stablehlo.exponential %8 : tensor<8x2048x2048xf32>
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %10 = stablehlo.reduce(%9 init: %cst_2) applies stablehlo.add across dimensions = [2] : (tensor<8x2048x2048xf32>, tensor<f32>) -> tensor<8x2048xf32>
    %11 = stablehlo.broadcast_in_dim %10, dims = [0, 1] : (tensor<8x2048xf32>) -> tensor<8x2048x1xf32>
    %12 = stablehlo.broadcast_in_dim %11, dims = [0, 1, 2] : (tensor<8x2048x1xf32>) -> tensor<8x2048x2048xf32>
    %13 = stablehlo.divide %9, %12 : tensor<8x2048x2048xf32>
    %14 = stablehlo.convert %13 : (tensor<8x2048x2048xf32>) -> tensor<8x2048x2048xbf16>
    %15 = stablehlo.dot_general %14, %arg2, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<8x2048x2048xbf16>, tensor<8x2048x64xbf16>) -> tensor<8x2048x64xbf16>
    return %15 : tensor<8x2048x64xbf16>
  }
}
