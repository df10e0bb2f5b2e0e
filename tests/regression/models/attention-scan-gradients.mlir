module @jit_stacked_attention_gradients attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x4096x128xbf16>, %arg1: tensor<2x128x128xbf16>, %arg2: tensor<2x4096x128xbf16>) -> (tensor<2x4096x128xbf16> {jax.result_info = "result[0]"}, tensor<2x128x128xbf16> {jax.result_info = "result[1]"}) {
    %0 = stablehlo.iota dim = 0 : tensor<4096x4096xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<4096x4096xi32>
    %2 = stablehlo.add %0, %1 : tensor<4096x4096xi32>
    %3 = stablehlo.iota dim = 1 : tensor<4096x4096xi32>
    %4 = stablehlo.compare GE, %2, %3, SIGNED : (tensor<4096x4096xi32>, tensor<4096x4096xi32>) -> tensor<4096x4096xi1>
    %cst = stablehlo.constant dense<-1.000000e+09> : tensor<f32>
    %5:2 = call @_where(%4, %cst) : (tensor<4096x4096xi1>, tensor<f32>) -> (tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>)
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<bf16>
    %6 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<bf16>) -> tensor<2x2x4096x128xbf16>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<bf16>
    %7 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<bf16>) -> tensor<2x2x4096x128xbf16>
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %8 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<2x2x4096x4096xf32>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %9 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<2x2x4096x1xf32>
    %cst_4 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %10 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<2x2x4096x1xf32>
    %cst_5 = stablehlo.constant dense<0.000000e+00> : tensor<bf16>
    %11 = stablehlo.broadcast_in_dim %cst_5, dims = [] : (tensor<bf16>) -> tensor<2x2x4096x4096xbf16>
    %c_6 = stablehlo.constant dense<0> : tensor<i32>
    %12:11 = stablehlo.while(%iterArg = %arg1, %iterArg_9 = %5#0, %iterArg_10 = %5#1, %iterArg_11 = %c_6, %iterArg_12 = %arg0, %iterArg_13 = %6, %iterArg_14 = %7, %iterArg_15 = %8, %iterArg_16 = %9, %iterArg_17 = %10, %iterArg_18 = %11) : tensor<2x128x128xbf16>, tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>, tensor<i32>, tensor<2x4096x128xbf16>, tensor<2x2x4096x128xbf16>, tensor<2x2x4096x128xbf16>, tensor<2x2x4096x4096xf32>, tensor<2x2x4096x1xf32>, tensor<2x2x4096x1xf32>, tensor<2x2x4096x4096xbf16>
    cond {
      %c_19 = stablehlo.constant dense<2> : tensor<i32>
      %15 = stablehlo.compare LT, %iterArg_11, %c_19, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %15 : tensor<i1>
    } do {
      %15 = func.call @dynamic_index_in_dim(%iterArg, %iterArg_11) : (tensor<2x128x128xbf16>, tensor<i32>) -> tensor<128x128xbf16>
      %16:7 = func.call @closed_call(%iterArg_9, %iterArg_10, %iterArg_12, %15) : (tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>, tensor<2x4096x128xbf16>, tensor<128x128xbf16>) -> (tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>, tensor<2x4096x4096xf32>, tensor<2x4096x1xf32>, tensor<2x4096x1xf32>, tensor<2x4096x4096xbf16>)
      %17 = func.call @dynamic_update_index_in_dim(%iterArg_13, %16#1, %iterArg_11) : (tensor<2x2x4096x128xbf16>, tensor<2x4096x128xbf16>, tensor<i32>) -> tensor<2x2x4096x128xbf16>
      %18 = func.call @dynamic_update_index_in_dim(%iterArg_14, %16#2, %iterArg_11) : (tensor<2x2x4096x128xbf16>, tensor<2x4096x128xbf16>, tensor<i32>) -> tensor<2x2x4096x128xbf16>
      %19 = func.call @dynamic_update_index_in_dim_1(%iterArg_15, %16#3, %iterArg_11) : (tensor<2x2x4096x4096xf32>, tensor<2x4096x4096xf32>, tensor<i32>) -> tensor<2x2x4096x4096xf32>
      %20 = func.call @dynamic_update_index_in_dim_2(%iterArg_16, %16#4, %iterArg_11) : (tensor<2x2x4096x1xf32>, tensor<2x4096x1xf32>, tensor<i32>) -> tensor<2x2x4096x1xf32>
      %21 = func.call @dynamic_update_index_in_dim_2(%iterArg_17, %16#5, %iterArg_11) : (tensor<2x2x4096x1xf32>, tensor<2x4096x1xf32>, tensor<i32>) -> tensor<2x2x4096x1xf32>
      %22 = func.call @dynamic_update_index_in_dim_3(%iterArg_18, %16#6, %iterArg_11) : (tensor<2x2x4096x4096xbf16>, tensor<2x4096x4096xbf16>, tensor<i32>) -> tensor<2x2x4096x4096xbf16>
      %c_19 = stablehlo.constant dense<1> : tensor<i32>
      %23 = stablehlo.add %iterArg_11, %c_19 : tensor<i32>
      stablehlo.return %iterArg, %iterArg_9, %iterArg_10, %23, %16#0, %17, %18, %19, %20, %21, %22 : tensor<2x128x128xbf16>, tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>, tensor<i32>, tensor<2x4096x128xbf16>, tensor<2x2x4096x128xbf16>, tensor<2x2x4096x128xbf16>, tensor<2x2x4096x4096xf32>, tensor<2x2x4096x1xf32>, tensor<2x2x4096x1xf32>, tensor<2x2x4096x4096xbf16>
    }
    %cst_7 = stablehlo.constant dense<0.000000e+00> : tensor<bf16>
    %13 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<bf16>) -> tensor<2x128x128xbf16>
    %c_8 = stablehlo.constant dense<0> : tensor<i32>
    %14:11 = stablehlo.while(%iterArg = %arg1, %iterArg_9 = %12#5, %iterArg_10 = %12#6, %iterArg_11 = %12#7, %iterArg_12 = %12#8, %iterArg_13 = %12#9, %iterArg_14 = %12#10, %iterArg_15 = %5#0, %iterArg_16 = %c_8, %iterArg_17 = %arg2, %iterArg_18 = %13) : tensor<2x128x128xbf16>, tensor<2x2x4096x128xbf16>, tensor<2x2x4096x128xbf16>, tensor<2x2x4096x4096xf32>, tensor<2x2x4096x1xf32>, tensor<2x2x4096x1xf32>, tensor<2x2x4096x4096xbf16>, tensor<2x4096x4096xi1>, tensor<i32>, tensor<2x4096x128xbf16>, tensor<2x128x128xbf16>
    cond {
      %c_19 = stablehlo.constant dense<2> : tensor<i32>
      %15 = stablehlo.compare LT, %iterArg_16, %c_19, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %15 : tensor<i1>
    } do {
      %c_19 = stablehlo.constant dense<2> : tensor<i32>
      %15 = stablehlo.subtract %c_19, %iterArg_16 : tensor<i32>
      %c_20 = stablehlo.constant dense<1> : tensor<i32>
      %16 = stablehlo.subtract %15, %c_20 : tensor<i32>
      %17 = func.call @dynamic_index_in_dim(%iterArg, %16) : (tensor<2x128x128xbf16>, tensor<i32>) -> tensor<128x128xbf16>
      %18 = func.call @dynamic_index_in_dim_4(%iterArg_9, %16) : (tensor<2x2x4096x128xbf16>, tensor<i32>) -> tensor<2x4096x128xbf16>
      %19 = func.call @dynamic_index_in_dim_4(%iterArg_10, %16) : (tensor<2x2x4096x128xbf16>, tensor<i32>) -> tensor<2x4096x128xbf16>
      %20 = func.call @dynamic_index_in_dim_5(%iterArg_11, %16) : (tensor<2x2x4096x4096xf32>, tensor<i32>) -> tensor<2x4096x4096xf32>
      %21 = func.call @dynamic_index_in_dim_6(%iterArg_12, %16) : (tensor<2x2x4096x1xf32>, tensor<i32>) -> tensor<2x4096x1xf32>
      %22 = func.call @dynamic_index_in_dim_6(%iterArg_13, %16) : (tensor<2x2x4096x1xf32>, tensor<i32>) -> tensor<2x4096x1xf32>
      %23 = func.call @dynamic_index_in_dim_7(%iterArg_14, %16) : (tensor<2x2x4096x4096xbf16>, tensor<i32>) -> tensor<2x4096x4096xbf16>
      %24:2 = func.call @closed_call_8(%iterArg_15, %iterArg_17, %17, %18, %19, %20, %21, %22, %23) : (tensor<2x4096x4096xi1>, tensor<2x4096x128xbf16>, tensor<128x128xbf16>, tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>, tensor<2x4096x4096xf32>, tensor<2x4096x1xf32>, tensor<2x4096x1xf32>, tensor<2x4096x4096xbf16>) -> (tensor<2x4096x128xbf16>, tensor<128x128xbf16>)
      %25 = func.call @dynamic_update_index_in_dim_10(%iterArg_18, %24#1, %16) : (tensor<2x128x128xbf16>, tensor<128x128xbf16>, tensor<i32>) -> tensor<2x128x128xbf16>
      %c_21 = stablehlo.constant dense<1> : tensor<i32>
      %26 = stablehlo.add %iterArg_16, %c_21 : tensor<i32>
      stablehlo.return %iterArg, %iterArg_9, %iterArg_10, %iterArg_11, %iterArg_12, %iterArg_13, %iterArg_14, %iterArg_15, %26, %24#0, %25 : tensor<2x128x128xbf16>, tensor<2x2x4096x128xbf16>, tensor<2x2x4096x128xbf16>, tensor<2x2x4096x4096xf32>, tensor<2x2x4096x1xf32>, tensor<2x2x4096x1xf32>, tensor<2x2x4096x4096xbf16>, tensor<2x4096x4096xi1>, tensor<i32>, tensor<2x4096x128xbf16>, tensor<2x128x128xbf16>
    }
    return %14#9, %14#10 : tensor<2x4096x128xbf16>, tensor<2x128x128xbf16>
  }
  func.func private @_where(%arg0: tensor<4096x4096xi1>, %arg1: tensor<f32>) -> (tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>) {
    %0 = stablehlo.convert %arg1 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [1, 2] : (tensor<4096x4096xi1>) -> tensor<2x4096x4096xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x4096x4096xf32>
    return %1, %2 : tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>
  }
  func.func private @dynamic_index_in_dim(%arg0: tensor<2x128x128xbf16>, %arg1: tensor<i32>) -> tensor<128x128xbf16> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, %c_0, sizes = [1, 128, 128] : (tensor<2x128x128xbf16>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x128x128xbf16>
    %1 = stablehlo.reshape %0 : (tensor<1x128x128xbf16>) -> tensor<128x128xbf16>
    return %1 : tensor<128x128xbf16>
  }
  func.func private @closed_call(%arg0: tensor<2x4096x4096xi1>, %arg1: tensor<2x4096x4096xf32>, %arg2: tensor<2x4096x128xbf16>, %arg3: tensor<128x128xbf16>) -> (tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>, tensor<2x4096x4096xf32>, tensor<2x4096x1xf32>, tensor<2x4096x1xf32>, tensor<2x4096x4096xbf16>) {
    %0 = stablehlo.dot_general %arg2, %arg3, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x128xbf16>, tensor<128x128xbf16>) -> tensor<2x4096x128xbf16>
    %1 = stablehlo.dot_general %0, %arg2, batching_dims = [0] x [0], contracting_dims = [2] x [2], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>) -> tensor<2x4096x4096xf32>
    %cst = stablehlo.constant dense<8.000000e+00> : tensor<f32>
    %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x4096x4096xf32>
    %3 = stablehlo.divide %1, %2 : tensor<2x4096x4096xf32>
    %4 = call @_where_0(%3, %arg0, %arg1) : (tensor<2x4096x4096xf32>, tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>) -> tensor<2x4096x4096xf32>
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %5 = stablehlo.reduce(%4 init: %cst_0) applies stablehlo.maximum across dimensions = [2] : (tensor<2x4096x4096xf32>, tensor<f32>) -> tensor<2x4096xf32>
    %cst_1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %6 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<2x4096xf32>
    %7 = stablehlo.maximum %6, %5 : tensor<2x4096xf32>
    %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1] : (tensor<2x4096xf32>) -> tensor<2x4096x1xf32>
    %9 = stablehlo.broadcast_in_dim %8, dims = [0, 1, 2] : (tensor<2x4096x1xf32>) -> tensor<2x4096x4096xf32>
    %10 = stablehlo.subtract %4, %9 : tensor<2x4096x4096xf32>
    %11 = stablehlo.exponential %10 : tensor<2x4096x4096xf32>
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %12 = stablehlo.reduce(%11 init: %cst_2) applies stablehlo.add across dimensions = [2] : (tensor<2x4096x4096xf32>, tensor<f32>) -> tensor<2x4096xf32>
    %13 = stablehlo.broadcast_in_dim %12, dims = [0, 1] : (tensor<2x4096xf32>) -> tensor<2x4096x1xf32>
    %14 = stablehlo.broadcast_in_dim %13, dims = [0, 1, 2] : (tensor<2x4096x1xf32>) -> tensor<2x4096x4096xf32>
    %15 = stablehlo.divide %11, %14 : tensor<2x4096x4096xf32>
    %16 = stablehlo.multiply %13, %13 : tensor<2x4096x1xf32>
    %cst_3 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %17 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<2x4096x1xf32>
    %18 = stablehlo.divide %17, %16 : tensor<2x4096x1xf32>
    %19 = stablehlo.convert %15 : (tensor<2x4096x4096xf32>) -> tensor<2x4096x4096xbf16>
    %20 = stablehlo.dot_general %19, %arg2, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x4096xbf16>, tensor<2x4096x128xbf16>) -> tensor<2x4096x128xbf16>
    %21 = stablehlo.add %arg2, %20 : tensor<2x4096x128xbf16>
    return %21, %arg2, %0, %11, %13, %18, %19 : tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>, tensor<2x4096x4096xf32>, tensor<2x4096x1xf32>, tensor<2x4096x1xf32>, tensor<2x4096x4096xbf16>
  }
  func.func private @_where_0(%arg0: tensor<2x4096x4096xf32>, %arg1: tensor<2x4096x4096xi1>, %arg2: tensor<2x4096x4096xf32>) -> tensor<2x4096x4096xf32> {
    %0 = stablehlo.select %arg1, %arg0, %arg2 : tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>
    return %0 : tensor<2x4096x4096xf32>
  }
  func.func private @dynamic_update_index_in_dim(%arg0: tensor<2x2x4096x128xbf16>, %arg1: tensor<2x4096x128xbf16>, %arg2: tensor<i32>) -> tensor<2x2x4096x128xbf16> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2, 3] : (tensor<2x4096x128xbf16>) -> tensor<1x2x4096x128xbf16>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.dynamic_update_slice %arg0, %0, %arg2, %c, %c_0, %c_1 : (tensor<2x2x4096x128xbf16>, tensor<1x2x4096x128xbf16>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<2x2x4096x128xbf16>
    return %1 : tensor<2x2x4096x128xbf16>
  }
  func.func private @dynamic_update_index_in_dim_1(%arg0: tensor<2x2x4096x4096xf32>, %arg1: tensor<2x4096x4096xf32>, %arg2: tensor<i32>) -> tensor<2x2x4096x4096xf32> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2, 3] : (tensor<2x4096x4096xf32>) -> tensor<1x2x4096x4096xf32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.dynamic_update_slice %arg0, %0, %arg2, %c, %c_0, %c_1 : (tensor<2x2x4096x4096xf32>, tensor<1x2x4096x4096xf32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<2x2x4096x4096xf32>
    return %1 : tensor<2x2x4096x4096xf32>
  }
  func.func private @dynamic_update_index_in_dim_2(%arg0: tensor<2x2x4096x1xf32>, %arg1: tensor<2x4096x1xf32>, %arg2: tensor<i32>) -> tensor<2x2x4096x1xf32> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2, 3] : (tensor<2x4096x1xf32>) -> tensor<1x2x4096x1xf32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.dynamic_update_slice %arg0, %0, %arg2, %c, %c_0, %c_1 : (tensor<2x2x4096x1xf32>, tensor<1x2x4096x1xf32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<2x2x4096x1xf32>
    return %1 : tensor<2x2x4096x1xf32>
  }
  func.func private @dynamic_update_index_in_dim_3(%arg0: tensor<2x2x4096x4096xbf16>, %arg1: tensor<2x4096x4096xbf16>, %arg2: tensor<i32>) -> tensor<2x2x4096x4096xbf16> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2, 3] : (tensor<2x4096x4096xbf16>) -> tensor<1x2x4096x4096xbf16>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.dynamic_update_slice %arg0, %0, %arg2, %c, %c_0, %c_1 : (tensor<2x2x4096x4096xbf16>, tensor<1x2x4096x4096xbf16>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<2x2x4096x4096xbf16>
    return %1 : tensor<2x2x4096x4096xbf16>
  }
  func.func private @dynamic_index_in_dim_4(%arg0: tensor<2x2x4096x128xbf16>, %arg1: tensor<i32>) -> tensor<2x4096x128xbf16> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, %c_0, %c_1, sizes = [1, 2, 4096, 128] : (tensor<2x2x4096x128xbf16>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x2x4096x128xbf16>
    %1 = stablehlo.reshape %0 : (tensor<1x2x4096x128xbf16>) -> tensor<2x4096x128xbf16>
    return %1 : tensor<2x4096x128xbf16>
  }
  func.func private @dynamic_index_in_dim_5(%arg0: tensor<2x2x4096x4096xf32>, %arg1: tensor<i32>) -> tensor<2x4096x4096xf32> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, %c_0, %c_1, sizes = [1, 2, 4096, 4096] : (tensor<2x2x4096x4096xf32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x2x4096x4096xf32>
    %1 = stablehlo.reshape %0 : (tensor<1x2x4096x4096xf32>) -> tensor<2x4096x4096xf32>
    return %1 : tensor<2x4096x4096xf32>
  }
  func.func private @dynamic_index_in_dim_6(%arg0: tensor<2x2x4096x1xf32>, %arg1: tensor<i32>) -> tensor<2x4096x1xf32> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, %c_0, %c_1, sizes = [1, 2, 4096, 1] : (tensor<2x2x4096x1xf32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x2x4096x1xf32>
    %1 = stablehlo.reshape %0 : (tensor<1x2x4096x1xf32>) -> tensor<2x4096x1xf32>
    return %1 : tensor<2x4096x1xf32>
  }
  func.func private @dynamic_index_in_dim_7(%arg0: tensor<2x2x4096x4096xbf16>, %arg1: tensor<i32>) -> tensor<2x4096x4096xbf16> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, %c_0, %c_1, sizes = [1, 2, 4096, 4096] : (tensor<2x2x4096x4096xbf16>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x2x4096x4096xbf16>
    %1 = stablehlo.reshape %0 : (tensor<1x2x4096x4096xbf16>) -> tensor<2x4096x4096xbf16>
    return %1 : tensor<2x4096x4096xbf16>
  }
  func.func private @closed_call_8(%arg0: tensor<2x4096x4096xi1>, %arg1: tensor<2x4096x128xbf16>, %arg2: tensor<128x128xbf16>, %arg3: tensor<2x4096x128xbf16>, %arg4: tensor<2x4096x128xbf16>, %arg5: tensor<2x4096x4096xf32>, %arg6: tensor<2x4096x1xf32>, %arg7: tensor<2x4096x1xf32>, %arg8: tensor<2x4096x4096xbf16>) -> (tensor<2x4096x128xbf16>, tensor<128x128xbf16>) {
    %0 = stablehlo.dot_general %arg1, %arg8, batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x128xbf16>, tensor<2x4096x4096xbf16>) -> tensor<2x128x4096xbf16>
    %1 = stablehlo.transpose %0, dims = [0, 2, 1] : (tensor<2x128x4096xbf16>) -> tensor<2x4096x128xbf16>
    %2 = stablehlo.add %arg1, %1 : tensor<2x4096x128xbf16>
    %3 = stablehlo.dot_general %arg1, %arg3, batching_dims = [0] x [0], contracting_dims = [2] x [2], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>) -> tensor<2x4096x4096xbf16>
    %4 = stablehlo.convert %3 : (tensor<2x4096x4096xbf16>) -> tensor<2x4096x4096xf32>
    %5 = stablehlo.broadcast_in_dim %arg7, dims = [0, 1, 2] : (tensor<2x4096x1xf32>) -> tensor<2x4096x4096xf32>
    %6 = stablehlo.multiply %4, %5 : tensor<2x4096x4096xf32>
    %7 = stablehlo.multiply %6, %arg5 : tensor<2x4096x4096xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %8 = stablehlo.reduce(%7 init: %cst) applies stablehlo.add across dimensions = [2] : (tensor<2x4096x4096xf32>, tensor<f32>) -> tensor<2x4096xf32>
    %9 = stablehlo.reshape %8 : (tensor<2x4096xf32>) -> tensor<2x4096x1xf32>
    %10 = stablehlo.negate %9 : tensor<2x4096x1xf32>
    %11 = stablehlo.broadcast_in_dim %arg6, dims = [0, 1, 2] : (tensor<2x4096x1xf32>) -> tensor<2x4096x4096xf32>
    %12 = stablehlo.divide %4, %11 : tensor<2x4096x4096xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %13 = stablehlo.reduce(%10 init: %cst_0) applies stablehlo.add across dimensions = [2] : (tensor<2x4096x1xf32>, tensor<f32>) -> tensor<2x4096xf32>
    %14 = stablehlo.broadcast_in_dim %13, dims = [0, 1] : (tensor<2x4096xf32>) -> tensor<2x4096x4096xf32>
    %15 = stablehlo.add %12, %14 : tensor<2x4096x4096xf32>
    %16 = stablehlo.multiply %15, %arg5 : tensor<2x4096x4096xf32>
    %17 = call @_where_9(%arg0, %16) : (tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>) -> tensor<2x4096x4096xf32>
    %cst_1 = stablehlo.constant dense<8.000000e+00> : tensor<f32>
    %18 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<2x4096x4096xf32>
    %19 = stablehlo.divide %17, %18 : tensor<2x4096x4096xf32>
    %20 = stablehlo.dot_general %19, %arg4, batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x4096xf32>, tensor<2x4096x128xbf16>) -> tensor<2x4096x128xf32>
    %21 = stablehlo.convert %20 : (tensor<2x4096x128xf32>) -> tensor<2x4096x128xbf16>
    %22 = stablehlo.add %2, %21 : tensor<2x4096x128xbf16>
    %23 = stablehlo.dot_general %19, %arg3, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x4096xf32>, tensor<2x4096x128xbf16>) -> tensor<2x4096x128xf32>
    %24 = stablehlo.convert %23 : (tensor<2x4096x128xf32>) -> tensor<2x4096x128xbf16>
    %25 = stablehlo.dot_general %24, %arg3, contracting_dims = [0, 1] x [0, 1], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x128xbf16>, tensor<2x4096x128xbf16>) -> tensor<128x128xbf16>
    %26 = stablehlo.transpose %25, dims = [1, 0] : (tensor<128x128xbf16>) -> tensor<128x128xbf16>
    %27 = stablehlo.dot_general %24, %arg2, contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<2x4096x128xbf16>, tensor<128x128xbf16>) -> tensor<2x4096x128xbf16>
    %28 = stablehlo.add %22, %27 : tensor<2x4096x128xbf16>
    return %28, %26 : tensor<2x4096x128xbf16>, tensor<128x128xbf16>
  }
  func.func private @_where_9(%arg0: tensor<2x4096x4096xi1>, %arg1: tensor<2x4096x4096xf32>) -> tensor<2x4096x4096xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x4096x4096xf32>
    %1 = stablehlo.select %arg0, %arg1, %0 : tensor<2x4096x4096xi1>, tensor<2x4096x4096xf32>
    return %1 : tensor<2x4096x4096xf32>
  }
  func.func private @dynamic_update_index_in_dim_10(%arg0: tensor<2x128x128xbf16>, %arg1: tensor<128x128xbf16>, %arg2: tensor<i32>) -> tensor<2x128x128xbf16> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2] : (tensor<128x128xbf16>) -> tensor<1x128x128xbf16>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.dynamic_update_slice %arg0, %0, %arg2, %c, %c_0 : (tensor<2x128x128xbf16>, tensor<1x128x128xbf16>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<2x128x128xbf16>
    return %1 : tensor<2x128x128xbf16>
  }
}
