add_executable(run_matmul RunMatmul.cpp)
target_link_libraries(run_matmul PRIVATE tpusim_runtime)
set_target_properties(run_matmul PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
