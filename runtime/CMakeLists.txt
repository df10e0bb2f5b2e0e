# Apart from the rest, so that tpuc can read weights without SystemC.
add_library(tpusim_tensors STATIC
  tensors/Numpy.cpp
  tensors/Safetensors.cpp
  tensors/Tensor.cpp)
target_link_libraries(tpusim_tensors
  PUBLIC tpusim_arch
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::zip)

add_library(tpusim_runtime STATIC
  Counters.cpp
  DeviceMemory.cpp
  Program.cpp
  Tally.cpp)
target_link_libraries(tpusim_runtime
  PUBLIC tpusim_tensors
  PRIVATE tpusim_model nlohmann_json::nlohmann_json)

if(TPUSIM_PYTHON)
  add_subdirectory(python)
endif()
