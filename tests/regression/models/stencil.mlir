module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<8192x4096xbf16>) -> (tensor<8190x4094xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.slice %arg0 [2:8192, 1:4095] : (tensor<8192x4096xbf16>) -> tensor<8190x4094xbf16>
    %1 = stablehlo.slice %arg0 [0:8190, 1:4095] : (tensor<8192x4096xbf16>) -> tensor<8190x4094xbf16>
    %2 = stablehlo.add %0, %1 : tensor<8190x4094xbf16>
    %3 = stablehlo.slice %arg0 [1:8191, 2:4096] : (tensor<8192x4096xbf16>) -> tensor<8190x4094xbf16>
    %4 = stablehlo.add %2, %3 : tensor<8190x4094xbf16>
    %5 = stablehlo.slice %arg0 [1:8191, 0:4094] : (tensor<8192x4096xbf16>) -> tensor<8190x4094xbf16>
    %6 = stablehlo.add %4, %5 : tensor<8190x4094xbf16>
    return %6 : tensor<8190x4094xbf16>
  }
}
