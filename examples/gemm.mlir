// A bf16 GEMM of 4096 cubed, in linalg.
//
//   tpuc examples/gemm.mlir --target tpu-v5e -o gemm.tpux
//   tpusim run gemm.tpux

!matrix = tensor<4096x4096xbf16>

func.func @main(%a: !matrix, %b: !matrix) -> !matrix {
  %zero = arith.constant 0.0 : bf16
  %empty = tensor.empty() : !matrix
  %zeros = linalg.fill ins(%zero : bf16) outs(%empty : !matrix) -> !matrix
  %product = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  return %product : !matrix
}
