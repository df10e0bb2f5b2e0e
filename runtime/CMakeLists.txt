add_folder(runtime/tensors USES sim/program HEADERS Tensor.h PRIVATE ${json} PkgConfig::zip)
add_folder(runtime/report USES sim/assembly sim/cost sim/model/timeline HEADERS Counters.h RunOptions.h
           PRIVATE ${json})
add_folder(runtime/device USES runtime/report runtime/tensors sim/model/core
           HEADERS Device.h Program.h)
add_folder(runtime/soc USES runtime/device HEADERS Accelerator.h ProgramImage.h)
add_folder(runtime/regress USES runtime/report runtime/tensors sim/exec
           PRIVATE ${json} PkgConfig::toml)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/Page.html)
file(READ report/Page.html page)
file(CONFIGURE OUTPUT report/Page.inc CONTENT "R\"page(@page@)page\"" @ONLY)

if(TPUSIM_PYTHON)
  add_subdirectory(python)
endif()
