/// Kernels in which the MXUs and the vector unit mostly wait.

#include "runtime/advice/Rules.h"
#include "sim/support/Text.h"

#include <fmt/format.h>

namespace tpusim::rules {

void findBadBlocks(const Kernel &kernel, const Dataflow &flow,
                   Findings &findings) {
  if (!kernel.row.label.isCustom)
    return;
  const KernelCounters &counters = kernel.counters;
  auto isLimit = [&](Resource resource) {
    return std::ranges::count(counters.roofline.limits, nameOf(resource)) > 0;
  };
  auto add = [&](std::string_view change, double cycles,
                 std::string_view finding) {
    findings.add({"blocks", Scope::Line, change}, kernel, {cycles},
                 [&] { return std::string(finding); });
  };
  int64_t moved = counters.hbm.readBytes + counters.hbm.writeBytes;
  double beyondRoofline = real(counters.cycles - counters.roofline.cycles -
                               counters.breakdown.launch);
  if (isLimit(Hbm) && real(moved) > 1.5 * real(counters.hbm.neededBytes)) {
    add("Use larger blocks, or order the grid so that a block stays in VMEM.",
        beyondRoofline,
        fmt::format("The kernel moves {} where {} would do, since it fetches "
                    "blocks again.",
                    spellBytes(moved), spellBytes(counters.hbm.neededBytes)));
  } else if (isLimit(Latency) || isLimit(Scalar) || isLimit(Dma)) {
    // A kernel that is short as a whole has the same latency with any blocks.
    double roundTrip = flow.target.cyclesOfNs(flow.target.hbm.latencyNs);
    if (beyondRoofline > 8 * roundTrip * real(counters.calls))
      add("Use larger blocks.", beyondRoofline,
          "The kernel's grid steps are too short to hide the start and the "
          "latency of their transfers.");
  } else if (isLimit(Mxu) && isLimit(Vector)) {
    add("Move vector work out of the inner grid steps, or cut each block into "
        "independent slices.",
        slackOf(kernel),
        "The MXUs and the vector unit wait for each other in every grid step.");
  }
}

void findExposedCollective(const Kernel &kernel, const Dataflow & /*flow*/,
                           Findings &findings) {
  const KernelCounters &counters = kernel.counters;
  if (counters.breakdown.ici == 0)
    return;
  if (counters.host.peakBytes > 0)
    return findings.add(
        {"offload", Scope::Line,
         "Offload less, and keep or recompute the rest."},
        kernel, {real(counters.breakdown.ici)},
        [] { return std::string("The chip waits for the link to its host."); });
  findings.add(
      {"collective", Scope::Line,
       "Shard its operands so that less is exchanged, or put independent work "
       "before its reader."},
      kernel, {real(counters.breakdown.ici)}, [&] {
        std::string_view name = counters.name;
        name = name.substr(0, name.rfind('#'));
        return fmt::format(
            "The chips wait for {}, with nothing to compute meanwhile.",
            name.substr(name.rfind('/') + 1));
      });
}

void findScalarWork(const Kernel &kernel, const Dataflow & /*flow*/,
                    Findings &findings) {
  if (const std::string &reason = kernel.row.label.reason; !reason.empty())
    findings.add(
        {"scalar", Scope::Line, "Write it with operations on whole tensors."},
        kernel, {kernel.demands.cycles}, [&] {
          return fmt::format("The slow scalar unit does this work: {}.",
                             reason);
        });
}

} // namespace tpusim::rules
