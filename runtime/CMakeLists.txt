# Apart from the rest, so that tpuc can read weights without SystemC.
add_library(tpusim_tensors STATIC
  tensors/Numpy.cpp
  tensors/Safetensors.cpp
  tensors/Tensor.cpp)
target_link_libraries(tpusim_tensors
  PUBLIC tpusim_arch
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::zip)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/Page.html)
file(READ report/Page.html page)
file(CONFIGURE OUTPUT Page.inc CONTENT "R\"page(@page@)page\"" @ONLY)

add_library(tpusim_runtime STATIC
  DeviceMemory.cpp
  Program.cpp
  report/CountersJson.cpp
  report/KernelCode.cpp
  report/Page.cpp
  report/Summary.cpp
  report/Tally.cpp
  report/Text.cpp
  report/Trace.cpp
  report/Waveform.cpp)
target_link_libraries(tpusim_runtime
  PUBLIC tpusim_tensors
  PRIVATE tpusim_model nlohmann_json::nlohmann_json)

if(TPUSIM_PYTHON)
  add_subdirectory(python)
endif()
