#include "runtime/advice/Dataflow.h"

namespace tpusim {

using Way = TensorUse::Way;

/// A larger overhead is more likely to be a prefetch for another kernel.
static constexpr double mostOverhead = 2;

Dataflow::Dataflow(std::span<const Kernel> kernels,
                   std::span<const TensorRow> tensors, const Counters &run,
                   const Target &target)
    : kernels(kernels), tensors(tensors), run(run), target(target),
      readers(tensors.size()), writers(tensors.size()) {
  for (const Kernel &kernel : kernels) {
    double needed = 0;
    for (const TensorUse &use : kernel.row.label.uses) {
      (use.way == Way::Writes ? writers : readers)[use.tensor].push_back(
          &kernel);
      needed += use.way == Way::Prefetched ? 0 : hbmTimeOf(kernel, use);
    }
    double taken = std::max(kernel.demands.demanded[Resource::Hbm],
                            real(kernel.counters.breakdown.dma));
    overheads.push_back(std::min(taken / std::max(needed, 1.0), mostOverhead));
  }
}

double Dataflow::hbmTimeOf(const Kernel &kernel, const TensorUse &use) const {
  if (!tensors[use.tensor].isInHbm)
    return 0;
  double cycles = real(use.bytes) * real(kernel.counters.calls) /
                  target.sustainedHbmBytesPerCycle();
  return use.way == Way::Prefetched
             ? cycles
             : std::min(cycles, kernel.demands.demanded[Resource::Hbm]);
}

double Dataflow::actualHbmTimeOf(const Kernel &kernel,
                                 const TensorUse &use) const {
  return use.way == Way::Prefetched
             ? 0
             : overheads[&kernel - kernels.data()] * hbmTimeOf(kernel, use);
}

double Dataflow::actualHbmTimeOf(
    const Kernel &kernel,
    const std::function<bool(const TensorUse &)> &isMeant) const {
  double cycles = 0;
  for (const TensorUse &use : kernel.row.label.uses)
    cycles += isMeant(use) ? actualHbmTimeOf(kernel, use) : 0;
  return cycles;
}

std::vector<size_t> Dataflow::factorsOf(const Kernel &kernel) const {
  const KernelLabel &label = kernel.row.label;
  std::vector<size_t> factors;
  if (label.product.empty())
    return factors;
  double eachLine = real(label.product[0]) * real(label.product[2]);
  auto [fewer, more] = std::minmax(label.product[1], label.product[3]);
  for (int64_t lines : {more, fewer})
    for (const TensorUse &use : label.uses)
      if (use.way != Way::Writes &&
          real(use.bytes) ==
              eachLine * real(lines) *
                  real(byteSizeOf(tensors[use.tensor].type.element)))
        factors.push_back(use.tensor);
  return factors;
}

double slackOf(const ExaminedKernel &kernel) {
  const TimeBy &demanded = kernel.demands.demanded;
  return std::max(kernel.demands.cycles - std::max(demanded[Resource::Mxu],
                                                   demanded[Resource::Vector]),
                  0.0);
}

} // namespace tpusim
