#include "tests/model/TestChip.h"

#include "sim/support/Files.h"
#include "sim/target/TargetFile.h"
#include "sim/target/TargetSettings.h"

#include <catch2/catch.hpp>

#include <unistd.h>

namespace tpusim::testing {

// A cycle is a nanosecond, and HBM moves 64 bytes in it.
static constexpr std::string_view testChip = R"(
  clock_mhz = 1000
  launch_cycles = 0
  scalar = { branch_cycles = 2, slow_op_cycles = 12, smem_cycles = 2, vmem_cycles = 8 }
  vmem = { mib = 4, read_bytes_per_cycle = 1e6, write_bytes_per_cycle = 1e6 }

  [mxu]
  count = 2
  size = 16
  rows_per_cycle = 1
  weight_rows_per_cycle = 1
  int8_speedup = 2
  pass_gap_cycles = 0
  queue_depth = 32

  [vector]
  sublanes = 8
  lanes = 128
  alus = 2
  load_slots = 2
  store_slots = 1
  eups = 1
  xlus = 1
  bf16_cvt_slots = 1
  erf_slots = 16
  alu_latency_cycles = 2
  memory_latency_cycles = 4
  eup_latency_cycles = 8
  xlu_latency_cycles = 50
  xlu_issue_cycles = 4

  [dma]
  engines = 2
  startup_cycles = 10
  bytes_per_cycle = 1024
  runs_per_cycle = 8
  chunk_bytes = 4096
  chunks_in_flight = 32

  [hbm]
  gb_per_s = 64
  channels = 1
  burst_bytes = 64
  latency_ns = 100
  run_overhead_ns = 0
  turnaround_ns = 0
  reorder_bytes = 0
  refresh_share = 0
)";

Program assembleForTestChip(const std::string &text,
                            const std::vector<std::string> &settings) {
  Target target = parseTarget(testChip, "test-chip");
  for (const std::string &setting : settings)
    applyOverride(target, setting, /*compiled=*/false);
  auto path = std::filesystem::temp_directory_path() /
              ("test-chip-" + std::to_string(getpid()) + ".toml");
  writeFile(path, printTarget(target));
  Program program = Program::assemble(text, path.string());
  std::filesystem::remove(path);
  return program;
}

Result run(const std::string &text, const NamedTensors &inputs,
           const std::vector<std::string> &settings) {
  Program program = assembleForTestChip(text + "\nhalt", settings);
  Result result = program.run(inputs);
  Counters timed =
      program.run(inputs, {.timingOnly = true, .allChips = true}).counters;
  CHECK_FALSE(timed.computedValues);
  timed.computedValues = true;
  CHECK(timed.json() == result.counters.json());
  return result;
}

} // namespace tpusim::testing
