list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

# Generates ir/<Name>Dialect.{h,cpp}.inc and the like from a .td file.
function(generate td name what flag)
  set(LLVM_TARGET_DEFINITIONS ${td})
  mlir_tablegen(ir/${name}${what}.h.inc -gen-${flag}-decls ${ARGN})
  mlir_tablegen(ir/${name}${what}.cpp.inc -gen-${flag}-defs ${ARGN})
  set(TABLEGEN_OUTPUT ${TABLEGEN_OUTPUT} PARENT_SCOPE)
endfunction()

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/ir)
generate(ir/Stablehlo.td Stablehlo Dialect dialect -dialect=stablehlo)
generate(ir/Stablehlo.td Chlo Dialect dialect -dialect=chlo)
generate(ir/Stablehlo.td Sdy Dialect dialect -dialect=sdy)
generate(ir/Stablehlo.td Stablehlo Attrs attrdef
         -attrdefs-dialect=stablehlo)
generate(ir/Stablehlo.td Stablehlo Types typedef
  -typedefs-dialect=stablehlo)
generate(ir/Stablehlo.td Stablehlo Ops op)
generate(ir/Kernel.td Kernel Dialect dialect -dialect=kernel)
generate(ir/Kernel.td Kernel Attrs attrdef -attrdefs-dialect=kernel)
generate(ir/Kernel.td Kernel Enums enum)
generate(ir/Kernel.td Kernel Ops op)
generate(ir/Tpu.td Tpu Dialect dialect -dialect=tpu)
generate(ir/Tpu.td Tpu Ops op)
set(LLVM_TARGET_DEFINITIONS ir/Passes.td)
mlir_tablegen(ir/Passes.h.inc -gen-pass-decls -name Tpuc)
add_public_tablegen_target(tpuc_generated)

# Loading libMLIR and libLLVM takes longer than compiling a small program, so the tools link the
# few archive members that they need. MLIR's own CMake targets would bring in the shared libLLVM.
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
list(FILTER archives EXCLUDE REGEX "Test|CAPI|TableGen|Tblgen")
add_library(mlir_archives INTERFACE)
target_link_libraries(mlir_archives INTERFACE ${archives})
target_link_options(mlir_archives INTERFACE -no-pie LINKER:--gc-sections LINKER:--as-needed)

add_folder(compiler/ir USES sim/program sim/cost PUBLIC spdlog::spdlog mlir_archives)
add_dependencies(compiler_ir tpuc_generated)
target_include_directories(compiler_ir SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
# Nearly every file needs MLIR and the dialects, which take most of its time to parse.
target_precompile_headers(compiler_ir PRIVATE ir/Upstream.h ir/Machine.h ir/Stablehlo.h)
target_compile_options(compiler_ir PRIVATE
  -fpch-instantiate-templates "SHELL:-Xclang -fno-pch-timestamp")

# A folder that uses MLIR, and so shares the precompiled header of compiler/ir.
function(add_mlir_folder path)
  add_folder(${path} ${ARGN})
  string(REPLACE / _ name ${path})
  target_precompile_headers(${name} REUSE_FROM compiler_ir)
endfunction()

add_mlir_folder(compiler/builders USES compiler/ir)
add_mlir_folder(compiler/analysis USES compiler/builders)

add_folder(compiler/import/layers USES sim/support PRIVATE ${CSV_LIBRARY} spdlog::spdlog)
add_mlir_folder(compiler/import/hlo USES compiler/ir)
add_mlir_folder(compiler/import/reader USES compiler/import/hlo)
add_mlir_folder(compiler/import/stablehlo USES compiler/analysis)
add_mlir_folder(compiler/import/complex USES compiler/builders)
add_mlir_folder(compiler/import/mosaic USES compiler/import/reader compiler/import/stablehlo)

add_mlir_folder(compiler/collectives USES compiler/analysis)
add_mlir_folder(compiler/shard USES compiler/collectives compiler/import/hlo compiler/import/stablehlo)
add_mlir_folder(compiler/prepare USES compiler/import/complex compiler/import/mosaic compiler/shard)
add_mlir_folder(compiler/memory USES compiler/analysis)
add_mlir_folder(compiler/codegen USES compiler/analysis)
# The choices of layouts and of fusions ask codegen how it would lower each operation.
add_mlir_folder(compiler/graph USES compiler/codegen)
add_mlir_folder(compiler/fusion USES compiler/codegen)
add_mlir_folder(compiler/fold USES compiler/fusion)
add_mlir_folder(compiler/kernel USES compiler/fusion)

add_mlir_folder(compiler/driver
  USES compiler/import/layers compiler/prepare compiler/graph compiler/memory compiler/kernel compiler/fold
       runtime/tensors sim/assembly
  PRIVATE ${json})
