# The contract between the compiler and the simulator. It needs neither MLIR nor SystemC.
add_folder(sim/support HEADERS Error.h TensorType.h PUBLIC fmt::fmt PRIVATE ${json})
add_folder(sim/isa USES sim/support)
add_folder(sim/target USES sim/support PRIVATE PkgConfig::toml)
add_folder(sim/program USES sim/isa sim/target)
add_folder(sim/assembly USES sim/program)
add_folder(sim/cost USES sim/isa sim/target)

# The simulator.
add_folder(sim/exec USES sim/isa PRIVATE PkgConfig::hwy PkgConfig::sleef EXCLUDE SleefVectors.cpp)
add_folder(sim/model/timeline USES sim/program PUBLIC PkgConfig::systemc)
add_folder(sim/model/memory USES sim/model/timeline sim/cost)
add_folder(sim/model/ici USES sim/model/memory sim/exec)
add_folder(sim/model/interpreter USES sim/model/ici sim/assembly)
add_folder(sim/model/core USES sim/model/interpreter)

# The presets and the frozen defaults are compiled in, so that the tools need no data files.
file(GLOB_RECURSE chips CONFIGURE_DEPENDS target/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${chips})
foreach(chip ${chips})
  string(REGEX REPLACE ".*/sim/target/(.*)/(.*)\\.toml" "\"\\1\", \"\\2\"" folderAndName ${chip})
  file(READ ${chip} toml)
  string(APPEND chipRows "{${folderAndName}, R\"toml(${toml})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT target/BuiltInFiles.inc CONTENT "@chipRows@" @ONLY)

add_custom_command(
  OUTPUT program/ProgramFile_generated.h
  COMMAND ${FLATC} --cpp -o program ${CMAKE_CURRENT_SOURCE_DIR}/program/ProgramFile.fbs
  DEPENDS program/ProgramFile.fbs)
target_sources(sim_program PRIVATE program/ProgramFile_generated.h)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(extension avx avx512f)
    add_library(sleef_${extension} OBJECT exec/SleefVectors.cpp)
    target_compile_options(sleef_${extension} PRIVATE -m${extension})
    target_link_libraries(sleef_${extension} PRIVATE sim_isa PkgConfig::sleef)
    target_sources(sim_exec PRIVATE $<TARGET_OBJECTS:sleef_${extension}>)
  endforeach()
endif()
# AVX-512, AVX2 and a portable fallback are enough, and build in half the time.
target_compile_definitions(sim_exec PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
# Simulated memory has no C++ types. Some lane loops cannot be vectorized.
target_compile_options(sim_exec PRIVATE -O3 -fno-math-errno -fno-strict-aliasing -Wno-pass-failed)

# SystemC checks at link time that its users name the standard it was built for.
target_compile_definitions(sim_model_timeline PUBLIC SC_CPLUSPLUS=201703L SC_INCLUDE_DYNAMIC_PROCESSES)
target_precompile_headers(sim_model_interpreter PRIVATE <systemc> <tlm> <fmt/format.h>)
target_precompile_headers(sim_model_core REUSE_FROM sim_model_interpreter)
