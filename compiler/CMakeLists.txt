list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

# Generates dialects/<Name>Dialect.{h,cpp}.inc and the like from a .td file.
function(generate td name what flag)
  set(LLVM_TARGET_DEFINITIONS ${td})
  mlir_tablegen(dialects/${name}${what}.h.inc -gen-${flag}-decls ${ARGN})
  mlir_tablegen(dialects/${name}${what}.cpp.inc -gen-${flag}-defs ${ARGN})
  set(TABLEGEN_OUTPUT ${TABLEGEN_OUTPUT} PARENT_SCOPE)
endfunction()

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dialects)
generate(dialects/Stablehlo.td Stablehlo Dialect dialect -dialect=stablehlo)
generate(dialects/Stablehlo.td Chlo Dialect dialect -dialect=chlo)
generate(dialects/Stablehlo.td Sdy Dialect dialect -dialect=sdy)
generate(dialects/Stablehlo.td Stablehlo Attrs attrdef
         -attrdefs-dialect=stablehlo)
generate(dialects/Stablehlo.td Stablehlo Types typedef
  -typedefs-dialect=stablehlo)
generate(dialects/Stablehlo.td Stablehlo Ops op)
generate(dialects/Kernel.td Kernel Dialect dialect -dialect=kernel)
generate(dialects/Kernel.td Kernel Attrs attrdef -attrdefs-dialect=kernel)
generate(dialects/Kernel.td Kernel Enums enum)
generate(dialects/Kernel.td Kernel Ops op)
generate(dialects/Tpu.td Tpu Dialect dialect -dialect=tpu)
generate(dialects/Tpu.td Tpu Ops op)
set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name Tpuc)
add_public_tablegen_target(tpuc_generated)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tpuc_compiler STATIC ${sources})
add_dependencies(tpuc_compiler tpuc_generated)
target_include_directories(tpuc_compiler SYSTEM PUBLIC
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_link_libraries(tpuc_compiler PUBLIC tpusim_arch spdlog::spdlog MLIR LLVM)
target_precompile_headers(tpuc_compiler PRIVATE Upstream.h)
target_compile_options(tpuc_compiler PRIVATE
  -fpch-instantiate-templates "SHELL:-Xclang -fno-pch-timestamp")
