#pragma once

/// What the interpreter tells the timing model. Its identity depends on no
/// register, no kernel and no address in HBM, so equal layers and equal grid
/// steps give equal commands. The addresses in HBM that a `Work` holds are
/// those of its first use.

#include "sim/model/ici/IciUnit.h"

#include <bit>
#include <utility>

namespace tpusim {

enum class Action : uint8_t {
  Launch,
  Pause, ///< The scalar unit computes for `amount` cycles.
  EnterKernel,
  LoadWeights,
  Multiply,
  RunVectorLoop, ///< The scalar unit first sends `amount` further words.
  Drain,
  AccessHbm,
  Transfer,
  Signal,
  Wait,
  ReadSemaphore,
  CheckIdle, ///< Of `amount` semaphores, for signals from other cores.
  BeginCollective,
  PostToIci,
  AwaitIci,
  HaltForRelaunch,
  Halt,
  Fail, ///< The interpreter has met an error.
};

/// The addresses from the first to the last byte of some regions in VMEM.
struct VmemSpan {
  int64_t start = INT64_MAX, end = INT64_MIN;
  /// If they are one tile of a matrix: the distance between its rows, and which
  /// bytes of each row it has. Otherwise all are 0.
  int32_t pitch = 0, column = 0, width = 0;

  static VmemSpan around(std::span<const Region> regions);
  /// False only if they share no byte.
  bool meets(const VmemSpan &other) const {
    if (start >= other.end || other.start >= end)
      return false;
    if (pitch == 0 || pitch != other.pitch)
      return true;
    int32_t gap = other.column - column + (other.column < column ? pitch : 0);
    return gap < width || gap + other.width > pitch;
  }
};

/// A scalar load or store in HBM.
struct HbmAccess {
  bool write = false;
  ElementType type = ElementType::U8;
  int64_t address = 0;
  /// The element's bytes, or null if only its time is wanted.
  std::byte *data = nullptr;
};

/// One action with its operands. It is decoded and costed once, however often
/// and from wherever the program asks for it.
struct Work {
  Action action = Action::Pause;
  /// Its place in the `WorkTable`, and a number that is never given twice.
  uint32_t number = 0;
  int64_t serial = 0;
  /// In `SourceSites`. Instructions at different sites never share their work.
  uint32_t site = 0;

  /// The MXU, the ICI queue, or how many cores further on a signal goes.
  int64_t unit = 0;
  int64_t semaphore = 0, amount = 0;
  Cost cost;
  Footprint footprint;
  VmemSpan reads, writes;

  WeightLoad weights;
  int64_t usefulMacs = 0, paddedMacs = 0;
  /// As in `KernelStatistics`.
  int64_t hbmBusyTime = 0;
  ElementType pace = ElementType::BF16;

  HbmAccess access;
  std::unique_ptr<std::pair<Transfer, TransferCost>> transfer;
  std::unique_ptr<IciCommand> ici;

  void setFootprint(Footprint regions) {
    footprint = std::move(regions);
    reads = VmemSpan::around(footprint.reads);
    writes = VmemSpan::around(footprint.writes);
  }
};

/// A piece of work, after some cycles of the scalar unit's own.
struct Command {
  uint32_t work = 0;
  uint16_t delayCycles = 0;
  Action action = Action::Launch;
  /// It serves only to name things.
  uint32_t instruction = 0;

  bool takesSameTimeAs(const Command &other) const {
    return work == other.work && delayCycles == other.delayCycles;
  }
};

/// Each distinct piece of work that the cores of a simulation have met, by a
/// key that holds all that it depends on.
class WorkTable {
public:
  using Key = std::span<const int64_t>;

  /// Calls `fill` on a new piece of work if the key is new.
  const Work &intern(Key key, Action action, auto &&fill) {
    uint64_t hash = hashOf(key);
    if (const Work *work = find(key, hash))
      return *work;
    Work work = {action};
    fill(work);
    return insert(key, hash, std::move(work));
  }

  /// It stays valid when the table is cleared.
  const std::shared_ptr<const Work> &share(uint32_t number) const {
    return entries[number].work;
  }

  size_t size() const { return entries.size(); }
  bool isFull() const { return entries.size() >= capacity; }
  /// The numbers in all earlier commands lose their meaning.
  void clear();
  int64_t clears() const { return clearCount; }
  /// Whether it clears itself when it is full. Whoever keeps commands for later
  /// must do that instead.
  bool clearsItself = true;

  static uint64_t hashOf(Key key) {
    uint64_t hash = 0;
    for (int64_t word : key)
      hash = (std::rotl(hash, 26) ^ word) * 0x9e3779b97f4a7c15;
    return hash;
  }

private:
  /// This many take about 50 MiB.
  static constexpr size_t capacity = 1 << 16;

  struct Entry {
    std::vector<int64_t> key;
    std::shared_ptr<const Work> work;
  };
  struct Slot {
    uint64_t hash = 0;
    const int64_t *key = nullptr;
    const Work *work = nullptr;
  };

  size_t firstSlotOf(uint64_t hash) const {
    return hash >> (64 - std::countr_zero(slots.size()));
  }
  /// A key's first word decides its length.
  const Work *find(Key key, uint64_t hash) const {
    for (size_t at = firstSlotOf(hash);; at = (at + 1) & (slots.size() - 1)) {
      const Slot &slot = slots[at];
      if (!slot.work)
        return nullptr;
      if (slot.hash == hash &&
          std::all_of(key.begin(), key.end(),
                      [stored = slot.key](int64_t word) mutable {
                        return word == *stored++;
                      }))
        return slot.work;
    }
  }
  const Work &insert(Key key, uint64_t hash, Work work);
  void place(const Slot &slot);

  std::vector<Entry> entries;
  /// Open addressing, and at most a quarter full.
  std::vector<Slot> slots = std::vector<Slot>(64);
  int64_t serials = 0, clearCount = 0;
};

} // namespace tpusim
