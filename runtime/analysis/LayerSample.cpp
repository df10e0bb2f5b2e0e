#include "runtime/analysis/LayerSample.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <cmath>
#include <set>

namespace tpusim {
namespace {

/// The path of a list of layers, and a place in it.
using LayerName = std::pair<std::string_view, int64_t>;
using TensorName = std::pair<bool, size_t>;

/// The outermost numbered module on a path, and what follows it.
std::optional<std::pair<LayerName, std::string_view>>
splitAtLayer(std::string_view path) {
  for (size_t start = 0; start < path.size();) {
    size_t end = std::min(path.find_first_of("./", start), path.size());
    int64_t number = 0;
    if (auto [last, error] =
            std::from_chars(path.data() + start, path.data() + end, number);
        error == std::errc() && last == path.data() + end)
      return {{{path.substr(0, start), number}, path.substr(end)}};
    start = end + 1;
  }
  return std::nullopt;
}

/// The kernels of each layer, each after a text that equal kernels share, and
/// sorted by that.
using Layers = std::map<LayerName, std::vector<std::pair<std::string, size_t>>>;

Layers findLayers(const Executable &executable,
                  std::span<const std::string> hashes) {
  std::map<TensorName, std::set<LayerName>> users;
  for (const KernelLabel &label : executable.kernels)
    if (auto place = splitAtLayer(label.module))
      for (const TensorUse &use : label.uses)
        users[{use.isTemporary, use.tensor}].insert(place->first);

  Layers layers;
  for (size_t i = 0; i < executable.kernels.size(); ++i) {
    const KernelLabel &label = executable.kernels[i];
    auto place = splitAtLayer(label.module);
    if (!place)
      continue;
    // Code also differs with the places of tensors in VMEM, which hardly change
    // its time. But only the code of attention shows which blocks it skips.
    std::string text = fmt::format(
        "{} {} {} {}", place->second, nameOf(label.phase), label.product,
        kindOf(label) == WorkKind::Attention ? hashes[i] : "");
    // A layer's input has up to three users: its maker, the layer itself, and
    // the next one, whose first kernel may hold the residual sum.
    for (const TensorUse &use : label.uses) {
      text += fmt::format(" {}", use.bytes);
      if (users[{use.isTemporary, use.tensor}].size() > 3)
        text += fmt::format("{}{}", use.isTemporary ? 't' : 'b', use.tensor);
    }
    layers[place->first].emplace_back(std::move(text), i);
  }
  for (auto &[name, kernels] : layers)
    std::ranges::sort(kernels);
  return layers;
}

/// Without one, a step streams weights, as in decoding. Its time then depends
/// on the lead that prefetches gain over many layers, and it is quick to
/// simulate.
bool hasLargeProduct(const KernelLabel &label) {
  constexpr int64_t mostRowsOfSmall = 256;
  return label.product.size() == 4 &&
         std::min(label.product[1], label.product[3]) > mostRowsOfSmall;
}

} // namespace

LayerSample::LayerSample(const Executable &executable,
                         std::span<const std::string> hashes)
    : omitted(executable.kernels.size()) {
  if (std::ranges::none_of(executable.kernels, hasLargeProduct))
    return;
  Layers all = findLayers(executable, hashes);
  auto beside = [](LayerName name, int64_t step) {
    return LayerName(name.first, name.second + step);
  };
  std::set<LayerName> simulated, prefetching;
  std::map<std::vector<std::string_view>, std::vector<LayerName>> kinds;
  for (const auto &[name, kernels] : all) {
    // The ends of a list stand only for themselves. The first starts cold, and
    // the last offloads to the highest addresses.
    bool isInner =
        all.contains(beside(name, -1)) && all.contains(beside(name, 1));
    if (!isInner) {
      simulated.insert(name);
      continue;
    }
    std::vector<std::string_view> texts = {name.first};
    for (const auto &[text, number] : kernels)
      texts.emplace_back(text);
    kinds[texts].push_back(name);
  }

  for (const auto &[texts, names] : kinds) {
    if (names.size() == 1) {
      simulated.insert(names[0]);
      continue;
    }
    // By the middle one, prefetches have settled into their pattern.
    LayerName measured = names[names.size() / 2];
    simulated.insert({beside(measured, -1), measured, beside(measured, 1)});
    prefetching.insert({beside(measured, -3), beside(measured, -2)});
    for (LayerName name : names)
      for (size_t i = 0; i < all[name].size(); ++i)
        twins.emplace_back(all[name][i].second, all[measured][i].second);
  }
  for (const auto &[name, kernels] : all) {
    ++layers;
    simulatedLayers += simulated.contains(name) ? 1 : 0;
    for (const auto &[text, number] : kernels)
      omitted[number] = simulated.contains(name)     ? Omission::None
                        : prefetching.contains(name) ? Omission::Calls
                                                     : Omission::All;
  }
}

void LayerSample::extend(PodStatistics &statistics) const {
  for (PodStatistics::Chip &chip : statistics.simulated) {
    auto sentBytes = [&] {
      int64_t bytes = 0;
      for (const KernelStatistics &kernel : chip.cores.front())
        bytes += kernel.iciBytes;
      return real(std::max<int64_t>(bytes, 1));
    };
    double before = sentBytes();
    for (CoreStatistics &core : chip.cores)
      for (auto [kernel, measured] : twins)
        core[kernel] = core[measured];
    // Links are not counted by the kernel.
    double growth = sentBytes() / before;
    for (int64_t &bytes : chip.linkBytes)
      bytes = std::llround(real(bytes) * growth);
  }
}

std::string LayerSample::describe() const {
  return fmt::format(
      "equal layers take equally long, so {} of the {} were simulated",
      simulatedLayers, layers);
}

} // namespace tpusim
