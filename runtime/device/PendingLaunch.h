#pragma once

#include "runtime/device/DeviceState.h"
#include "runtime/device/Pod.h"
#include "runtime/report/Report.h"

namespace tpusim {

/// One launch, from its arguments to its outputs. It finds a place in HBM for
/// each of the program's buffers, simulates, and only then commits: if anything
/// throws before that, its destructor gives the donated buffers back as they
/// were. The caller must have the device's turn.
class PendingLaunch {
public:
  /// The launch is added to `tally`, and so is any resharding that it needs.
  PendingLaunch(DeviceState &device, const Program &program,
                const RunOptions &options, Tally &tally);
  PendingLaunch(const PendingLaunch &) = delete;
  ~PendingLaunch();

  std::vector<DeviceBuffer> run(const Arguments &arguments);

private:
  using Slot = std::shared_ptr<Allocation>;
  using NamedBuffers = std::map<std::string, DeviceBuffer, std::less<>>;
  /// How much of a launch is simulated, from the least to the most.
  enum class Depth { DistinctChips, AllChips, Values };

  DeviceBuffer bufferOf(Slot allocation) const;
  NamedBuffers match(const Arguments &arguments);
  void checkDonations(const NamedBuffers &given) const;
  std::optional<Error> findMissingValues(const NamedBuffers &given) const;

  Slot slotOfArgument(const Buffer &declared, const DeviceBuffer &argument);
  Slot slotOfProgram(size_t number);
  Slot reshard(const Slot &allocation, const Buffer &layout);
  void bind(const NamedBuffers &given);

  void prepareValues(Depth depth);
  std::variant<PodStatistics, Undecided> simulate(Depth depth,
                                                  const Target &target,
                                                  NanWatch *nanWatch,
                                                  bool isWatched);
  PodStatistics simulateToEnd(Depth &depth, const Target &target,
                              NanWatch *nanWatch, bool isWatched);
  Depth leastDepth() const;
  TimeBy timeFasterTargets();
  std::vector<Tensor> tryWith(NanWatch &watch);
  bool deepen(Depth &depth, Origin lacked);
  Error blameNan(const Error &error);
  void rollBack();
  std::vector<DeviceBuffer> commit(PodStatistics statistics, Depth depth);

  DeviceState &device;
  const Program &program;
  const Executable &executable;
  const RunOptions &options;
  Tally &tally;

  /// For each of the program's buffers: whether an output overwrites it, and
  /// where it lies. Such an output has the slot of what it overwrites.
  std::vector<bool> isOverwritten;
  std::vector<Slot> slots;
  /// The buffers that were made for this launch from the caller's host tensors.
  std::set<const BufferState *> staged;
  /// The caller's buffers that are overwritten, and what each held before.
  std::map<std::shared_ptr<BufferState>, Slot> donated;
  /// The model's own state that this launch replaces, in place or not.
  NamedBuffers superseded;
  std::vector<UndoLog> undoLogs;
  /// It replaces the device's record of the program if the launch succeeds.
  LoadedProgram loaded;
  bool hasAllValues = false;
  Cycle loadCycles = 0;
  std::optional<TimeBy> fasterCycles;
  Knowledge knowledge;
  std::optional<LayerSample> sample;
  /// Those of a launch that simulates only the distinct chips.
  Coordinates periods{};
  std::vector<std::unique_ptr<Report>> reports;
  std::vector<std::shared_ptr<ProfileState>> profiles;
};

} // namespace tpusim
