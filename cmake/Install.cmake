if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION tpusim)
  install(TARGETS tpuc tpusim RUNTIME DESTINATION tpusim/bin)
  install(FILES runtime/python/torch_tpu.py DESTINATION .)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Users link tpusim::runtime or tpusim::accelerator, which need the others.
foreach(part arch exec model text tensors runtime accelerator)
  set_target_properties(tpusim_${part} PROPERTIES EXPORT_NAME ${part})
  target_compile_features(tpusim_${part} INTERFACE cxx_std_20)
  install(TARGETS tpusim_${part} EXPORT tpusim
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
install(TARGETS tpuc tpusim EXPORT tpusim)
install(DIRECTORY include/tpusim TYPE INCLUDE)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/tpusim)
install(EXPORT tpusim NAMESPACE tpusim:: FILE tpusimTargets.cmake DESTINATION ${package})
write_basic_package_version_file(tpusimConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tpusimConfig.cmake cmake/Libraries.cmake
              ${PROJECT_BINARY_DIR}/tpusimConfigVersion.cmake
        DESTINATION ${package})
