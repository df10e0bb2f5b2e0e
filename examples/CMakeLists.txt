add_executable(run_matmul RunMatmul.cpp)
target_link_libraries(run_matmul PRIVATE runtime_device)
set_target_properties(run_matmul PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Built here too, for the linters. Its own CMakeLists.txt uses the installed package.
add_executable(soc soc/Soc.cpp)
target_link_libraries(soc PRIVATE runtime_soc)
set_target_properties(soc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
