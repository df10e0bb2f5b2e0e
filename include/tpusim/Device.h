#pragma once

/// docs/guides/device.md shows these classes at work. Every function reports
/// failure by throwing `Error`, and may be called from any thread.

#include "tpusim/Program.h"

#include <variant>

namespace tpusim {

struct BufferState;
struct DeviceState;
struct ProfileState;
struct Target;
struct Topology;

/// A program or a tensor does not fit into HBM. Its kind is `BadInput`.
class OutOfMemory : public Error {
public:
  explicit OutOfMemory(const std::string &message)
      : Error(Kind::BadInput, message) {}
};

/// A tensor in the HBM of a device, with or without values. Copies of this
/// object refer to the same tensor, which is freed with the last of them. Its
/// values never change, and it stays readable after its device is gone.
class DeviceBuffer {
public:
  /// On a pod, this is the type of the whole tensor.
  const TensorType &type() const { return tensorType; }

  /// Copies the values to the host. Throws if the buffer has none, or if it was
  /// donated to a launch.
  Tensor get() const;
  /// Like `get`, but avoids the copy where it can. The result is therefore
  /// valid only until the buffer is donated.
  Tensor share() const;
  /// Some of the same bytes, as a tensor of another type. A launch can read a
  /// view, but cannot overwrite it.
  DeviceBuffer view(int64_t offsetBytes, TensorType type) const;

private:
  friend class Device;
  friend class PendingLaunch;
  friend bool haveSameValues(const DeviceBuffer &a, const DeviceBuffer &b);

  explicit DeviceBuffer(std::shared_ptr<BufferState> state);
  bool isView() const;

  std::shared_ptr<BufferState> state;
  TensorType tensorType;
  int64_t offsetBytes = 0;
};

/// A host tensor takes room in HBM only during the launch, and is never
/// changed.
using Argument = std::variant<Tensor, DeviceBuffer>;
using Arguments = std::map<std::string, Argument, std::less<>>;

struct LaunchResult {
  /// In the order of `Program::outputs`. They have no values if the launch
  /// computed none.
  std::vector<DeviceBuffer> outputs;
  /// `loadCycles` is 0 unless this launch had to load the program.
  Counters counters;
};

/// The HBM of one chip. All chips of a pod hold the same number of bytes.
struct MemoryUse {
  int64_t usedBytes = 0;
  int64_t peakBytes = 0;
  int64_t capacityBytes = 0;
};

/// One chip or a pod, whose HBM keeps its contents from launch to launch.
/// Copies of this object refer to the same device.
class Device {
public:
  /// `target` is a preset's name or a target file's path, `settings` are
  /// `KEY=VALUE` changes to it, and `topology` is as in "2x4".
  explicit Device(std::string_view target,
                  const std::vector<std::string> &settings = {},
                  std::string_view topology = "1");
  Device(const Target &target, const Topology &topology);

  std::string targetName() const;
  /// As in "2x4:mesh".
  std::string topology() const;

  /// Copies a tensor into HBM. On a pod, the first launch that takes the buffer
  /// decides how it is sharded.
  DeviceBuffer put(const Tensor &tensor);
  /// A buffer without values, for timing-only launches.
  DeviceBuffer allocate(const TensorType &type);

  /// Launches a program that was compiled for this target and topology.
  /// Launches from several threads take turns.
  ///
  /// The first launch loads the program: its weights are put into HBM, where
  /// they stay until the program is dropped, and its load entry runs. An
  /// argument may replace a weight by name, for this launch. The load entry
  /// runs again only if a tensor that it reads is not the same as last time.
  ///
  /// A model keeps its own state: if the program has a weight NAME and an
  /// output NAME.new, the next launch takes that output in the weight's place.
  ///
  /// A buffer that an output overwrites is donated: it is updated in place, and
  /// cannot be used afterwards. A buffer that is not sharded as the program
  /// needs is first moved between the chips, by a launch of its own.
  ///
  /// A launch that fails or is interrupted is not counted, and leaves every
  /// buffer with the values that it had, the donated ones included.
  LaunchResult run(const Program &program, const Arguments &arguments,
                   const RunOptions &options = {});

  /// All launches so far, one after another. `hbm.peakBytes` is the device's.
  Counters counters() const;
  MemoryUse memory() const;
  /// The sizes of all live buffers, added up. Unlike `memory`, it leaves out
  /// programs and padding, and counts a tensor once however many chips hold it.
  int64_t bufferBytes() const;

  /// Exchanges the hardware, for a framework whose tensors must outlive such a
  /// change. Buffers keep their values, even if they no longer fit. Programs
  /// are unloaded, and the counters start again.
  void reconfigure(const Target &target, const Topology &topology);

private:
  friend class Profile;

  std::shared_ptr<DeviceState> state;
};

/// Reports the launches of a device, from now until `finish`, as one run. If
/// they use several programs, a kernel's name starts with its program's number.
class Profile {
public:
  /// The files show the cores of the first chip. An empty path asks for
  /// none. The trace cannot show instructions.
  explicit Profile(Device &device, const RunOptions::Trace &trace = {},
                   const std::filesystem::path &html = {},
                   const std::filesystem::path &xprof = {});

  /// Writes the files. Throws if nothing was launched, or if the launches did
  /// not share one target and topology. A framework can give advice on the
  /// host's time, which comes before all other.
  Counters finish(const std::vector<Advice> &hostAdvice = {});

private:
  std::shared_ptr<DeviceState> device;
  std::shared_ptr<ProfileState> state;
};

} // namespace tpusim
