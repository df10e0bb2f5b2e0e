#include "tpusim/Counters.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace tpusim {

static constexpr int countersFormat = 1;

static std::vector<std::pair<const char *, int64_t>>
causesOf(const Breakdown &breakdown) {
  return {{"mxu", breakdown.mxu},       {"vector", breakdown.vector},
          {"scalar", breakdown.scalar}, {"dma", breakdown.dma},
          {"ici", breakdown.ici},       {"launch", breakdown.launch}};
}

std::string Counters::json() const {
  using Json = nlohmann::ordered_json;
  Json root = {{"format", countersFormat},
               {"target", target},
               {"mode", computedValues ? "values" : "timing"},
               {"cycles", cycles},
               {"time_us", timeUs},
               {"instructions", instructions}};
  for (auto [cause, count] : causesOf(breakdown))
    root["breakdown"][cause] = count;
  root["mxu"] = {{"useful_macs", mxu.usefulMacs},
                 {"utilization", mxu.utilization}};
  root["hbm"] = {{"read_bytes", hbm.readBytes},
                 {"write_bytes", hbm.writeBytes},
                 {"utilization", hbm.utilization},
                 {"peak_bytes", hbm.peakBytes}};
  root["ici"] = {{"bytes", 0}};
  root["kernels"] = Json::array();
  for (const KernelCounters &kernel : kernels) {
    Json entry = {{"name", kernel.name},     {"source", kernel.source},
                  {"module", kernel.module}, {"tier", kernel.tier},
                  {"calls", kernel.calls},   {"cycles", kernel.cycles}};
    if (!kernel.reason.empty())
      entry["reason"] = kernel.reason;
    root["kernels"].push_back(entry);
  }
  return root.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string Counters::summary() const {
  auto percent = [&](int64_t part) { return 100.0 * part / cycles; };
  std::string text = fmt::format(
      "{}, {}\n{} cycles, {:.3f} us, {} instructions\n", target,
      computedValues ? "with values" : "timing-only (no values computed)",
      cycles, timeUs, instructions);
  for (auto [cause, count] : causesOf(breakdown))
    text += fmt::format("{} {:.1f}%  ", cause, percent(count));
  text += fmt::format("\nmxu {:.1f}% hbm {:.1f}%\n", 100 * mxu.utilization,
                      100 * hbm.utilization);
  std::vector<KernelCounters> costliest = kernels;
  std::ranges::stable_sort(costliest, std::greater(), &KernelCounters::cycles);
  costliest.resize(std::min<size_t>(costliest.size(), 10));
  for (const KernelCounters &kernel : costliest)
    text += fmt::format("{:12} {:5.1f}% {:7} {} {}\n", kernel.cycles,
                        percent(kernel.cycles), kernel.tier, kernel.name,
                        kernel.source);
  return text;
}

} // namespace tpusim
