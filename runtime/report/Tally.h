#pragma once

#include "sim/model/timeline/Statistics.h"
#include "sim/program/Executable.h"
#include "tpusim/Counters.h"

#include <set>

namespace tpusim {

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
  struct Row {
    KernelLabel label;
    std::string code;
    /// Counted from 1. The row that programs share has 0.
    size_t program = 0;
    KernelStatistics counted;
    int64_t hbmPeakBytes = 0;
  };

  void addRows(const LaunchRecord &launch);
  std::string nameOfRow(const Row &row) const;

  Target target;
  Topology pod;
  size_t mostRows;
  std::vector<Row> rows;
  std::map<std::weak_ptr<const Executable>, size_t, std::owner_less<>>
      firstRows;
  /// Each core has one entry here, which is the sum over its kernels.
  PodStatistics totals;
  int64_t hbmPeakBytes = 0;
  Cycle loadCycles = 0;
  bool computedValues = true;
  std::set<std::string> assumptions;
};

} // namespace tpusim
