add_folder(runtime/tensors USES sim/program HEADERS Tensor.h PRIVATE ${json} PkgConfig::zip)
add_folder(runtime/analysis USES sim/cost sim/model/timeline HEADERS Counters.h PRIVATE ${json})
add_folder(runtime/advice USES runtime/analysis)
add_folder(runtime/report USES runtime/advice sim/assembly HEADERS RunOptions.h PRIVATE ${json})
target_include_directories(runtime_report SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
add_folder(runtime/device USES runtime/report runtime/tensors sim/model/core
           HEADERS Device.h Program.h)
add_folder(runtime/soc USES runtime/device HEADERS Accelerator.h ProgramImage.h)
add_folder(runtime/regress USES runtime/report runtime/tensors sim/exec
           PRIVATE ${json} PkgConfig::toml)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/Page.html)
file(READ report/Page.html page)
file(CONFIGURE OUTPUT report/Page.inc CONTENT "R\"page(@page@)page\"" @ONLY)

# Reports show the errors that `./dev validate` has recorded.
set(record ${PROJECT_SOURCE_DIR}/validation/errors.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${record})
file(READ ${record} errors)
string(JSON errors REMOVE "${errors}" families)
string(JSON errors REMOVE "${errors}" quick)
file(CONFIGURE OUTPUT analysis/RecordedErrors.inc CONTENT "R\"json(@errors@)json\"" @ONLY)

if(TPUSIM_PYTHON)
  add_subdirectory(python)
endif()
