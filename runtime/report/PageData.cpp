#include "runtime/report/PageData.h"

#include "runtime/report/Wording.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <numeric>
#include <unordered_map>

namespace tpusim {
namespace {

using Json = nlohmann::json;

/// The longest modules and kernels, and the largest tensors, come first.
constexpr size_t mostModules = 3000, mostTensors = 300;
constexpr size_t mostListingBytes = 8 << 20;

template <typename Item>
std::vector<size_t> longestFirst(const std::vector<Item> &items) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return items[i].cycles; });
  return order;
}

Json withoutKernels(Counters counters) {
  counters.kernels.clear();
  std::vector<size_t> kept = longestFirst(counters.modules);
  kept.resize(std::min(kept.size(), mostModules));
  std::ranges::sort(kept);
  std::vector<ModuleCounters> modules;
  modules.reserve(kept.size());
  for (size_t i : kept)
    modules.push_back(std::move(counters.modules[i]));
  counters.modules = std::move(modules);
  counters.memory.tensors.resize(
      std::min(counters.memory.tensors.size(), mostTensors));
  return Json::parse(counters.json());
}

/// Equal values are stored once, and the kernels have their numbers.
class SharedValues {
public:
  size_t numberOf(const Json &value) {
    auto [entry, isNew] = numbers.try_emplace(value, values.size());
    if (isNew)
      values.push_back(value);
    return entry->second;
  }

  Json values = Json::array();

private:
  std::unordered_map<Json, size_t> numbers;
};

/// Page.html names these in the same order.
Json rowOf(const KernelCounters &kernel, SharedValues &shared) {
  auto rounded = [](double value) { return std::round(value * 1e4) / 1e4; };
  Json units = Json::array(), lines = Json::array();
  for (const auto &[name, busy, stalls] : kernel.units)
    units.push_back({name, busy, stalls});
  for (const auto &[source, line] : kernel.lines)
    lines.push_back(
        {source, line.cycles(), line.mxu, line.vector, line.dma, line.other});
  const auto &[mxu, vector, scalar, dma, ici, launch] = kernel.breakdown;
  Json figures = {kernel.cycles,
                  {mxu, vector, scalar, dma, ici, launch},
                  kernel.roofline.bound,
                  kernel.roofline.cycles > 1 ? rounded(kernel.roofline.distance)
                                             : 0,
                  rounded(kernel.roofline.intensity),
                  rounded(kernel.mxu.utilization),
                  rounded(kernel.hbm.utilization),
                  kernel.mxu.usefulMacs,
                  kernel.mxu.paddedMacs,
                  kernel.hbm.readBytes,
                  kernel.hbm.writeBytes,
                  kernel.hbm.neededBytes,
                  kernel.vmem.peakBytes,
                  units,
                  lines};
  Json words = {describeSource(kernel.source, kernel.librarySource),
                kernel.kind,
                kernel.phase,
                kernel.tier,
                kernel.reason,
                kernel.blocks};
  return {kernel.name, kernel.module, kernel.hbm.peakBytes,
          shared.numberOf(words), shared.numberOf(figures)};
}

} // namespace

Json pageDataOf(const Counters &counters, const Executable &executable,
                const KernelCode &code) {
  Json data = {{"counters", withoutKernels(counters)},
               {"bound", describeBound(counters)},
               {"lackOfAdvice", describeLackOfAdvice(counters)},
               {"gains", Json::array()}};
  for (const Advice &advice : counters.advice)
    data["gains"].push_back(describeGain(advice, counters));
  std::map<std::string, int64_t> bytesByRole;
  for (const LiveTensor &tensor : counters.memory.tensors)
    bytesByRole[tensor.role] += tensor.bytes;
  data["bytesByRole"] = bytesByRole;

  SharedValues shared;
  std::unordered_map<std::string_view, size_t> numbers;
  for (const KernelCounters &kernel : counters.kernels) {
    numbers.emplace(kernel.name, numbers.size());
    data["kernels"].push_back(rowOf(kernel, shared));
  }
  data["shared"] = std::move(shared.values);

  std::vector<size_t> listingOfKernel(counters.kernels.size(), SIZE_MAX);
  for (size_t label = 0; label < code.listingOfLabel.size(); ++label) {
    auto found = numbers.find(executable.labelOf(label).name);
    data["labels"].push_back(
        found == numbers.end() ? -1 : static_cast<int64_t>(found->second));
    if (found != numbers.end() && listingOfKernel[found->second] == SIZE_MAX)
      listingOfKernel[found->second] = code.listingOfLabel[label];
  }
  Json &listings = data["listings"] = Json::object();
  size_t bytes = 0;
  for (size_t kernel : longestFirst(counters.kernels)) {
    std::string key = std::to_string(listingOfKernel[kernel]);
    data["kernels"][kernel].push_back(key);
    if (bytes < mostListingBytes && listingOfKernel[kernel] != SIZE_MAX &&
        !listings.contains(key)) {
      listings[key] = code.listings[listingOfKernel[kernel]];
      bytes += code.listings[listingOfKernel[kernel]].size();
    }
  }
  return data;
}

} // namespace tpusim
