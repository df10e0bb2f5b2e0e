set(header ${CMAKE_CURRENT_BINARY_DIR}/ProgramFile_generated.h)
add_custom_command(
  OUTPUT ${header}
  COMMAND ${FLATC} --cpp -o ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/ProgramFile.fbs
  DEPENDS ProgramFile.fbs)

# The presets are compiled in, so that the tools need no data files.
file(GLOB presets CONFIGURE_DEPENDS presets/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${presets})
foreach(preset ${presets})
  get_filename_component(name ${preset} NAME_WE)
  file(READ ${preset} toml)
  string(APPEND presetRows "{\"${name}\", R\"toml(${toml})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT Presets.inc CONTENT "@presetRows@" @ONLY)

add_library(tpusim_arch STATIC
  AluOps.cpp
  Assembler.cpp
  AssemblyLexer.cpp
  AtomicFile.cpp
  Costs.cpp
  Disassembler.cpp
  ElementTypes.cpp
  Encoding.cpp
  Errors.cpp
  Executable.cpp
  Files.cpp
  Instruction.cpp
  Isa.cpp
  Operations.cpp
  OutputPaths.cpp
  ProgramFile.cpp
  ReferencePages.cpp
  Region.cpp
  TargetFile.cpp
  TargetSettings.cpp
  TomlFile.cpp
  Topology.cpp
  ${header})
target_link_libraries(tpusim_arch PUBLIC fmt::fmt PRIVATE PkgConfig::toml)
