#pragma once

#include "sim/model/interpreter/AccessChecker.h"
#include "sim/model/interpreter/Registers.h"

namespace tpusim {

/// All that one call of a kernel did in a timing-only run. Equal layers call
/// their kernels with equal arguments, except for addresses in HBM. So a later
/// call can be replayed from this instead of being interpreted, if it is
/// certain to give the same commands and to pass the same checks.
///
/// To know that, each value in a register keeps a *base*: the register at the
/// call to whose value something has merely been added. A base that is used in
/// any other way than as an address in HBM is *inspected*, and a later call
/// must have the same value there. The others may move.
class CallRecord {
public:
  /// Starts to record, and gives each register itself as its base.
  CallRecord(Registers &registers, const AccessChecker &checker);

  void noteCommand(const Command &command) { commands.push_back(command); }
  /// For a region in HBM, or in any other memory.
  void noteAccess(int32_t base, const Region &region, bool write);
  void noteSemaphores(int64_t first, int64_t count);
  /// Returns false if the call has not kept to itself.
  bool finish(const Registers &registers, const AccessChecker &checker,
              const WorkTable &table);

  bool suits(const Registers &registers, const AccessChecker &checker) const;
  /// Leaves the registers as the call would.
  void apply(Registers &registers) const;

  std::vector<Command> commands;
  /// The scalar unit's cycles after the last of them.
  Cycle lastCycles = 0;
  KernelStatistics counts;
  /// What the call has loaded into each MXU.
  std::vector<std::optional<WeightLoad>> tiles;

private:
  /// The bytes of HBM from the first to the last that were reached from a base.
  struct Reach {
    int64_t start = INT64_MAX, end = INT64_MIN;
  };
  struct Result {
    size_t number;
    ScalarValue value;
  };

  /// Absent if the base has no value now, or has moved out of all bounds.
  std::optional<int64_t> shiftOf(int32_t base,
                                 const Registers &registers) const;
  bool usesSemaphore(int64_t semaphore) const;
  bool passesChecks(const Registers &registers,
                    const AccessChecker &checker) const;

  std::vector<ScalarValue> arguments;
  std::vector<size_t> inspected;
  std::vector<Result> results;
  /// By base, and by whether they were written.
  std::map<std::pair<int32_t, bool>, Reach> reaches;
  std::vector<std::shared_ptr<const Work>> works;
  /// The first and the end of each range.
  std::set<std::pair<int64_t, int64_t>> semaphores;
  /// Those of the transfers that were under way at the call.
  std::vector<int64_t> promisedBefore;
};

} // namespace tpusim
