module @jit_small_cnn attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<16x96x96x3xbf16>, %arg1: tensor<5x5x3x64xbf16>, %arg2: tensor<3x3x64x256xbf16>, %arg3: tensor<256x1000xbf16>) -> (tensor<16x1000xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [2, 2], pad = [[1, 2], [1, 2]], lhs_dilate = [1, 1], rhs_dilate = [1, 1], reverse = [false, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<16x96x96x3xbf16>, tensor<5x5x3x64xbf16>) -> tensor<16x48x48x64xbf16>
    %1 = call @relu(%0) : (tensor<16x48x48x64xbf16>) -> tensor<16x48x48x64xbf16>
    %cst = stablehlo.constant dense<0xFF80> : tensor<bf16>
    %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<bf16>) -> tensor<bf16>
    %3 = "stablehlo.reduce_window"(%1, %2) <{base_dilations = array<i64: 1, 1, 1, 1>, padding = dense<[[0, 0], [0, 1], [0, 1], [0, 0]]> : tensor<4x2xi64>, window_dilations = array<i64: 1, 1, 1, 1>, window_dimensions = array<i64: 1, 3, 3, 1>, window_strides = array<i64: 1, 2, 2, 1>}> ({
    ^bb0(%arg4: tensor<bf16>, %arg5: tensor<bf16>):
      %13 = stablehlo.maximum %arg4, %arg5 : tensor<bf16>
      stablehlo.return %13 : tensor<bf16>
    }) : (tensor<16x48x48x64xbf16>, tensor<bf16>) -> tensor<16x24x24x64xbf16>
    %4 = stablehlo.convolution(%3, %arg2) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [2, 2], pad = [[0, 1], [0, 1]], lhs_dilate = [1, 1], rhs_dilate = [1, 1], reverse = [false, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<16x24x24x64xbf16>, tensor<3x3x64x256xbf16>) -> tensor<16x12x12x256xbf16>
    %5 = call @relu_0(%4) : (tensor<16x12x12x256xbf16>) -> tensor<16x12x12x256xbf16>
    %6 = stablehlo.convert %5 : (tensor<16x12x12x256xbf16>) -> tensor<16x12x12x256xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %7 = stablehlo.reduce(%6 init: %cst_0) applies stablehlo.add across dimensions = [1, 2] : (tensor<16x12x12x256xf32>, tensor<f32>) -> tensor<16x256xf32>
    %cst_1 = stablehlo.constant dense<1.440000e+02> : tensor<f32>
    %8 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<16x256xf32>
    %9 = stablehlo.divide %7, %8 : tensor<16x256xf32>
    %10 = stablehlo.convert %9 : (tensor<16x256xf32>) -> tensor<16x256xbf16>
    %11 = stablehlo.dot_general %10, %arg3, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<16x256xbf16>, tensor<256x1000xbf16>) -> tensor<16x1000xbf16>
    %12 = call @log_softmax(%11) : (tensor<16x1000xbf16>) -> tensor<16x1000xbf16>
    return %12 : tensor<16x1000xbf16>
  }
  func.func private @relu(%arg0: tensor<16x48x48x64xbf16>) -> tensor<16x48x48x64xbf16> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<bf16>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<bf16>) -> tensor<16x48x48x64xbf16>
    %1 = stablehlo.maximum %arg0, %0 : tensor<16x48x48x64xbf16>
    return %1 : tensor<16x48x48x64xbf16>
  }
  func.func private @relu_0(%arg0: tensor<16x12x12x256xbf16>) -> tensor<16x12x12x256xbf16> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<bf16>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<bf16>) -> tensor<16x12x12x256xbf16>
    %1 = stablehlo.maximum %arg0, %0 : tensor<16x12x12x256xbf16>
    return %1 : tensor<16x12x12x256xbf16>
  }
  func.func private @log_softmax(%arg0: tensor<16x1000xbf16>) -> tensor<16x1000xbf16> {
    %cst = stablehlo.constant dense<0xFF80> : tensor<bf16>
    %0 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.maximum across dimensions = [1] : (tensor<16x1000xbf16>, tensor<bf16>) -> tensor<16xbf16>
    %cst_0 = stablehlo.constant dense<0xFF80> : tensor<bf16>
    %1 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<bf16>) -> tensor<16xbf16>
    %2 = stablehlo.maximum %1, %0 : tensor<16xbf16>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0] : (tensor<16xbf16>) -> tensor<16x1xbf16>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1] : (tensor<16x1xbf16>) -> tensor<16x1000xbf16>
    %5 = stablehlo.subtract %arg0, %4 : tensor<16x1000xbf16>
    %6 = stablehlo.exponential %5 : tensor<16x1000xbf16>
    %7 = stablehlo.convert %6 : (tensor<16x1000xbf16>) -> tensor<16x1000xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %8 = stablehlo.reduce(%7 init: %cst_1) applies stablehlo.add across dimensions = [1] : (tensor<16x1000xf32>, tensor<f32>) -> tensor<16xf32>
    %9 = stablehlo.broadcast_in_dim %8, dims = [0] : (tensor<16xf32>) -> tensor<16x1xf32>
    %10 = stablehlo.convert %9 : (tensor<16x1xf32>) -> tensor<16x1xbf16>
    %11 = stablehlo.log %10 : tensor<16x1xbf16>
    %12 = stablehlo.broadcast_in_dim %11, dims = [0, 1] : (tensor<16x1xbf16>) -> tensor<16x1000xbf16>
    %13 = stablehlo.subtract %5, %12 : tensor<16x1000xbf16>
    return %13 : tensor<16x1000xbf16>
  }
}
