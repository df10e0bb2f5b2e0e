add_library(tpusim_tools STATIC CommandLine.cpp Process.cpp)
target_link_libraries(tpusim_tools PUBLIC tpusim_arch CLI11::CLI11 spdlog::spdlog)
target_compile_definitions(tpusim_tools PUBLIC TPUSIM_VERSION="${PROJECT_VERSION}")

add_library(tpusim_regress STATIC
  regress/Explanation.cpp
  regress/Measure.cpp
  regress/Record.cpp
  regress/Suite.cpp
  regress/Verdicts.cpp)
target_link_libraries(tpusim_regress
  PUBLIC tpusim_runtime
  PRIVATE tpusim_exec tpusim_tools nlohmann_json::nlohmann_json PkgConfig::toml)

add_executable(tpuc
  tpuc/Autotune.cpp
  tpuc/Conflicts.cpp
  tpuc/Csv.cpp
  tpuc/Import.cpp
  tpuc/Layer.cpp
  tpuc/LayerColumns.cpp
  tpuc/LayerProgram.cpp
  tpuc/LayerRow.cpp
  tpuc/LayerTable.cpp
  tpuc/Main.cpp
  tpuc/Report.cpp)
target_link_libraries(tpuc
  PRIVATE tpusim_tools tpuc_compiler tpusim_tensors tpusim_text nlohmann_json::nlohmann_json
          ${CSV_LIBRARY})

add_executable(tpusim
  tpusim/Describe.cpp
  tpusim/Diff.cpp
  tpusim/Main.cpp
  tpusim/Regress.cpp
  tpusim/Run.cpp
  tpusim/Sweep.cpp)
target_link_libraries(tpusim PRIVATE tpusim_tools tpusim_regress)

add_executable(tpu-opt TpuOpt.cpp)
target_link_libraries(tpu-opt PRIVATE tpuc_compiler)
