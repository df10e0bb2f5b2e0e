include(${CMAKE_CURRENT_LIST_DIR}/Libraries.cmake)

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
# It is all headers, so the installed libraries do not need it.
set(json $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
find_package(spdlog REQUIRED)
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
find_library(CSV_LIBRARY csv REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)
find_program(FLATC flatc REQUIRED)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # These settings let precompiled headers, and other checkouts, hit the cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
    CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
    ${CCACHE})
endif()
