add_folder(tools/flags USES sim/support PUBLIC CLI11::CLI11 spdlog::spdlog)
target_compile_definitions(tools_flags PRIVATE TPUSIM_VERSION="${PROJECT_VERSION}")

add_executable(tpuc tpuc/Conflicts.cpp tpuc/Main.cpp tpuc/Server.cpp)
target_link_libraries(tpuc PRIVATE tools_flags compiler_driver)

add_executable(tpusim
  tpusim/Describe.cpp
  tpusim/Diff.cpp
  tpusim/Llm.cpp
  tpusim/Main.cpp
  tpusim/PythonCommand.cpp
  tpusim/Regress.cpp
  tpusim/Run.cpp
  tpusim/Sweep.cpp)
target_link_libraries(tpusim PRIVATE tools_flags runtime_device runtime_regress)

add_executable(tpu-opt tpu-opt/Main.cpp)
target_link_libraries(tpu-opt PRIVATE compiler_driver)
