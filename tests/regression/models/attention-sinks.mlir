module @jit_sink_attention attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<4x4096x128xbf16>, %arg1: tensor<4x4096x128xbf16>, %arg2: tensor<4x4096x128xbf16>, %arg3: tensor<4x1x1xf32>, %arg4: tensor<4096xi1>) -> (tensor<4x4096x128xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.iota dim = 0 : tensor<4096xi32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<4096xi32>) -> tensor<4096x1xi32>
    %2 = stablehlo.iota dim = 0 : tensor<4096xi32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [1] : (tensor<4096xi32>) -> tensor<1x4096xi32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1] : (tensor<1x4096xi32>) -> tensor<4096x4096xi32>
    %5 = stablehlo.broadcast_in_dim %1, dims = [0, 1] : (tensor<4096x1xi32>) -> tensor<4096x4096xi32>
    %6 = stablehlo.compare LE, %4, %5, SIGNED : (tensor<4096x4096xi32>, tensor<4096x4096xi32>) -> tensor<4096x4096xi1>
    %c = stablehlo.constant dense<1024> : tensor<i32>
    %7 = call @floor_divide(%1, %c) : (tensor<4096x1xi32>, tensor<i32>) -> tensor<4096x1xi32>
    %c_0 = stablehlo.constant dense<1024> : tensor<i32>
    %8 = call @floor_divide_0(%2, %c_0) : (tensor<4096xi32>, tensor<i32>) -> tensor<4096xi32>
    %9 = stablehlo.broadcast_in_dim %8, dims = [1] : (tensor<4096xi32>) -> tensor<1x4096xi32>
    %10 = stablehlo.broadcast_in_dim %7, dims = [0, 1] : (tensor<4096x1xi32>) -> tensor<4096x4096xi32>
    %11 = stablehlo.broadcast_in_dim %9, dims = [0, 1] : (tensor<1x4096xi32>) -> tensor<4096x4096xi32>
    %12 = stablehlo.compare EQ, %10, %11, SIGNED : (tensor<4096x4096xi32>, tensor<4096x4096xi32>) -> tensor<4096x4096xi1>
    %13 = stablehlo.and %6, %12 : tensor<4096x4096xi1>
    %14 = stablehlo.broadcast_in_dim %arg4, dims = [1] : (tensor<4096xi1>) -> tensor<1x4096xi1>
    %15 = stablehlo.broadcast_in_dim %14, dims = [0, 1] : (tensor<1x4096xi1>) -> tensor<4096x4096xi1>
    %16 = stablehlo.and %13, %15 : tensor<4096x4096xi1>
    %17 = stablehlo.transpose %arg1, dims = [0, 2, 1] : (tensor<4x4096x128xbf16>) -> tensor<4x128x4096xbf16>
    %18 = stablehlo.dot_general %arg0, %17, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x4096x128xbf16>, tensor<4x128x4096xbf16>) -> tensor<4x4096x4096xf32>
    %cst = stablehlo.constant dense<-1.000000e+09> : tensor<f32>
    %19 = call @_where_2(%16, %18, %cst) : (tensor<4096x4096xi1>, tensor<4x4096x4096xf32>, tensor<f32>) -> tensor<4x4096x4096xf32>
    %20 = stablehlo.broadcast_in_dim %arg3, dims = [0, 1, 2] : (tensor<4x1x1xf32>) -> tensor<4x4096x1xf32>
    %21 = stablehlo.concatenate %19, %20, dim = 2 : (tensor<4x4096x4096xf32>, tensor<4x4096x1xf32>) -> tensor<4x4096x4097xf32>
    %cst_1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %22 = stablehlo.reduce(%21 init: %cst_1) applies stablehlo.maximum across dimensions = [2] : (tensor<4x4096x4097xf32>, tensor<f32>) -> tensor<4x4096xf32>
    %cst_2 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %23 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<4x4096xf32>
    %24 = stablehlo.maximum %23, %22 : tensor<4x4096xf32>
    %25 = stablehlo.broadcast_in_dim %24, dims = [0, 1] : (tensor<4x4096xf32>) -> tensor<4x4096x1xf32>
    %26 = stablehlo.broadcast_in_dim %25, dims = [0, 1, 2] : (tensor<4x4096x1xf32>) -> tensor<4x4096x4097xf32>
    %27 = stablehlo.subtract %21, %26 : tensor<4x4096x4097xf32>
    %28 = stablehlo.exponential %27 : tensor<4x4096x4097xf32>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %29 = stablehlo.reduce(%28 init: %cst_3) applies stablehlo.add across dimensions = [2] : (tensor<4x4096x4097xf32>, tensor<f32>) -> tensor<4x4096xf32>
    %30 = stablehlo.broadcast_in_dim %29, dims = [0, 1] : (tensor<4x4096xf32>) -> tensor<4x4096x1xf32>
    %31 = stablehlo.broadcast_in_dim %30, dims = [0, 1, 2] : (tensor<4x4096x1xf32>) -> tensor<4x4096x4097xf32>
    %32 = stablehlo.divide %28, %31 : tensor<4x4096x4097xf32>
    %33 = stablehlo.slice %32 [0:4, 0:4096, 0:4096] : (tensor<4x4096x4097xf32>) -> tensor<4x4096x4096xf32>
    %34 = stablehlo.convert %33 : (tensor<4x4096x4096xf32>) -> tensor<4x4096x4096xbf16>
    %35 = stablehlo.dot_general %34, %arg2, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x4096x4096xbf16>, tensor<4x4096x128xbf16>) -> tensor<4x4096x128xbf16>
    return %35 : tensor<4x4096x128xbf16>
  }
  func.func private @floor_divide(%arg0: tensor<4096x1xi32>, %arg1: tensor<i32>) -> tensor<4096x1xi32> {
    %0 = stablehlo.convert %arg1 : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<i32>) -> tensor<4096x1xi32>
    %2 = stablehlo.divide %arg0, %1 : tensor<4096x1xi32>
    %3 = stablehlo.sign %arg0 : tensor<4096x1xi32>
    %4 = stablehlo.sign %0 : tensor<i32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [] : (tensor<i32>) -> tensor<4096x1xi32>
    %6 = stablehlo.compare NE, %3, %5, SIGNED : (tensor<4096x1xi32>, tensor<4096x1xi32>) -> tensor<4096x1xi1>
    %7 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<i32>) -> tensor<4096x1xi32>
    %8 = stablehlo.remainder %arg0, %7 : tensor<4096x1xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %9 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<4096x1xi32>
    %10 = stablehlo.compare NE, %8, %9, SIGNED : (tensor<4096x1xi32>, tensor<4096x1xi32>) -> tensor<4096x1xi1>
    %11 = stablehlo.and %6, %10 : tensor<4096x1xi1>
    %c_0 = stablehlo.constant dense<1> : tensor<i32>
    %12 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<4096x1xi32>
    %13 = stablehlo.subtract %2, %12 : tensor<4096x1xi32>
    %14 = call @_where(%11, %13, %2) : (tensor<4096x1xi1>, tensor<4096x1xi32>, tensor<4096x1xi32>) -> tensor<4096x1xi32>
    return %14 : tensor<4096x1xi32>
  }
  func.func private @_where(%arg0: tensor<4096x1xi1>, %arg1: tensor<4096x1xi32>, %arg2: tensor<4096x1xi32>) -> tensor<4096x1xi32> {
    %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<4096x1xi1>, tensor<4096x1xi32>
    return %0 : tensor<4096x1xi32>
  }
  func.func private @floor_divide_0(%arg0: tensor<4096xi32>, %arg1: tensor<i32>) -> tensor<4096xi32> {
    %0 = stablehlo.convert %arg1 : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<i32>) -> tensor<4096xi32>
    %2 = stablehlo.divide %arg0, %1 : tensor<4096xi32>
    %3 = stablehlo.sign %arg0 : tensor<4096xi32>
    %4 = stablehlo.sign %0 : tensor<i32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [] : (tensor<i32>) -> tensor<4096xi32>
    %6 = stablehlo.compare NE, %3, %5, SIGNED : (tensor<4096xi32>, tensor<4096xi32>) -> tensor<4096xi1>
    %7 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<i32>) -> tensor<4096xi32>
    %8 = stablehlo.remainder %arg0, %7 : tensor<4096xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %9 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<4096xi32>
    %10 = stablehlo.compare NE, %8, %9, SIGNED : (tensor<4096xi32>, tensor<4096xi32>) -> tensor<4096xi1>
    %11 = stablehlo.and %6, %10 : tensor<4096xi1>
    %c_0 = stablehlo.constant dense<1> : tensor<i32>
    %12 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<4096xi32>
    %13 = stablehlo.subtract %2, %12 : tensor<4096xi32>
    %14 = call @_where_1(%11, %13, %2) : (tensor<4096xi1>, tensor<4096xi32>, tensor<4096xi32>) -> tensor<4096xi32>
    return %14 : tensor<4096xi32>
  }
  func.func private @_where_1(%arg0: tensor<4096xi1>, %arg1: tensor<4096xi32>, %arg2: tensor<4096xi32>) -> tensor<4096xi32> {
    %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<4096xi1>, tensor<4096xi32>
    return %0 : tensor<4096xi32>
  }
  func.func private @_where_2(%arg0: tensor<4096x4096xi1>, %arg1: tensor<4x4096x4096xf32>, %arg2: tensor<f32>) -> tensor<4x4096x4096xf32> {
    %0 = stablehlo.convert %arg2 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [1, 2] : (tensor<4096x4096xi1>) -> tensor<4x4096x4096xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<4x4096x4096xf32>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<4x4096x4096xi1>, tensor<4x4096x4096xf32>
    return %3 : tensor<4x4096x4096xf32>
  }
}
