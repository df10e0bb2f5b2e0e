if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION tpusim)
  install(TARGETS tpuc tpusim RUNTIME DESTINATION tpusim/bin)
  install(FILES runtime/python/torch_tpu.py DESTINATION .)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Users link tpusim::runtime or tpusim::accelerator, which need the others.
set_target_properties(runtime_device PROPERTIES EXPORT_NAME runtime)
set_target_properties(runtime_soc PROPERTIES EXPORT_NAME accelerator)
target_compile_features(sim_support INTERFACE cxx_std_20)
get_target_property(libraries runtime_soc VISIBLE_INCLUDES)
list(FILTER libraries EXCLUDE REGEX ^tpusim/)
list(TRANSFORM libraries REPLACE / _)
install(TARGETS ${libraries} EXPORT tpusim INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tpuc tpusim EXPORT tpusim)
install(DIRECTORY include/tpusim TYPE INCLUDE)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/tpusim)
install(EXPORT tpusim NAMESPACE tpusim:: FILE tpusimTargets.cmake DESTINATION ${package})
write_basic_package_version_file(tpusimConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tpusimConfig.cmake cmake/Libraries.cmake
              ${PROJECT_BINARY_DIR}/tpusimConfigVersion.cmake
        DESTINATION ${package})
