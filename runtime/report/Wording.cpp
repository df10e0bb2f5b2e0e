#include "runtime/report/Wording.h"

#include "sim/support/Integers.h"
#include "sim/support/Text.h"

#include <fmt/format.h>

namespace tpusim {

std::string describeBound(const Counters &counters) {
  if (counters.cycles == 0)
    return "Nothing has run.";
  const Activity::Roofline &roofline = counters.roofline;
  std::string bound = roofline.bound;
  if (roofline.limits.size() > 1)
    bound = fmt::format("{} and {}, which {}", roofline.limits[0],
                        roofline.limits[1],
                        bound == "turns" ? "take turns" : "are in balance");
  return fmt::format("Bound: {}. The run takes {:.2f}x the roofline's time.",
                     bound, roofline.distance);
}

std::string describeGain(const Advice &advice, const Counters &counters) {
  if (advice.hostSeconds > 0)
    return fmt::format("up to {:.2g} s of the host's time", advice.hostSeconds);
  double percent = 100 * real(advice.cycles) / real(counters.cycles);
  std::string time =
      percent >= 0.5 ? fmt::format("{:.0f}% of the time", percent) : "";
  std::string memory =
      advice.hbmBytes > 0 ? spellBytes(advice.hbmBytes) + " of HBM" : "";
  return "up to " + time + (time.empty() || memory.empty() ? "" : " and ") +
         memory;
}

std::string describeSource(const std::string &source,
                           const std::string &librarySource) {
  return librarySource.empty() ? source
                               : fmt::format("{} > {}", source, librarySource);
}

std::string describeLackOfAdvice(const Counters &counters) {
  if (counters.schedule == "unknown")
    return "There is no advice, since this program does not describe its "
           "tensors. One that tpuc compiles from a model does.";
  if (counters.roofline.distance < 1.5)
    return "No waste was found. To go faster, do less work, or take a faster "
           "chip or more chips.";
  if (counters.roofline.bound == "latency")
    return "No waste was found, but the kernels are short. Give each launch "
           "more work.";
  return "No known kind of waste was found. Start with the longest module "
         "above.";
}

} // namespace tpusim
