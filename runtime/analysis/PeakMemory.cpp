#include "runtime/analysis/PeakMemory.h"

namespace tpusim {

static std::string roleOf(const TensorRow &tensor) {
  switch (tensor.role) {
  case Buffer::Role::Input:
    return "input";
  case Buffer::Role::Output:
    return "output";
  case Buffer::Role::Scratch:
    return "temporary";
  default:
    return "weight";
  }
}

PeakMemory findPeakMemory(std::span<const KernelRow> kernels,
                          std::span<const TensorRow> tensors, size_t program) {
  const KernelLabel *fullest = nullptr;
  // The first kernel to use a temporary or an output is the one that makes it.
  std::vector<const KernelLabel *> firstUsers(tensors.size());
  for (const KernelRow &row : kernels) {
    if (row.program != program)
      continue;
    if (!fullest || row.label.scratchBytes > fullest->scratchBytes)
      fullest = &row.label;
    for (const TensorUse &use : row.label.uses)
      if (!firstUsers[use.tensor])
        firstUsers[use.tensor] = &row.label;
  }

  PeakMemory peak;
  if (fullest)
    peak = {fullest->name, fullest->source, fullest->module,
            std::string(nameOf(fullest->phase))};
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorRow &tensor = tensors[i];
    if (tensor.program != program || tensor.bytesAtPeak == 0)
      continue;
    LiveTensor &live = peak.tensors.emplace_back(LiveTensor{
        tensor.name, roleOf(tensor), tensor.type.str(), tensor.bytesAtPeak});
    if (const KernelLabel *label = firstUsers[i]) {
      live.kernel = label->name;
      live.source = label->source;
      live.module = label->module;
      live.phase = nameOf(label->phase);
    }
  }
  std::ranges::stable_sort(peak.tensors, std::greater(), &LiveTensor::bytes);
  return peak;
}

} // namespace tpusim
