add_library(tpusim_exec STATIC
  LaneKernels.cpp
  MatrixExecutor.cpp
  ScalarExecutor.cpp
  TransferExecutor.cpp
  VectorExecutor.cpp)
target_link_libraries(tpusim_exec
  PUBLIC tpusim_arch
  PRIVATE PkgConfig::hwy PkgConfig::sleef)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(extension avx avx512f)
    add_library(tpusim_sleef_${extension} OBJECT SleefVectors.cpp)
    target_compile_options(tpusim_sleef_${extension} PRIVATE -m${extension})
    target_link_libraries(tpusim_sleef_${extension} PRIVATE tpusim_arch PkgConfig::sleef)
    target_sources(tpusim_exec PRIVATE $<TARGET_OBJECTS:tpusim_sleef_${extension}>)
  endforeach()
endif()

# AVX-512, AVX2 and a portable fallback are enough, and build in half the time.
target_compile_definitions(tpusim_exec PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
# Simulated memory has no C++ types. Some lane loops cannot be vectorized.
target_compile_options(tpusim_exec PRIVATE
  -O3 -fno-math-errno -fno-strict-aliasing -Wno-pass-failed)
