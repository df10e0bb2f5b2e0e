#pragma once

#include "runtime/analysis/Accuracy.h"
#include "runtime/analysis/Demands.h"
#include "runtime/analysis/Rows.h"

#include <set>

namespace tpusim {

void accumulate(KernelStatistics &total, const KernelStatistics &part);
KernelStatistics sumOf(const CoreStatistics &kernels);
/// Those of the last core to finish.
Cycle cyclesOf(const PodStatistics &pod);

/// What the model counted in one launch.
struct LaunchRecord {
  std::shared_ptr<const Executable> program;
  /// From `KernelCode::hashes`.
  std::span<const std::string> kernelHashes;
  PodStatistics statistics;
  int64_t hbmBytes = 0;
  Cycle loadCycles = 0;
  bool computedValues = true;
  std::set<std::string> assumptions;
  /// If they were timed, its cycles with each of `triedResources` faster.
  std::optional<TimeBy> fasterCycles;
};

/// Adds up launches that follow one another, and derives the public counters.
/// It has a row for each kernel of each program, so launching a program again
/// takes no more memory. It keeps no program alive.
class Tally {
public:
  /// Once it has `mostRows` rows, the kernels of all further programs share
  /// one.
  Tally(Target target, const Topology &topology, size_t mostRows = SIZE_MAX);

  /// A program for one chip can join those for a pod, and then counts as if
  /// every chip had run it. Programs for different pods cannot be added up.
  bool canAdd(const Topology &other) const;
  void add(const LaunchRecord &launch);

  bool empty() const { return rows.empty(); }
  const Topology &topology() const { return pod; }
  /// A program has a row for each label, and a last for code without a label.
  /// For a program that was not added yet, it tells where its rows will start.
  size_t firstRowOf(const std::shared_ptr<const Executable> &program) const;
  /// One for each row, with the names that the counters give the kernels.
  std::vector<KernelLabel> labels() const;
  Counters counters() const;

private:
  void addRows(const LaunchRecord &launch);
  void noteCompilation(const Executable &program);
  std::string nameOfRow(const KernelRow &row) const;
  double linkCyclesPerWait(const KernelStatistics &total) const;
  void countCoresAndLinks(Counters &counters) const;

  Target target;
  Topology pod;
  size_t mostRows;
  std::vector<KernelRow> rows;
  std::vector<TensorRow> tensors;
  std::map<std::weak_ptr<const Executable>, size_t, std::owner_less<>>
      firstRows;
  /// Each core has one entry here, which is the sum over its kernels.
  PodStatistics totals;
  int64_t hbmPeakBytes = 0;
  /// The number of the program that took that much.
  size_t fullestProgram = 0;
  int64_t neededHbmBytes = 0;
  Cycle loadCycles = 0;
  bool computedValues = true;
  std::set<std::string> assumptions;
  /// Whether some launch has done more than exchange data.
  bool hasComputed = false;
  Compilation compilation = {Policy::Unknown};
  /// Absent unless every launch has them.
  std::optional<TimeBy> fasterCycles = TimeBy{};
};

} // namespace tpusim
