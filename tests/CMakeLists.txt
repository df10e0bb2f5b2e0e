find_package(Catch2 2 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS isa/*.cpp target/*.cpp exec/*.cpp model/*.cpp
     device/*.cpp)
add_executable(tpusim_tests Main.cpp ${sources})
target_link_libraries(tpusim_tests PRIVATE
  Catch2::Catch2 runtime_soc PkgConfig::hwy)
target_compile_options(tpusim_tests PRIVATE -O1)
target_precompile_headers(tpusim_tests PRIVATE <catch2/catch.hpp> <fmt/format.h>)
set_source_files_properties(Main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
set_target_properties(tpusim_tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(part isa target exec model device)
  add_test(NAME ${part} COMMAND tpusim_tests --warn NoTests "[${part}]")
endforeach()

find_program(LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
add_test(NAME compiler COMMAND ${LIT} --succinct --verbose
  --param bin=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  --param llvm_bin=${LLVM_TOOLS_BINARY_DIR}
  --param output=${CMAKE_CURRENT_BINARY_DIR}/compiler
  ${CMAKE_CURRENT_SOURCE_DIR}/compiler)

add_test(NAME regression
  COMMAND tpusim regress ${CMAKE_CURRENT_SOURCE_DIR}/regression/suite.toml)

add_library(fuzz_entry OBJECT fuzz/Readers.cpp)
target_link_libraries(fuzz_entry PUBLIC runtime_device compiler_import_layers compiler_import_reader)
if(TPUSIM_SANITIZE)
  add_executable(fuzz_readers)
  target_link_libraries(fuzz_readers PRIVATE fuzz_entry)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
endif()
