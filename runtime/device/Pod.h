#pragma once

#include "runtime/device/DeviceMemory.h"
#include "runtime/report/Report.h"
#include "tpusim/Program.h"

#include <variant>

namespace tpusim {

/// How a launch ends when its timing depends on a value that it does not have.
struct Undecided {
  /// Whether only a run with values has it. Otherwise it is in an input that
  /// was not given, or differs among chips that were simulated as one.
  bool isComputed;
  /// What to report if the value cannot be had.
  Error error;
};

/// The chips that run a program, most often one, with their memories.
class Pod {
public:
  /// With `folds`, chips whose places on the pod are alike are simulated once.
  /// A launch is then undecided if the program tells them apart.
  Pod(const Executable &executable, const Target &target,
      const NamedTensors &inputs, bool computeValues, bool folds);

  /// Whether folding would spare anything.
  static bool canFold(const Executable &executable);

  /// One launch, in a simulation of its own.
  std::variant<PodStatistics, Undecided>
  launch(bool atLoad, std::span<Report *const> reports,
         const RunOptions &options, NanWatch *nanWatch = nullptr) const;

  int64_t peakBytes() const { return memories.front().peakBytes(); }
  std::vector<Tensor> outputs() const;

private:
  const Executable &executable;
  const Target &target;
  bool computeValues;
  Coordinates periods{};
  /// The numbers of the chips that are simulated, and for each chip, which of
  /// those stands for it.
  std::vector<int64_t> simulated;
  std::vector<size_t> standIns;
  std::vector<DeviceMemory> memories;
};

} // namespace tpusim
