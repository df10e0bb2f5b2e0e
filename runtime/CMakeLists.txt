# These two stand apart, so that tpuc can use them without SystemC.
add_library(tpusim_text STATIC report/Text.cpp)
target_link_libraries(tpusim_text PRIVATE tpusim_arch $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
add_library(tpusim_tensors STATIC
  tensors/Matching.cpp
  tensors/Numpy.cpp
  tensors/Safetensors.cpp
  tensors/Tensor.cpp)
target_link_libraries(tpusim_tensors
  PUBLIC tpusim_arch
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> PkgConfig::zip)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/Page.html)
file(READ report/Page.html page)
file(CONFIGURE OUTPUT Page.inc CONTENT "R\"page(@page@)page\"" @ONLY)

add_library(tpusim_runtime STATIC
  DeviceMemory.cpp
  NanSearch.cpp
  Pod.cpp
  Program.cpp
  Shards.cpp
  report/CountersJson.cpp
  report/Estimates.cpp
  report/KernelCode.cpp
  report/Page.cpp
  report/Sequence.cpp
  report/Summary.cpp
  report/Tally.cpp
  report/Trace.cpp
  report/Waveform.cpp)
target_link_libraries(tpusim_runtime
  PUBLIC tpusim_tensors tpusim_text
  PRIVATE tpusim_model $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

add_library(tpusim_accelerator STATIC soc/Accelerator.cpp soc/ProgramImage.cpp)
target_link_libraries(tpusim_accelerator PUBLIC tpusim_runtime tpusim_model)

if(TPUSIM_PYTHON)
  add_subdirectory(python)
endif()
