module @jit_layer_norm attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<8192x4096xbf16>, %arg1: tensor<4096xbf16>, %arg2: tensor<4096xbf16>) -> (tensor<8192x4096xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.convert %arg0 : (tensor<8192x4096xbf16>) -> tensor<8192x4096xf32>
    %1 = stablehlo.convert %arg0 : (tensor<8192x4096xbf16>) -> tensor<8192x4096xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2 = stablehlo.reduce(%1 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<8192x4096xf32>, tensor<f32>) -> tensor<8192xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0] : (tensor<8192xf32>) -> tensor<8192x1xf32>
    %cst_0 = stablehlo.constant dense<4.096000e+03> : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<8192x1xf32>
    %5 = stablehlo.divide %3, %4 : tensor<8192x1xf32>
    %6 = stablehlo.broadcast_in_dim %5, dims = [0, 1] : (tensor<8192x1xf32>) -> tensor<8192x4096xf32>
    %7 = stablehlo.subtract %0, %6 : tensor<8192x4096xf32>
    %8 = stablehlo.multiply %7, %7 : tensor<8192x4096xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %9 = stablehlo.reduce(%8 init: %cst_1) applies stablehlo.add across dimensions = [1] : (tensor<8192x4096xf32>, tensor<f32>) -> tensor<8192xf32>
    %10 = stablehlo.broadcast_in_dim %9, dims = [0] : (tensor<8192xf32>) -> tensor<8192x1xf32>
    %cst_2 = stablehlo.constant dense<4.096000e+03> : tensor<f32>
    %11 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<8192x1xf32>
    %12 = stablehlo.divide %10, %11 : tensor<8192x1xf32>
    %cst_3 = stablehlo.constant dense<9.99999974E-6> : tensor<f32>
    %13 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<8192x1xf32>
    %14 = stablehlo.add %12, %13 : tensor<8192x1xf32>
    %15 = stablehlo.rsqrt %14 : tensor<8192x1xf32>
    %16 = stablehlo.broadcast_in_dim %15, dims = [0, 1] : (tensor<8192x1xf32>) -> tensor<8192x4096xf32>
    %17 = stablehlo.multiply %7, %16 : tensor<8192x4096xf32>
    %18 = stablehlo.convert %17 : (tensor<8192x4096xf32>) -> tensor<8192x4096xbf16>
    %19 = stablehlo.broadcast_in_dim %arg1, dims = [1] : (tensor<4096xbf16>) -> tensor<1x4096xbf16>
    %20 = stablehlo.broadcast_in_dim %19, dims = [0, 1] : (tensor<1x4096xbf16>) -> tensor<8192x4096xbf16>
    %21 = stablehlo.multiply %18, %20 : tensor<8192x4096xbf16>
    %22 = stablehlo.broadcast_in_dim %arg2, dims = [1] : (tensor<4096xbf16>) -> tensor<1x4096xbf16>
    %23 = stablehlo.broadcast_in_dim %22, dims = [0, 1] : (tensor<1x4096xbf16>) -> tensor<8192x4096xbf16>
    %24 = stablehlo.add %21, %23 : tensor<8192x4096xbf16>
    return %24 : tensor<8192x4096xbf16>
  }
}
