add_executable(run_matmul RunMatmul.cpp)
add_executable(keep_count KeepCount.cpp)
foreach(example run_matmul keep_count)
  target_link_libraries(${example} PRIVATE runtime_device)
  set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

# Built here too, for the linters. Its own CMakeLists.txt uses the installed package.
add_executable(soc soc/Soc.cpp)
target_link_libraries(soc PRIVATE runtime_soc)
set_target_properties(soc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
