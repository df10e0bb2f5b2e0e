#pragma once

#include "runtime/advice/Advisor.h"

#include <functional>

namespace tpusim {

/// The kernels of a run, with the tensors that they pass to each other.
class Dataflow {
public:
  using Kernel = ExaminedKernel;

  Dataflow(std::span<const Kernel> kernels, std::span<const TensorRow> tensors,
           const Counters &run, const Target &target);

  /// The time for which all calls of a kernel occupy HBM with a tensor, if they
  /// move it once.
  double hbmTimeOf(const Kernel &kernel, const TensorUse &use) const;
  /// The same with the kernel's repeated reads, its padding and HBM's
  /// overheads. It is 0 for a prefetched tensor.
  double actualHbmTimeOf(const Kernel &kernel, const TensorUse &use) const;
  /// The sum of that over some of the kernel's uses.
  double
  actualHbmTimeOf(const Kernel &kernel,
                  const std::function<bool(const TensorUse &)> &isMeant) const;
  /// The tensors that a kernel reads and that are as large as a factor of its
  /// product, the larger factor first.
  std::vector<size_t> factorsOf(const Kernel &kernel) const;

  std::span<const Kernel> kernels;
  std::span<const TensorRow> tensors;
  const Counters &run;
  const Target &target;
  /// For each tensor, in the order of the program.
  std::vector<std::vector<const Kernel *>> readers, writers;

private:
  /// For each kernel, its time in HBM divided by the time that its uses need.
  std::vector<double> overheads;
};

/// What a kernel takes beyond the work of its units.
double slackOf(const ExaminedKernel &kernel);

} // namespace tpusim
