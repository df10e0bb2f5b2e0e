#pragma once

#include "runtime/report/Report.h"
#include "sim/program/Executable.h"

namespace tpusim {

/// Presents launches that follow one another as one run of one program. Its
/// reports show the first chip.
class Sequence final : public Report {
public:
  /// Throws unless they share a target.
  explicit Sequence(const std::vector<const Executable *> &programs);

  /// Has the code and labels of them all. It cannot be run.
  const Executable &executable() const { return joined; }
  const PodStatistics &statistics() const { return total; }

  /// These enclose each launch, which this must observe.
  void begin(const Executable *program);
  void end(const PodStatistics &counted);
  /// Follows the last launch.
  void complete(const Counters &counters) override;

  void stateChanged(size_t unit, UnitState state, Cycle now) override;
  void kernelEntered(size_t label, Cycle now) override;
  void instructionIssued(size_t unit, size_t instruction, Cycle from,
                         Cycle to) override;
  void linkBooked(int link, Cycle from, Cycle to) override;
  void finished(Cycle now) override;

  std::vector<std::unique_ptr<Report>> reports;

private:
  /// Where a program's parts begin in the joined one.
  struct Offsets {
    size_t code = 0, buffers = 0, labels = 0;
  };

  void append(const Executable &program, bool isOneOfSeveral);

  Executable joined;
  PodStatistics total;
  std::map<const Executable *, Offsets> offsets;
  Offsets current;
  Cycle start = 0;
  bool hasEntered = false;
};

} // namespace tpusim
