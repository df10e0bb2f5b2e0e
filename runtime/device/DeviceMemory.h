#pragma once

/// A device's HBM: the account of it, and the tensors that lie in it.

#include "sim/program/Executable.h"
#include "tpusim/Device.h"

#include <mutex>
#include <set>

namespace tpusim {

/// The one account of a device's HBM. It counts the bytes of one chip, since
/// every tensor takes the same room, at the same address, on all chips.
/// Whatever lies in it keeps it alive, so it may outlive its device.
struct DeviceMemory {
  /// What a tensor of so many bytes takes.
  static int64_t roomFor(int64_t bytes) { return roundUp(bytes, 512); }

  /// Throws `OutOfMemory`, which says that `what` needs them, unless so many
  /// more bytes fit.
  void requireRoom(int64_t bytes, std::string_view what) const;

  /// Guards this, and every change to the device, its allocations and its
  /// buffers. It is never held during a simulation or a caller's callback, so a
  /// buffer can be read or dropped at any time.
  std::recursive_mutex mutex;
  MemoryUse use;
  int64_t chips = 1;
  std::set<BufferState *> buffers;

private:
  friend class Allocation;

  /// Each allocation starts a window of addresses that is far larger than it,
  /// so that an access beyond its end finds no other.
  static constexpr int64_t windowAlignment = 1LL << 32;
  int64_t nextAddress = windowAlignment;
  /// The addresses of the windows that were given back, by their size.
  std::map<int64_t, std::vector<int64_t>> freeWindows;
  uint64_t nextVersion = 0;
};

/// One tensor in HBM, and the host memory that holds its values, if it has any.
/// It has an address from the start, but takes room only once it is charged.
class Allocation {
public:
  /// `values` are those of the whole tensor. Unless `ownsValues`, they belong
  /// to someone else, and are copied before anything writes to them.
  Allocation(std::shared_ptr<DeviceMemory> memory, const TensorType &type,
             std::optional<Tensor> values = {}, bool ownsValues = false);
  /// A read-only alias for some bytes of `base`, which must not be split.
  Allocation(std::shared_ptr<Allocation> base, int64_t offsetBytes,
             const TensorType &type);
  Allocation(const Allocation &) = delete;
  ~Allocation();

  int64_t address() const { return firstAddress; }
  /// Equal versions mean equal contents, even after the allocation is gone.
  uint64_t version() const { return contentsVersion; }
  /// Its `type` and `sharding` say which part each chip holds.
  const Buffer &layout() const { return chipLayout; }
  /// On a pod, a tensor from the host has no sharding until a launch needs one.
  bool isPlaced() const { return placed; }
  bool hasValues() const { return whole || !parts.empty(); }

  /// How many more bytes it would take if it were placed as `declared`.
  int64_t growthAs(const Buffer &declared) const;
  /// Gives it that sharding, unless it has one, and charges the account.
  void place(const Buffer &declared);
  /// Takes away its sharding, and charges each chip for an even share.
  void unplace();

  /// Cuts the values of a split tensor into the chips' parts, if that has not
  /// been done yet.
  void cut();
  /// Gives each of the first `chips` chips values that it alone holds.
  void makeWritable(int64_t chips);
  /// Drops the values, and gives each of the first `chips` chips zeros.
  void clear(int64_t chips);
  /// Makes it the output that has overwritten it.
  void become(const Buffer &output);

  /// Absent without values, and for a split tensor that has not been cut.
  std::optional<Tensor> partOn(int64_t chip) const;
  /// The whole tensor, which must have values. It copies them only if it must
  /// join the parts of several chips.
  Tensor gather() const;

private:
  void charge(int64_t bytes);

  std::shared_ptr<DeviceMemory> memory;
  std::shared_ptr<Allocation> base;
  Buffer chipLayout;
  bool placed;
  /// At most one of these holds the values. A single part is that of all chips.
  std::optional<Tensor> whole;
  std::vector<Tensor> parts;
  bool ownsWhole;
  int64_t firstAddress = 0, windowBytes, chargedBytes = 0;
  uint64_t contentsVersion = 0;
};

/// What the copies and the views of a `DeviceBuffer` share.
struct BufferState {
  BufferState(std::shared_ptr<DeviceMemory> memory,
              std::shared_ptr<Allocation> allocation);
  BufferState(const BufferState &) = delete;
  ~BufferState();

  /// Throws if the buffer was donated.
  Allocation &contents() const;

  std::shared_ptr<DeviceMemory> memory;
  TensorType type;
  /// Null once the buffer is donated, and then the input that took it is named.
  std::shared_ptr<Allocation> allocation;
  std::string donatedAs;
  /// A buffer that was compared with this one, and has the same values.
  std::weak_ptr<BufferState> twin;
};

} // namespace tpusim
