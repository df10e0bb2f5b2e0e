#include "sim/target/TargetSettings.h"

#include "sim/support/Errors.h"

#include <charconv>
#include <cmath>
#include <set>
#include <vector>

namespace tpusim {

#define MEMBER(path) [](Target &t) -> Setting::Member { return &t.path; }

static constexpr auto timing = Setting::Timing;
static constexpr auto code = Setting::Code;

// clang-format off
static const Setting table[] = {
  {"clock_mhz", MEMBER(clockMhz), 1, 1e5, timing, "Clock of every unit."},
  {"cores", MEMBER(cores), 1, 256, code, "Cores, which share the HBM."},
  {"launch_cycles", MEMBER(launchCycles), 0, 1e9, timing, "Cycles from a launch to the first instruction."},

  {"scalar.branch_cycles", MEMBER(scalar.branchCycles), 1, 1e4, timing, "Cycles of a taken branch, call or return."},
  {"scalar.slow_op_cycles", MEMBER(scalar.slowOpCycles), 1, 1e4, timing, "Cycles of a scalar division or transcendental."},
  {"scalar.smem_cycles", MEMBER(scalar.smemCycles), 1, 1e4, timing, "Cycles of a scalar access to SMEM."},
  {"scalar.vmem_cycles", MEMBER(scalar.vmemCycles), 1, 1e4, timing, "Cycles of a scalar access to VMEM."},

  {"mxu.count", MEMBER(mxu.count), 1, 64, code, "MXUs per core."},
  {"mxu.size", MEMBER(mxu.size), 2, 1024, code, "Side of each square systolic array."},
  {"mxu.rows_per_cycle", MEMBER(mxu.rowsPerCycle), 1, 64, timing, "Rows of bf16 activations that enter an array each cycle."},
  {"mxu.int8_speedup", MEMBER(mxu.int8Speedup), 0, 16, code, "Rate of int8 rows over bf16 rows; 0 if there is no int8."},
  {"mxu.int4_speedup", MEMBER(mxu.int4Speedup), 0, 32, code, "Rate of int4 products over bf16 products; 0 if there is no int4."},
  {"mxu.fp8_speedup", MEMBER(mxu.fp8Speedup), 0, 16, code, "Rate of fp8 rows over bf16 rows; 0 if there is no fp8."},
  {"mxu.weight_rows_per_cycle", MEMBER(mxu.weightRowsPerCycle), 1, 1024, timing, "Rows of a weight tile loaded each cycle."},
  {"mxu.pass_rows", MEMBER(mxu.passRows), 1, 1e6, timing, "Rows that an array streams before it must hand its results over."},
  {"mxu.pass_gap_cycles", MEMBER(mxu.passGapCycles), 0, 1e4, timing, "Cycles in which no row enters, at each such hand-over."},
  {"mxu.cells_per_cycle", MEMBER(mxu.cellsPerCycle), 1, 1024, timing, "Cells of an array that a row crosses in a cycle, which sets the latency."},
  {"mxu.queue_depth", MEMBER(mxu.queueDepth), 1, 1024, timing, "Instructions that can wait for each MXU."},

  {"vector.sublanes", MEMBER(vector.sublanes), 1, 256, code, "Rows of a vector register."},
  {"vector.lanes", MEMBER(vector.lanes), 2, 4096, code, "32-bit columns of a vector register."},
  {"vector.registers", MEMBER(vector.registers), 8, 256, code, "Vector registers."},
  {"vector.alus", MEMBER(vector.alus), 1, 64, timing, "ALU operations issued each cycle."},
  {"vector.load_slots", MEMBER(vector.loadSlots), 1, 64, timing, "Register loads issued each cycle."},
  {"vector.store_slots", MEMBER(vector.storeSlots), 1, 64, timing, "Register stores issued each cycle."},
  {"vector.eups", MEMBER(vector.eups), 1, 64, timing, "Transcendental pipelines (EUP)."},
  {"vector.xlus", MEMBER(vector.xlus), 1, 64, timing, "Cross-lane units (XLU)."},
  {"vector.bf16_cvt_slots", MEMBER(vector.bf16CvtSlots), 0, 16, timing, "ALU slots of a conversion between bf16 and f32; 0 if the ALUs work in bf16."},
  {"vector.erf_slots", MEMBER(vector.erfSlots), 0, 256, timing, "ALU slots of erf, beside its pass through the EUP."},
  {"vector.shuffle_slots", MEMBER(vector.shuffleSlots), 0, 256, timing, "ALU slots that it takes to put one register together from pieces of others."},
  {"vector.alu_latency_cycles", MEMBER(vector.aluLatencyCycles), 1, 1e4, timing, "Latency of an ALU operation."},
  {"vector.memory_latency_cycles", MEMBER(vector.memoryLatencyCycles), 1, 1e4, timing, "Latency of a register load or store."},
  {"vector.eup_latency_cycles", MEMBER(vector.eupLatencyCycles), 1, 1e4, timing, "Latency of the EUP."},
  {"vector.xlu_latency_cycles", MEMBER(vector.xluLatencyCycles), 1, 1e4, timing, "Latency of the XLU."},
  {"vector.xlu_issue_cycles", MEMBER(vector.xluIssueCycles), 1, 1e4, timing, "Cycles for which one register occupies an XLU."},
  {"vector.trips_per_cycle", MEMBER(vector.tripsPerCycle), 1, 64, timing, "Trips of a loop that can start each cycle, if the slots allow."},
  {"vector.loops_in_flight", MEMBER(vector.loopsInFlight), 1, 64, timing, "Independent loops that can share the issue slots at a time."},
  {"vector.queue_depth", MEMBER(vector.queueDepth), 1, 1024, timing, "Loops that can wait for the vector unit."},

  {"vmem.mib", MEMBER(vmem.mib), 0.015625, 65536, code, "VMEM per core."},
  {"vmem.kernel_budget_mib", MEMBER(vmem.kernelBudgetMib), 0.015625, 65536, code, "The most VMEM that the compiler gives one kernel."},
  {"vmem.read_bytes_per_cycle", MEMBER(vmem.readBytesPerCycle), 1, 1e9, timing, "Read bandwidth that MXUs, vector unit and DMA share."},
  {"vmem.write_bytes_per_cycle", MEMBER(vmem.writeBytesPerCycle), 1, 1e9, timing, "Write bandwidth that they share."},

  {"smem.kib", MEMBER(smemKib), 1, 65536, code, "Scalar memory per core."},

  {"cmem.mib", MEMBER(cmem.mib), 0, 65536, code, "Memory on the chip that its cores share, and reach by DMA; 0 if there is none."},
  {"cmem.gb_per_s", MEMBER(cmem.gbPerS), 0.01, 1e7, timing, "Its bandwidth, for reads and writes together."},
  {"cmem.latency_ns", MEMBER(cmem.latencyNs), 0, 1e6, timing, "Round trip of a request to it."},

  {"dma.engines", MEMBER(dma.engines), 1, 64, timing, "DMA engines per core."},
  {"dma.startup_cycles", MEMBER(dma.startupCycles), 0, 1e6, timing, "Cycles for an engine to begin a transfer."},
  {"dma.bytes_per_cycle", MEMBER(dma.bytesPerCycle), 1, 1e9, timing, "Peak rate of one engine."},
  {"dma.runs_per_cycle", MEMBER(dma.runsPerCycle), 1, 1e6, timing, "Contiguous runs that an engine can address each cycle."},
  {"dma.chunk_bytes", MEMBER(dma.chunkBytes), 64, 1e9, timing, "Size of one request to HBM."},
  {"dma.chunks_in_flight", MEMBER(dma.chunksInFlight), 1, 4096, timing, "Unanswered requests that an engine may have."},
  {"dma.queue_depth", MEMBER(dma.queueDepth), 1, 1024, timing, "Transfers that can wait for an engine."},
  {"dma.semaphores", MEMBER(dma.semaphores), 8, 65536, code, "Semaphores per core."},

  {"hbm.gib", MEMBER(hbm.gib), 0.0009765625, 65536, timing, "Capacity."},
  {"hbm.gb_per_s", MEMBER(hbm.gbPerS), 0.01, 1e7, timing, "Peak bandwidth, in 10^9 bytes a second."},
  {"hbm.channels", MEMBER(hbm.channels), 1, 4096, timing, "Channels, which share the bandwidth equally."},
  {"hbm.burst_bytes", MEMBER(hbm.burstBytes), 1, 65536, timing, "Smallest access; a shorter run costs as much."},
  {"hbm.latency_ns", MEMBER(hbm.latencyNs), 0, 1e6, timing, "Round trip of a request to an idle memory."},
  {"hbm.run_overhead_ns", MEMBER(hbm.runOverheadNs), 0, 1e6, timing, "Time that a channel loses at each contiguous run."},
  {"hbm.turnaround_ns", MEMBER(hbm.turnaroundNs), 0, 1e6, timing, "Time lost in turning between reads and writes."},
  {"hbm.reorder_bytes", MEMBER(hbm.reorderBytes), 0, 1e9, timing, "Requests that a channel can reorder, so that it turns at most once for each so many."},
  {"hbm.refresh_share", MEMBER(hbm.refreshShare), 0, 0.9, timing, "Share of the time in which a channel refreshes, and moves nothing."},
  {"hbm.write_recovery_share", MEMBER(hbm.writeRecoveryShare), 0, 0.9, timing, "Share of the remaining time that a channel also loses while it writes."},
  {"hbm.tiled", MEMBER(hbm.tiled), 0, 1, code, "1 if XLA stores this chip's tensors in padded tiles of the vector register's shape; 0 if they are dense."},

  {"ici.axes", MEMBER(ici.axes), 1, 3, code, "Axes of a pod. A chip has two links along each."},
  {"ici.wrap_chips", MEMBER(ici.wrapChips), 0, 65536, code, "An axis is a ring if its length is a multiple of this; with three axes, only if all are. 0 for never."},
  {"ici.gb_per_s", MEMBER(ici.gbPerS), 0.01, 1e7, timing, "Bandwidth of a link, one way."},
  {"ici.latency_ns", MEMBER(ici.latencyNs), 0, 1e6, timing, "Latency of a hop."},
  {"ici.packets_in_flight", MEMBER(ici.packetsInFlight), 1, 4096, timing, "Packets of `dma.chunk_bytes` that a chip fetches ahead of a link."},
  {"ici.protocol_share", MEMBER(ici.protocolShare), 0, 0.9, timing, "Share of a link's bandwidth that headers and flow control take."},
  {"ici.startup_ns", MEMBER(ici.startupNs), 0, 1e9, timing, "Time from the beginning of a collective until it can send."},
  {"ici.combine_bytes_per_cycle", MEMBER(ici.combineBytesPerCycle), 1, 1e9, timing, "Rate at which a chip combines arriving data with its own."},

  {"host.gib", MEMBER(host.gib), 0, 65536, timing, "A chip's share of its host's memory, to which it can offload tensors."},
  {"host.gb_per_s", MEMBER(host.gbPerS), 0.01, 1e7, timing, "What the link to the host sustains, in each direction."},
  {"host.latency_ns", MEMBER(host.latencyNs), 0, 1e6, timing, "Round trip over that link."},

  {"energy.idle_w", MEMBER(energy.idleW), 0, 1e6, timing, "Power of the idle chip, with its HBM."},
  {"energy.mac_pj", MEMBER(energy.macPj), 0, 1e6, timing, "A bf16 product and its f32 sum in an MXU."},
  {"energy.int8_mac_pj", MEMBER(energy.int8MacPj), 0, 1e6, timing, "An int8 product and its 32-bit sum."},
  {"energy.lane_pj", MEMBER(energy.lanePj), 0, 1e6, timing, "One element of a vector register, in each cycle that the vector unit is busy."},
  {"energy.vmem_pj_per_byte", MEMBER(energy.vmemPjPerByte), 0, 1e6, timing, "A byte through the ports of VMEM or CMEM."},
  {"energy.hbm_pj_per_byte", MEMBER(energy.hbmPjPerByte), 0, 1e6, timing, "A byte to or from HBM."},
  {"energy.ici_pj_per_byte", MEMBER(energy.iciPjPerByte), 0, 1e6, timing, "A byte over one link."},

  {"area.mac_um2", MEMBER(area.macUm2), 0, 1e9, timing, "An MXU's area for each bf16 MAC that it does in a cycle."},
  {"area.sram_mm2_per_mib", MEMBER(area.sramMm2PerMib), 0, 1e6, timing, "VMEM, SMEM and CMEM."},
  {"area.rest_of_core_mm2", MEMBER(area.restOfCoreMm2), 0, 1e6, timing, "All else, for each core: vector unit, DMA, and the interfaces to HBM and other chips."},
};
// clang-format on

std::span<const Setting> settings() { return table; }

double Setting::get(const Target &target) const {
  return std::visit([](auto *value) { return static_cast<double>(*value); },
                    member(const_cast<Target &>(target)));
}

void Setting::set(Target &target, double value) const {
  if (!(value >= least && value <= most))
    throw badInput("{} is {}, but must be from {} to {}", key, value, least,
                   most);
  if (value == get(target))
    return;
  Member slot = member(target);
  if (auto *real = std::get_if<double *>(&slot))
    **real = value;
  else if (value == std::floor(value))
    *std::get<int64_t *>(slot) = static_cast<int64_t>(value);
  else
    throw badInput("{} is {}, but must be a whole number", key, value);
  target.provenance.erase(std::string(key));
}

const Setting &findSetting(std::string_view key,
                           std::span<const std::string_view> others) {
  std::vector<std::string_view> keys(others.begin(), others.end());
  for (const Setting &setting : table) {
    if (setting.key == key)
      return setting;
    keys.push_back(setting.key);
  }
  throw badInput("unknown setting '{}'{}", key, suggestion(key, keys));
}

static std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

Assignment Assignment::parse(std::string_view text) {
  size_t equals = text.find('=');
  if (equals == std::string_view::npos)
    throw badInput("setting '{}' is not of the form KEY=VALUE", text);
  const Setting &setting = findSetting(trim(text.substr(0, equals)));
  std::string_view number = trim(text.substr(equals + 1));
  double value = 0;
  auto [end, error] = std::from_chars(number.begin(), number.end(), value);
  if (error != std::errc() || end != number.end())
    throw badInput("{} is '{}', but must be a number", setting.key, number);
  return {&setting, value};
}

void applyOverride(Target &target, std::string_view assignment, bool compiled) {
  auto [setting, value] = Assignment::parse(assignment);
  if (compiled && setting->scope == Setting::Code &&
      value != setting->get(target))
    throw badInput("the compiled code depends on {0}; recompile with "
                   "`tpuc --set {0}={1}`",
                   setting->key, value);
  setting->set(target, value);
}

void applyOverrides(Target &target, std::span<const std::string> assignments,
                    bool compiled) {
  std::set<const Setting *> given;
  for (const std::string &assignment : assignments) {
    auto [setting, value] = Assignment::parse(assignment);
    if (!given.insert(setting).second && value != setting->get(target))
      throw badInput("{} is set to both {} and {}", setting->key,
                     setting->get(target), value);
    applyOverride(target, assignment, compiled);
  }
}

} // namespace tpusim
