cmake_minimum_required(VERSION 3.25)

if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  set(CMAKE_C_COMPILER clang-22)
  set(CMAKE_CXX_COMPILER clang++-22)
endif()

project(tpusim VERSION 0.1.0 LANGUAGES C CXX)

# With g++ the build succeeds, but MLIR's templated traits get other type IDs
# than in the clang-built MLIR, and queries for them are silently false.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang"
   OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 22)
  message(FATAL_ERROR "tpusim needs clang 22: configure a new build folder "
                      "with -DCMAKE_CXX_COMPILER=clang++-22")
endif()

option(TPUSIM_PYTHON "Build the Python package (needs nanobind)" OFF)
option(TPUSIM_TESTS "Build the tests" ON)
option(TPUSIM_SANITIZE "Build with ASan and UBSan, and the fuzzers" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Assertions stay on: they are cheap, and MLIR's headers have useful ones.
set(CMAKE_CXX_FLAGS_RELEASE -O2)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Without contraction, float results are the same on every host. libstdc++ 12
# calls a deprecated function of its own in std::stable_sort.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    -ffp-contract=off -U__DEPRECATED)
add_link_options(-fuse-ld=lld)
if(TPUSIM_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only")
  add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
# The tools find their shared libraries where they were linked with them.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR})

include(cmake/Dependencies.cmake)
include(cmake/Folders.cmake)

add_subdirectory(sim)
add_subdirectory(runtime)
add_subdirectory(compiler)
add_subdirectory(tools)
add_subdirectory(examples)

# What a user needs, without the tests.
add_custom_target(programs)
add_dependencies(programs tpuc tpusim tpu-opt)
if(TPUSIM_PYTHON)
  add_dependencies(programs _native)
endif()

include(cmake/Install.cmake)

if(TPUSIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
