/// Matrix products whose shapes or element types do not suit the MXU.

#include "runtime/advice/Rules.h"
#include "sim/cost/MatrixUnitSpec.h"

#include <fmt/format.h>

#include <cmath>

namespace tpusim::rules {

void findPadding(const Kernel &kernel, const Dataflow &flow,
                 Findings &findings) {
  const KernelStatistics &counted = kernel.row.counted;
  const KernelLabel &label = kernel.row.label;
  double wasted = 1 - real(counted.usefulMacs) /
                          real(std::max<int64_t>(
                              counted.paddedMacs - counted.extraPassMacs, 1));
  if (counted.usefulMacs == 0 || wasted < 0.1)
    return;
  std::string_view change =
      label.isCustom ? "Give its products a depth and a width that are "
                       "multiples of the array's."
      : label.kind == WorkKind::Attention ? "Use fewer and larger heads."
      : label.kind == WorkKind::Convolution
          ? "Choose numbers of channels that are multiples of the array's size."
          : "Choose widths k and n that are multiples of the array's.";
  findings.add(
      {"padding", Scope::Line, change}, kernel,
      {kernel.demands.savedBy(Mxu, wasted * kernel.demands.demanded[Mxu])},
      [&] {
        MatrixUnitSpec mxu(flow.target);
        const std::vector<int64_t> &sizes = label.product;
        return fmt::format(
            "Padding wastes {:.0f}% of the {} x {} array in {}.",
            std::min(100 * wasted, 99.0), mxu.tileDepth(), mxu.tileWidth(),
            sizes.empty()
                ? "this kernel"
                : fmt::format("a product with m = {}, k = {} and n = {}",
                              sizes[1], sizes[2], sizes[3]));
      });
}

void findExtraPasses(const Kernel &kernel, const Dataflow &flow,
                     Findings &findings) {
  const KernelStatistics &counted = kernel.row.counted;
  if (counted.extraPassMacs == 0 || counted.extraPassMacs == counted.paddedMacs)
    return;
  double passes = real(counted.paddedMacs) /
                  real(counted.paddedMacs - counted.extraPassMacs);
  double left =
      std::max(kernel.demands.cycles / passes,
               real(kernel.row.neededHbmBytes) / real(flow.run.chips) /
                   flow.target.sustainedHbmBytesPerCycle());
  findings.add(
      {"precision", Scope::Model,
       "Use the default precision, if rounding the factors to bf16 will do."},
      kernel, {kernel.demands.cycles - left}, [&] {
        return fmt::format(
            "Products of f32 take {:.0f} passes through the MXU.", passes);
      });
}

/// The time in HBM that a use would be spared if its tensor had half the size.
/// Blocks then hold twice the elements, which spares repeated reads, and a
/// temporary may come to fit in VMEM.
static double sparedByHalving(const Kernel &kernel, const TensorUse &use,
                              const Dataflow &flow) {
  const TensorRow &tensor = flow.tensors[use.tensor];
  double once = flow.hbmTimeOf(kernel, use),
         taken = std::max(flow.actualHbmTimeOf(kernel, use), once);
  bool mayLeaveHbm = tensor.role == Buffer::Role::Scratch &&
                     tensor.type.byteSize() <= flow.target.vmemBytes();
  return mayLeaveHbm ? taken : taken - once / 2;
}

/// Advises to halve the size of some tensors. Each has the kernel to blame, and
/// `describe` gets the largest of that kernel's.
static void
addNarrowing(const Remedy &remedy,
             const std::map<size_t, const Kernel *> &narrowed,
             const Dataflow &flow, Findings &findings,
             const std::function<std::string(const TensorType &)> &describe) {
  std::map<const Kernel *, std::pair<double, size_t>> savings;
  double waitsOfRun = 0;
  for (const Kernel &kernel : flow.kernels)
    waitsOfRun += kernel.demands.exposed[Hbm];
  for (const Kernel &kernel : flow.kernels) {
    double waitsOfKernel = kernel.demands.savedBy(Hbm, kernel.demands.cycles);
    for (const TensorUse &use : kernel.row.label.uses) {
      auto found = narrowed.find(use.tensor);
      if (found == narrowed.end())
        continue;
      double waited = std::min(sparedByHalving(kernel, use, flow), waitsOfRun);
      // Earlier kernels have waited for what was prefetched.
      if (use.way != Way::Prefetched) {
        waited = std::min(waited, waitsOfKernel);
        waitsOfKernel -= waited;
      }
      waitsOfRun -= waited;
      auto &[cycles, largest] =
          savings.try_emplace(found->second, 0, use.tensor).first->second;
      cycles += waited;
      if (flow.tensors[use.tensor].type.byteSize() >
          flow.tensors[largest].type.byteSize())
        largest = use.tensor;
    }
  }
  for (const auto &[kernel, saving] : savings)
    findings.add(remedy, *kernel, {saving.first},
                 [&] { return describe(flow.tensors[saving.second].type); });
}

/// What is computed from a narrow tensor would be narrow too, up to the
/// optimizer.
void findWideFactors(const Dataflow &flow, Findings &findings) {
  auto isWide = [&](size_t tensor) {
    return flow.tensors[tensor].type.element == ElementType::F32;
  };
  std::map<size_t, const Kernel *> wide;
  for (const Kernel &kernel : flow.kernels) {
    const KernelLabel &label = kernel.row.label;
    if (kernel.row.counted.extraPassMacs > 0 || label.phase == Phase::Optimizer)
      continue;
    const Kernel *blamed = nullptr;
    for (const TensorUse &use : label.uses)
      if (auto found = wide.find(use.tensor);
          found != wide.end() && label.product.empty())
        blamed = found->second;
    for (size_t factor : flow.factorsOf(kernel))
      if (isWide(factor))
        wide.emplace(factor, blamed = &kernel);
    for (const TensorUse &use : label.uses)
      if (blamed && use.way == Way::Writes && isWide(use.tensor) &&
          (label.phase == Phase::Forward ||
           flow.tensors[use.tensor].role == Buffer::Role::Scratch))
        wide.emplace(use.tensor, blamed);
  }
  addNarrowing({"precision", Scope::Model,
                "Store the weights and activations of products in bf16."},
               wide, flow, findings, [](const TensorType &type) {
                 return fmt::format("Products move tensors such as {}, though "
                                    "the MXU rounds their factors to bf16.",
                                    type.str());
               });
}

/// A weight is a factor that the launch is given and does not change, and that
/// is marked as a weight or is much the larger of the two.
void findWideWeights(const Dataflow &flow, Findings &findings) {
  if (flow.run.phases.size() > 1)
    return;
  std::map<size_t, const Kernel *> weights;
  for (const Kernel &kernel : flow.kernels) {
    const std::vector<int64_t> &sizes = kernel.row.label.product;
    for (size_t factor : flow.factorsOf(kernel)) {
      const TensorRow &tensor = flow.tensors[factor];
      double bytes = real(tensor.type.byteSize());
      bool isWeight =
          tensor.role == Buffer::Role::Constant ||
          tensor.role == Buffer::Role::Prepared ||
          (tensor.role == Buffer::Role::Input && !tensor.isDonated &&
           sizes[0] == 1 && sizes[3] / 2 >= sizes[1] &&
           bytes >= 2 * real(sizes[2]) * real(sizes[3]));
      bool hasFewRows = bytes * real(kernel.counters.calls) /
                            flow.target.sustainedHbmBytesPerCycle() >
                        kernel.demands.demanded[Mxu] / 2;
      if (isWeight && hasFewRows && byteSizeOf(tensor.type.element) == 2)
        weights.emplace(factor, &kernel);
    }
  }
  addNarrowing(
      {"quantization", Scope::Model,
       "Quantize the weights to int8, or use a larger batch."},
      weights, flow, findings, [](const TensorType &type) {
        return fmt::format(
            "Products wait for weights such as {}, and use each on few rows.",
            type.str());
      });
}

} // namespace tpusim::rules
