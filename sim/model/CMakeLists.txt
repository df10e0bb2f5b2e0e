add_library(tpusim_model STATIC
  AccessChecker.cpp
  Chip.cpp
  ComputeUnit.cpp
  Core.cpp
  DmaUnit.cpp
  Hbm.cpp
  IciUnit.cpp
  Ledger.cpp
  MemoryPort.cpp
  Registers.cpp
  Router.cpp
  ScalarUnit.cpp
  ScalarUnitIci.cpp
  Scoreboard.cpp
  Semaphores.cpp
  SimulationContext.cpp
  VmemPorts.cpp)
target_link_libraries(tpusim_model PUBLIC tpusim_exec PkgConfig::systemc)
# SystemC checks at link time that its users name the standard it was built for.
target_compile_definitions(tpusim_model PUBLIC
  SC_CPLUSPLUS=201703L SC_INCLUDE_DYNAMIC_PROCESSES)
target_precompile_headers(tpusim_model PRIVATE <systemc> <tlm> <fmt/format.h>)
