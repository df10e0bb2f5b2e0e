module @jit_decode attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<4x1x32x128xbf16>, %arg1: tensor<4x4096x8x128xbf16>, %arg2: tensor<4x4096x8x128xbf16>, %arg3: tensor<4xi32>) -> (tensor<4x1x32x128xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.reshape %arg0 : (tensor<4x1x32x128xbf16>) -> tensor<4x1x8x4x128xbf16>
    %1 = stablehlo.dot_general %0, %arg1, batching_dims = [0, 2] x [0, 2], contracting_dims = [4] x [3], precision = [DEFAULT, DEFAULT], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<4x1x8x4x128xbf16>, tensor<4x4096x8x128xbf16>) -> tensor<4x8x1x4x4096xf32>
    %cst = stablehlo.constant dense<0.0883883461> : tensor<f32>
    %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x8x1x4x4096xf32>
    %3 = stablehlo.multiply %1, %2 : tensor<4x8x1x4x4096xf32>
    %c = stablehlo.constant dense<true> : tensor<i1>
    %4 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i1>) -> tensor<4x8x1x4096xi1>
    %5 = stablehlo.iota dim = 0 : tensor<4096xi32>
    %6 = stablehlo.broadcast_in_dim %5, dims = [2] : (tensor<4096xi32>) -> tensor<1x1x4096xi32>
    %7 = stablehlo.broadcast_in_dim %arg3, dims = [0] : (tensor<4xi32>) -> tensor<4x1x1xi32>
    %8 = stablehlo.broadcast_in_dim %6, dims = [0, 1, 2] : (tensor<1x1x4096xi32>) -> tensor<4x1x4096xi32>
    %9 = stablehlo.broadcast_in_dim %7, dims = [0, 1, 2] : (tensor<4x1x1xi32>) -> tensor<4x1x4096xi32>
    %10 = stablehlo.compare LT, %8, %9, SIGNED : (tensor<4x1x4096xi32>, tensor<4x1x4096xi32>) -> tensor<4x1x4096xi1>
    %c_0 = stablehlo.constant dense<true> : tensor<i1>
    %11 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i1>) -> tensor<4x1x4096xi1>
    %12 = stablehlo.and %11, %10 : tensor<4x1x4096xi1>
    %13 = stablehlo.broadcast_in_dim %12, dims = [0, 2, 3] : (tensor<4x1x4096xi1>) -> tensor<4x1x1x4096xi1>
    %14 = stablehlo.broadcast_in_dim %13, dims = [0, 1, 2, 3] : (tensor<4x1x1x4096xi1>) -> tensor<4x8x1x4096xi1>
    %15 = stablehlo.and %4, %14 : tensor<4x8x1x4096xi1>
    %cst_1 = stablehlo.constant dense<-2.38197633E+38> : tensor<f32>
    %16 = call @_where(%15, %3, %cst_1) : (tensor<4x8x1x4096xi1>, tensor<4x8x1x4x4096xf32>, tensor<f32>) -> tensor<4x4x8x1x4096xf32>
    %cst_2 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %17 = stablehlo.reduce(%16 init: %cst_2) applies stablehlo.maximum across dimensions = [4] : (tensor<4x4x8x1x4096xf32>, tensor<f32>) -> tensor<4x4x8x1xf32>
    %cst_3 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %18 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<4x4x8x1xf32>
    %19 = stablehlo.maximum %18, %17 : tensor<4x4x8x1xf32>
    %20 = stablehlo.broadcast_in_dim %19, dims = [0, 1, 2, 3] : (tensor<4x4x8x1xf32>) -> tensor<4x4x8x1x1xf32>
    %21 = stablehlo.broadcast_in_dim %20, dims = [0, 1, 2, 3, 4] : (tensor<4x4x8x1x1xf32>) -> tensor<4x4x8x1x4096xf32>
    %22 = stablehlo.subtract %16, %21 : tensor<4x4x8x1x4096xf32>
    %23 = stablehlo.exponential %22 : tensor<4x4x8x1x4096xf32>
    %cst_4 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %24 = stablehlo.reduce(%23 init: %cst_4) applies stablehlo.add across dimensions = [4] : (tensor<4x4x8x1x4096xf32>, tensor<f32>) -> tensor<4x4x8x1xf32>
    %25 = stablehlo.broadcast_in_dim %24, dims = [0, 1, 2, 3] : (tensor<4x4x8x1xf32>) -> tensor<4x4x8x1x1xf32>
    %26 = stablehlo.broadcast_in_dim %25, dims = [0, 1, 2, 3, 4] : (tensor<4x4x8x1x1xf32>) -> tensor<4x4x8x1x4096xf32>
    %27 = stablehlo.divide %23, %26 : tensor<4x4x8x1x4096xf32>
    %28 = stablehlo.convert %27 : (tensor<4x4x8x1x4096xf32>) -> tensor<4x4x8x1x4096xbf16>
    %29 = stablehlo.dot_general %arg2, %28, batching_dims = [0, 2] x [1, 2], contracting_dims = [1] x [4], precision = [DEFAULT, DEFAULT] : (tensor<4x4096x8x128xbf16>, tensor<4x4x8x1x4096xbf16>) -> tensor<4x8x128x4x1xbf16>
    %30 = stablehlo.transpose %29, dims = [3, 0, 4, 1, 2] : (tensor<4x8x128x4x1xbf16>) -> tensor<4x4x1x8x128xbf16>
    %31 = stablehlo.transpose %30, dims = [1, 2, 3, 0, 4] : (tensor<4x4x1x8x128xbf16>) -> tensor<4x1x8x4x128xbf16>
    %32 = stablehlo.reshape %31 : (tensor<4x1x8x4x128xbf16>) -> tensor<4x1x32x128xbf16>
    return %32 : tensor<4x1x32x128xbf16>
  }
  func.func private @_where(%arg0: tensor<4x8x1x4096xi1>, %arg1: tensor<4x8x1x4x4096xf32>, %arg2: tensor<f32>) -> tensor<4x4x8x1x4096xf32> {
    %0 = stablehlo.broadcast_in_dim %arg2, dims = [] : (tensor<f32>) -> tensor<4x8x1x4096xf32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [1, 2, 3, 4] : (tensor<4x8x1x4096xi1>) -> tensor<4x4x8x1x4096xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [1, 2, 3, 4] : (tensor<4x8x1x4096xf32>) -> tensor<4x4x8x1x4096xf32>
    %3 = stablehlo.transpose %arg1, dims = [3, 0, 1, 2, 4] : (tensor<4x8x1x4x4096xf32>) -> tensor<4x4x8x1x4096xf32>
    %4 = stablehlo.select %1, %3, %2 : tensor<4x4x8x1x4096xi1>, tensor<4x4x8x1x4096xf32>
    return %4 : tensor<4x4x8x1x4096xf32>
  }
}
