module @jit_transformer_layer attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1024x768xbf16>, %arg1: tensor<768x2304xbf16>, %arg2: tensor<768x768xbf16>, %arg3: tensor<768x3072xbf16>, %arg4: tensor<3072x768xbf16>, %arg5: tensor<768xbf16>, %arg6: tensor<768xbf16>) -> (tensor<1024x768xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.convert %arg0 : (tensor<1024x768xbf16>) -> tensor<1024x768xf32>
    %1 = stablehlo.convert %arg0 : (tensor<1024x768xbf16>) -> tensor<1024x768xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2 = stablehlo.reduce(%1 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<1024x768xf32>, tensor<f32>) -> tensor<1024xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0] : (tensor<1024xf32>) -> tensor<1024x1xf32>
    %cst_0 = stablehlo.constant dense<7.680000e+02> : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<1024x1xf32>
    %5 = stablehlo.divide %3, %4 : tensor<1024x1xf32>
    %6 = stablehlo.broadcast_in_dim %5, dims = [0, 1] : (tensor<1024x1xf32>) -> tensor<1024x768xf32>
    %7 = stablehlo.subtract %0, %6 : tensor<1024x768xf32>
    %8 = stablehlo.multiply %7, %7 : tensor<1024x768xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %9 = stablehlo.reduce(%8 init: %cst_1) applies stablehlo.add across dimensions = [1] : (tensor<1024x768xf32>, tensor<f32>) -> tensor<1024xf32>
    %10 = stablehlo.broadcast_in_dim %9, dims = [0] : (tensor<1024xf32>) -> tensor<1024x1xf32>
    %cst_2 = stablehlo.constant dense<7.680000e+02> : tensor<f32>
    %11 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<1024x1xf32>
    %12 = stablehlo.divide %10, %11 : tensor<1024x1xf32>
    %cst_3 = stablehlo.constant dense<9.99999974E-6> : tensor<f32>
    %13 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<1024x1xf32>
    %14 = stablehlo.add %12, %13 : tensor<1024x1xf32>
    %15 = stablehlo.rsqrt %14 : tensor<1024x1xf32>
    %16 = stablehlo.broadcast_in_dim %15, dims = [0, 1] : (tensor<1024x1xf32>) -> tensor<1024x768xf32>
    %17 = stablehlo.multiply %7, %16 : tensor<1024x768xf32>
    %18 = stablehlo.convert %17 : (tensor<1024x768xf32>) -> tensor<1024x768xbf16>
    %19 = stablehlo.broadcast_in_dim %arg5, dims = [1] : (tensor<768xbf16>) -> tensor<1x768xbf16>
    %20 = stablehlo.broadcast_in_dim %19, dims = [0, 1] : (tensor<1x768xbf16>) -> tensor<1024x768xbf16>
    %21 = stablehlo.multiply %18, %20 : tensor<1024x768xbf16>
    %22 = stablehlo.broadcast_in_dim %arg6, dims = [1] : (tensor<768xbf16>) -> tensor<1x768xbf16>
    %23 = stablehlo.broadcast_in_dim %22, dims = [0, 1] : (tensor<1x768xbf16>) -> tensor<1024x768xbf16>
    %24 = stablehlo.add %21, %23 : tensor<1024x768xbf16>
    %25 = stablehlo.dot_general %24, %arg1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1024x768xbf16>, tensor<768x2304xbf16>) -> tensor<1024x2304xbf16>
    %26 = stablehlo.reshape %25 : (tensor<1024x2304xbf16>) -> tensor<1024x3x12x64xbf16>
    %27 = stablehlo.transpose %26, dims = [1, 2, 0, 3] : (tensor<1024x3x12x64xbf16>) -> tensor<3x12x1024x64xbf16>
    %28 = stablehlo.slice %27 [0:1, 0:12, 0:1024, 0:64] : (tensor<3x12x1024x64xbf16>) -> tensor<1x12x1024x64xbf16>
    %29 = stablehlo.reshape %28 : (tensor<1x12x1024x64xbf16>) -> tensor<12x1024x64xbf16>
    %30 = stablehlo.slice %27 [1:2, 0:12, 0:1024, 0:64] : (tensor<3x12x1024x64xbf16>) -> tensor<1x12x1024x64xbf16>
    %31 = stablehlo.reshape %30 : (tensor<1x12x1024x64xbf16>) -> tensor<12x1024x64xbf16>
    %32 = stablehlo.slice %27 [2:3, 0:12, 0:1024, 0:64] : (tensor<3x12x1024x64xbf16>) -> tensor<1x12x1024x64xbf16>
    %33 = stablehlo.reshape %32 : (tensor<1x12x1024x64xbf16>) -> tensor<12x1024x64xbf16>
    %34 = stablehlo.dot_general %29, %31, batching_dims = [0] x [0], contracting_dims = [2] x [2], precision = [DEFAULT, DEFAULT] : (tensor<12x1024x64xbf16>, tensor<12x1024x64xbf16>) -> tensor<12x1024x1024xf32>
    %cst_4 = stablehlo.constant dense<8.000000e+00> : tensor<f32>
    %35 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<12x1024x1024xf32>
    %36 = stablehlo.divide %34, %35 : tensor<12x1024x1024xf32>
    %37 = stablehlo.iota dim = 0 : tensor<1024x1024xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %38 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<1024x1024xi32>
    %39 = stablehlo.add %37, %38 : tensor<1024x1024xi32>
    %40 = stablehlo.iota dim = 1 : tensor<1024x1024xi32>
    %41 = stablehlo.compare GE, %39, %40, SIGNED : (tensor<1024x1024xi32>, tensor<1024x1024xi32>) -> tensor<1024x1024xi1>
    %cst_5 = stablehlo.constant dense<-1.000000e+09> : tensor<f32>
    %42 = call @_where(%41, %36, %cst_5) : (tensor<1024x1024xi1>, tensor<12x1024x1024xf32>, tensor<f32>) -> tensor<12x1024x1024xf32>
    %cst_6 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %43 = stablehlo.reduce(%42 init: %cst_6) applies stablehlo.maximum across dimensions = [2] : (tensor<12x1024x1024xf32>, tensor<f32>) -> tensor<12x1024xf32>
    %cst_7 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %44 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<f32>) -> tensor<12x1024xf32>
    %45 = stablehlo.maximum %44, %43 : tensor<12x1024xf32>
    %46 = stablehlo.broadcast_in_dim %45, dims = [0, 1] : (tensor<12x1024xf32>) -> tensor<12x1024x1xf32>
    %47 = stablehlo.broadcast_in_dim %46, dims = [0, 1, 2] : (tensor<12x1024x1xf32>) -> tensor<12x1024x1024xf32>
    %48 = stablehlo.subtract %42, %47 : tensor<12x1024x1024xf32>
    %49 = stablehlo.exponential %48 : tensor<12x1024x1024xf32>
    %cst_8 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %50 = stablehlo.reduce(%49 init: %cst_8) applies stablehlo.add across dimensions = [2] : (tensor<12x1024x1024xf32>, tensor<f32>) -> tensor<12x1024xf32>
    %51 = stablehlo.broadcast_in_dim %50, dims = [0, 1] : (tensor<12x1024xf32>) -> tensor<12x1024x1xf32>
    %52 = stablehlo.broadcast_in_dim %51, dims = [0, 1, 2] : (tensor<12x1024x1xf32>) -> tensor<12x1024x1024xf32>
    %53 = stablehlo.divide %49, %52 : tensor<12x1024x1024xf32>
    %54 = stablehlo.convert %53 : (tensor<12x1024x1024xf32>) -> tensor<12x1024x1024xbf16>
    %55 = stablehlo.dot_general %54, %33, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<12x1024x1024xbf16>, tensor<12x1024x64xbf16>) -> tensor<12x1024x64xbf16>
    %56 = stablehlo.transpose %55, dims = [1, 0, 2] : (tensor<12x1024x64xbf16>) -> tensor<1024x12x64xbf16>
    %57 = stablehlo.reshape %56 : (tensor<1024x12x64xbf16>) -> tensor<1024x768xbf16>
    %58 = stablehlo.dot_general %57, %arg2, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1024x768xbf16>, tensor<768x768xbf16>) -> tensor<1024x768xbf16>
    %59 = stablehlo.add %arg0, %58 : tensor<1024x768xbf16>
    %60 = stablehlo.convert %59 : (tensor<1024x768xbf16>) -> tensor<1024x768xf32>
    %61 = stablehlo.convert %59 : (tensor<1024x768xbf16>) -> tensor<1024x768xf32>
    %cst_9 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %62 = stablehlo.reduce(%61 init: %cst_9) applies stablehlo.add across dimensions = [1] : (tensor<1024x768xf32>, tensor<f32>) -> tensor<1024xf32>
    %63 = stablehlo.broadcast_in_dim %62, dims = [0] : (tensor<1024xf32>) -> tensor<1024x1xf32>
    %cst_10 = stablehlo.constant dense<7.680000e+02> : tensor<f32>
    %64 = stablehlo.broadcast_in_dim %cst_10, dims = [] : (tensor<f32>) -> tensor<1024x1xf32>
    %65 = stablehlo.divide %63, %64 : tensor<1024x1xf32>
    %66 = stablehlo.broadcast_in_dim %65, dims = [0, 1] : (tensor<1024x1xf32>) -> tensor<1024x768xf32>
    %67 = stablehlo.subtract %60, %66 : tensor<1024x768xf32>
    %68 = stablehlo.multiply %67, %67 : tensor<1024x768xf32>
    %cst_11 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %69 = stablehlo.reduce(%68 init: %cst_11) applies stablehlo.add across dimensions = [1] : (tensor<1024x768xf32>, tensor<f32>) -> tensor<1024xf32>
    %70 = stablehlo.broadcast_in_dim %69, dims = [0] : (tensor<1024xf32>) -> tensor<1024x1xf32>
    %cst_12 = stablehlo.constant dense<7.680000e+02> : tensor<f32>
    %71 = stablehlo.broadcast_in_dim %cst_12, dims = [] : (tensor<f32>) -> tensor<1024x1xf32>
    %72 = stablehlo.divide %70, %71 : tensor<1024x1xf32>
    %cst_13 = stablehlo.constant dense<9.99999974E-6> : tensor<f32>
    %73 = stablehlo.broadcast_in_dim %cst_13, dims = [] : (tensor<f32>) -> tensor<1024x1xf32>
    %74 = stablehlo.add %72, %73 : tensor<1024x1xf32>
    %75 = stablehlo.rsqrt %74 : tensor<1024x1xf32>
    %76 = stablehlo.broadcast_in_dim %75, dims = [0, 1] : (tensor<1024x1xf32>) -> tensor<1024x768xf32>
    %77 = stablehlo.multiply %67, %76 : tensor<1024x768xf32>
    %78 = stablehlo.convert %77 : (tensor<1024x768xf32>) -> tensor<1024x768xbf16>
    %79 = stablehlo.broadcast_in_dim %arg5, dims = [1] : (tensor<768xbf16>) -> tensor<1x768xbf16>
    %80 = stablehlo.broadcast_in_dim %79, dims = [0, 1] : (tensor<1x768xbf16>) -> tensor<1024x768xbf16>
    %81 = stablehlo.multiply %78, %80 : tensor<1024x768xbf16>
    %82 = stablehlo.broadcast_in_dim %arg6, dims = [1] : (tensor<768xbf16>) -> tensor<1x768xbf16>
    %83 = stablehlo.broadcast_in_dim %82, dims = [0, 1] : (tensor<1x768xbf16>) -> tensor<1024x768xbf16>
    %84 = stablehlo.add %81, %83 : tensor<1024x768xbf16>
    %85 = stablehlo.dot_general %84, %arg3, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1024x768xbf16>, tensor<768x3072xbf16>) -> tensor<1024x3072xbf16>
    %86 = stablehlo.multiply %85, %85 : tensor<1024x3072xbf16>
    %87 = stablehlo.multiply %86, %85 : tensor<1024x3072xbf16>
    %cst_14 = stablehlo.constant dense<4.467770e-02> : tensor<bf16>
    %88 = stablehlo.broadcast_in_dim %cst_14, dims = [] : (tensor<bf16>) -> tensor<1024x3072xbf16>
    %89 = stablehlo.multiply %88, %87 : tensor<1024x3072xbf16>
    %90 = stablehlo.add %85, %89 : tensor<1024x3072xbf16>
    %cst_15 = stablehlo.constant dense<7.968750e-01> : tensor<bf16>
    %91 = stablehlo.broadcast_in_dim %cst_15, dims = [] : (tensor<bf16>) -> tensor<1024x3072xbf16>
    %92 = stablehlo.multiply %91, %90 : tensor<1024x3072xbf16>
    %93 = stablehlo.tanh %92 : tensor<1024x3072xbf16>
    %cst_16 = stablehlo.constant dense<1.000000e+00> : tensor<bf16>
    %94 = stablehlo.broadcast_in_dim %cst_16, dims = [] : (tensor<bf16>) -> tensor<1024x3072xbf16>
    %95 = stablehlo.add %94, %93 : tensor<1024x3072xbf16>
    %cst_17 = stablehlo.constant dense<5.000000e-01> : tensor<bf16>
    %96 = stablehlo.broadcast_in_dim %cst_17, dims = [] : (tensor<bf16>) -> tensor<1024x3072xbf16>
    %97 = stablehlo.multiply %96, %95 : tensor<1024x3072xbf16>
    %98 = stablehlo.multiply %85, %97 : tensor<1024x3072xbf16>
    %99 = stablehlo.dot_general %98, %arg4, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1024x3072xbf16>, tensor<3072x768xbf16>) -> tensor<1024x768xbf16>
    %100 = stablehlo.add %59, %99 : tensor<1024x768xbf16>
    return %100 : tensor<1024x768xbf16>
  }
  func.func private @_where(%arg0: tensor<1024x1024xi1>, %arg1: tensor<12x1024x1024xf32>, %arg2: tensor<f32>) -> tensor<12x1024x1024xf32> {
    %0 = stablehlo.convert %arg2 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [1, 2] : (tensor<1024x1024xi1>) -> tensor<12x1024x1024xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<12x1024x1024xf32>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<12x1024x1024xi1>, tensor<12x1024x1024xf32>
    return %3 : tensor<12x1024x1024xf32>
  }
}
