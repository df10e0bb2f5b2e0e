#pragma once

/// What lies behind the public classes `Program`, `Device` and `Profile`.

#include "runtime/device/DeviceMemory.h"
#include "runtime/report/KernelCode.h"
#include "runtime/report/Tally.h"
#include "runtime/report/Timeline.h"

#include <atomic>
#include <deque>
#include <unistd.h>

namespace tpusim {

/// What is worked out once from a program's code, so that no launch has to read
/// all of it. The copies of a `Program` share it, and when the last of them is
/// dropped, it unloads the program from every device.
struct ProgramAnalysis {
  explicit ProgramAnalysis(const Executable &executable);
  ~ProgramAnalysis();

  std::vector<std::string> kernelHashes;
  std::vector<size_t> readAtLoad;
  /// The number of each output NAME.new, and that of its weight NAME.
  std::map<size_t, size_t> renewedWeights;
  Coordinates periods;

  std::mutex mutex; ///< Guards `devices`.
  std::set<std::weak_ptr<DeviceState>, std::owner_less<>> devices;
};

/// What a program leaves on a device between its launches.
struct LoadedProgram {
  /// By the buffer's number: the stored weights that launches have needed, and
  /// what the load entry has prepared. The others are null.
  std::vector<std::shared_ptr<Allocation>> resident;
  /// The state that a model keeps in its own tensors, such as a static cache.
  /// For each weight NAME that it writes, this is the last launch's output
  /// NAME.new, which the next launch takes in the weight's place.
  std::map<std::string, DeviceBuffer> carried;
  /// The versions of the tensors that the load entry read, if it has run.
  std::optional<std::vector<uint64_t>> preparedFrom;
  bool hasPreparedValues = false;
};

struct ProfileState {
  /// These enclose each launch; `add` follows only if the launch succeeds.
  void begin(const DeviceState &device,
             const std::shared_ptr<const Executable> &program);
  void add(const LaunchRecord &launch, Cycle cycles);
  /// What should watch a core of the first chip after `begin`, or null.
  Observer *observerOf(size_t core);

  RunOptions::Trace trace;
  std::filesystem::path html, xprof;
  /// Those of the first launch. `isMixed` says that another's differed.
  std::shared_ptr<const Target> target;
  bool isMixed = false;
  std::optional<Tally> tally;
  /// These are kept only for the files. There is a timeline for each core.
  std::deque<Timeline> timelines;
  KernelCode code;
};

struct DeviceState : std::enable_shared_from_this<DeviceState> {
  /// While one exists, no other thread launches or reconfigures. Its holder can
  /// therefore read the device and its allocations without `memory->mutex`.
  class Turn {
  public:
    explicit Turn(DeviceState &device);
    Turn(const Turn &) = delete;
    ~Turn();

  private:
    DeviceState &device;
  };

  DeviceState(const Target &target, const Topology &topology);

  std::shared_ptr<const Target> target;
  Topology topology;
  std::shared_ptr<DeviceMemory> memory = std::make_shared<DeviceMemory>();
  Tally tally;
  /// Any thread may drop a program, so even reading needs `memory->mutex`.
  std::map<const ProgramAnalysis *, LoadedProgram> programs;
  std::vector<std::weak_ptr<ProfileState>> profiles;
  /// The programs that move a tensor between chips, by what they do.
  std::map<std::string, Program> reshardings;

private:
  std::mutex turn;
  /// The process in which a thread has the turn, or 0.
  std::atomic<pid_t> turnHolder = 0;
};

} // namespace tpusim
