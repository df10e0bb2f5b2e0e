module @jit_attention_gradients attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x4096x128xbf16>, %arg1: tensor<2x4096x128xbf16>, %arg2: tensor<2x4096x128xbf16>, %arg3: tensor<2x4096x128xbf16>) -> (tensor<2x4096x128xbf16> {jax.result_info = "result[0]"}, tensor<2x4096x128xbf16> {jax.result_info = "result[1]"}, tensor<2x4096x128xbf16> {jax.result_info = "result[2]"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, batching_dims = [0] x [0], contracting_dims = [2] x [2], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>) -> tensor<2x4096x4096xf32>
    %cst = stablehlo.constant dense<8.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x4096x4096xf32>
    %2 = stablehlo.divide %0, %1 : tensor<2x4096x4096xf32>
    %3 = stablehlo.iota dim = 0 : tensor<4096x4096xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %4 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<4096x4096xi32>
    %5 = stablehlo.add %3, %4 : tensor<4096x4096xi32>
    %6 = stablehlo.iota dim = 1 : tensor<4096x4096xi32>
    %7 = stablehlo.compare GE, %5, %6, SIGNED : (tensor<4096x4096xi32>, tensor<4096x4096xi32>) -> tensor<4096x4096xi1>
    %cst_0 = stablehlo.constant dense<-1.000000e+09> : tensor<f32>
    %8:2 = call @_where(%7, %2, %cst_0) : (tensor<4096x4096xi1>, tensor<2x4096x4096xf32>, tensor<f32>) -> (tensor<2x4096x4096xf32>, tensor<2x4096x4096xi1>)
    %cst_1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %9 = stablehlo.reduce(%8#0 init: %cst_1) applies stablehlo.maximum across dimensions = [2] : (tensor<2x4096x4096xf32>, tensor<f32>) -> tensor<2x4096xf32>
    %cst_2 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %10 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<2x4096xf32>
    %11 = stablehlo.maximum %10, %9 : tensor<2x4096xf32>
    %12 = stablehlo.broadcast_in_dim %11, dims = [0, 1] : (tensor<2x4096xf32>) -> tensor<2x4096x1xf32>
    %13 = stablehlo.broadcast_in_dim %12, dims = [0, 1, 2] : (tensor<2x4096x1xf32>) -> tensor<2x4096x4096xf32>
    %14 = stablehlo.subtract %8#0, %13 : tensor<2x4096x4096xf32>
    %15 = stablehlo.exponential %14 : tensor<2x4096x4096xf32>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %16 = stablehlo.reduce(%15 init: %cst_3) applies stablehlo.add across dimensions = [2] : (tensor<2x4096x4096xf32>, tensor<f32>) -> tensor<2x4096xf32>
    %17 = stablehlo.broadcast_in_dim %16, dims = [0, 1] : (tensor<2x4096xf32>) -> tensor<2x4096x1xf32>
    %18 = stablehlo.broadcast_in_dim %17, dims = [0, 1, 2] : (tensor<2x4096x1xf32>) -> tensor<2x4096x4096xf32>
    %19 = stablehlo.divide %15, %18 : tensor<2x4096x4096xf32>
    %20 = stablehlo.multiply %17, %17 : tensor<2x4096x1xf32>
    %cst_4 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %21 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<2x4096x1xf32>
    %22 = stablehlo.divide %21, %20 : tensor<2x4096x1xf32>
    %23 = stablehlo.convert %19 : (tensor<2x4096x4096xf32>) -> tensor<2x4096x4096xbf16>
    %24 = stablehlo.dot_general %arg3, %23, batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x128xbf16>, tensor<2x4096x4096xbf16>) -> tensor<2x128x4096xbf16>
    %25 = stablehlo.transpose %24, dims = [0, 2, 1] : (tensor<2x128x4096xbf16>) -> tensor<2x4096x128xbf16>
    %26 = stablehlo.dot_general %arg3, %arg2, batching_dims = [0] x [0], contracting_dims = [2] x [2], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>) -> tensor<2x4096x4096xbf16>
    %27 = stablehlo.convert %26 : (tensor<2x4096x4096xbf16>) -> tensor<2x4096x4096xf32>
    %28 = stablehlo.broadcast_in_dim %22, dims = [0, 1, 2] : (tensor<2x4096x1xf32>) -> tensor<2x4096x4096xf32>
    %29 = stablehlo.multiply %27, %28 : tensor<2x4096x4096xf32>
    %30 = stablehlo.multiply %29, %15 : tensor<2x4096x4096xf32>
    %cst_5 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %31 = stablehlo.reduce(%30 init: %cst_5) applies stablehlo.add across dimensions = [2] : (tensor<2x4096x4096xf32>, tensor<f32>) -> tensor<2x4096xf32>
    %32 = stablehlo.reshape %31 : (tensor<2x4096xf32>) -> tensor<2x4096x1xf32>
    %33 = stablehlo.negate %32 : tensor<2x4096x1xf32>
    %34 = stablehlo.broadcast_in_dim %17, dims = [0, 1, 2] : (tensor<2x4096x1xf32>) -> tensor<2x4096x4096xf32>
    %35 = stablehlo.divide %27, %34 : tensor<2x4096x4096xf32>
    %cst_6 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %36 = stablehlo.reduce(%33 init: %cst_6) applies stablehlo.add across dimensions = [2] : (tensor<2x4096x1xf32>, tensor<f32>) -> tensor<2x4096xf32>
    %37 = stablehlo.broadcast_in_dim %36, dims = [0, 1] : (tensor<2x4096xf32>) -> tensor<2x4096x4096xf32>
    %38 = stablehlo.add %35, %37 : tensor<2x4096x4096xf32>
    %39 = stablehlo.multiply %38, %15 : tensor<2x4096x4096xf32>
    %40 = call @_where_0(%8#1, %39) : (tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>) -> tensor<2x4096x4096xf32>
    %cst_7 = stablehlo.constant dense<8.000000e+00> : tensor<f32>
    %41 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<f32>) -> tensor<2x4096x4096xf32>
    %42 = stablehlo.divide %40, %41 : tensor<2x4096x4096xf32>
    %43 = stablehlo.dot_general %42, %arg0, batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x4096xf32>, tensor<2x4096x128xbf16>) -> tensor<2x4096x128xf32>
    %44 = stablehlo.convert %43 : (tensor<2x4096x128xf32>) -> tensor<2x4096x128xbf16>
    %45 = stablehlo.dot_general %42, %arg1, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x4096xf32>, tensor<2x4096x128xbf16>) -> tensor<2x4096x128xf32>
    %46 = stablehlo.convert %45 : (tensor<2x4096x128xf32>) -> tensor<2x4096x128xbf16>
    return %46, %44, %25 : tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>
  }
  func.func private @_where(%arg0: tensor<4096x4096xi1>, %arg1: tensor<2x4096x4096xf32>, %arg2: tensor<f32>) -> (tensor<2x4096x4096xf32>, tensor<2x4096x4096xi1>) {
    %0 = stablehlo.convert %arg2 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [1, 2] : (tensor<4096x4096xi1>) -> tensor<2x4096x4096xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x4096x4096xf32>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>
    return %3, %1 : tensor<2x4096x4096xf32>, tensor<2x4096x4096xi1>
  }
  func.func private @_where_0(%arg0: tensor<2x4096x4096xi1>, %arg1: tensor<2x4096x4096xf32>) -> tensor<2x4096x4096xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x4096x4096xf32>
    %1 = stablehlo.select %arg0, %arg1, %0 : tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>
    return %1 : tensor<2x4096x4096xf32>
  }
}
