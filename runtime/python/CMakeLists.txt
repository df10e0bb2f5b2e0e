find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# build/python/tpusim is the package as it would be installed: links to the
# sources and to the tools, and the extension.
set(package ${PROJECT_BINARY_DIR}/python/tpusim)
file(MAKE_DIRECTORY ${package}/bin)
file(GLOB entries CONFIGURE_DEPENDS tpusim/*)
list(FILTER entries EXCLUDE REGEX __pycache__)
foreach(entry ${entries})
  get_filename_component(name ${entry} NAME)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/torch_tpu.py ${package}/../torch_tpu.py SYMBOLIC)
foreach(tool tpuc tpusim)
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${tool} ${package}/bin/${tool} SYMBOLIC)
endforeach()

nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOMINSIZE Native.cpp NativeFiles.cpp)
target_link_libraries(_native PRIVATE runtime_device)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
