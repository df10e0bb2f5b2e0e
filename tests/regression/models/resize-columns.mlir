module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<8192x56xbf16>, %arg1: tensor<112x2xi32>, %arg2: tensor<112x2xf32>) -> (tensor<8192x112xf32> {jax.result_info = "result"}) {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<112x2xi32>
    %1 = stablehlo.compare LT, %arg1, %0, SIGNED : (tensor<112x2xi32>, tensor<112x2xi32>) -> tensor<112x2xi1>
    %c_0 = stablehlo.constant dense<56> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<112x2xi32>
    %3 = stablehlo.add %arg1, %2 : tensor<112x2xi32>
    %4 = stablehlo.select %1, %3, %arg1 : tensor<112x2xi1>, tensor<112x2xi32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<112x2xi32>) -> tensor<112x2x1xi32>
    %6 = "stablehlo.gather"(%arg0, %5) <{dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 8192, 1>}> : (tensor<8192x56xbf16>, tensor<112x2x1xi32>) -> tensor<8192x112x2xbf16>
    %7 = stablehlo.convert %6 : (tensor<8192x112x2xbf16>) -> tensor<8192x112x2xf32>
    %8 = stablehlo.broadcast_in_dim %arg2, dims = [1, 2] : (tensor<112x2xf32>) -> tensor<1x112x2xf32>
    %9 = stablehlo.broadcast_in_dim %8, dims = [0, 1, 2] : (tensor<1x112x2xf32>) -> tensor<8192x112x2xf32>
    %10 = stablehlo.multiply %7, %9 : tensor<8192x112x2xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %11 = stablehlo.reduce(%10 init: %cst) applies stablehlo.add across dimensions = [2] : (tensor<8192x112x2xf32>, tensor<f32>) -> tensor<8192x112xf32>
    return %11 : tensor<8192x112xf32>
  }
}
