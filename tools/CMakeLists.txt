add_library(tpusim_tools STATIC CommandLine.cpp Process.cpp)
target_link_libraries(tpusim_tools PUBLIC tpusim_arch CLI11::CLI11 spdlog::spdlog)
target_compile_definitions(tpusim_tools PUBLIC TPUSIM_VERSION="${PROJECT_VERSION}")

add_executable(tpuc tpuc/Main.cpp tpuc/TorchImport.cpp)
target_link_libraries(tpuc PRIVATE tpusim_tools tpuc_compiler tpusim_tensors)

add_executable(tpusim tpusim/Describe.cpp tpusim/Main.cpp tpusim/Run.cpp)
target_link_libraries(tpusim PRIVATE tpusim_tools tpusim_runtime)

add_executable(tpu-opt TpuOpt.cpp)
target_link_libraries(tpu-opt PRIVATE tpuc_compiler)
