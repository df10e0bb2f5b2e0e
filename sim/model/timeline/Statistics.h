#pragma once

#include "sim/support/ElementTypes.h"
#include "sim/target/Topology.h"

#include <string_view>
#include <vector>

namespace tpusim {

/// What a sampled run leaves out of a kernel.
enum class Omission : uint8_t {
  None,
  Calls, ///< The transfers that it starts for other kernels still take time.
  All,   ///< Those land at once.
};

/// An array that an enumeration indexes. `Enum::Count` is its size.
template <typename Enum>
struct CyclesBy : std::array<Cycle, static_cast<size_t>(Enum::Count)> {
  Cycle &operator[](Enum key) { return this->data()[static_cast<int>(key)]; }
  Cycle operator[](Enum key) const {
    return this->data()[static_cast<int>(key)];
  }
};

/// The one thing that a cycle of the whole core is charged to. When several
/// apply, the first listed wins.
enum class Cause : uint8_t { Mxu, Vector, Scalar, Dma, Ici, Launch, Count };

/// What one unit does in a cycle. docs/reference/counters.md defines each.
enum class UnitState : uint8_t {
  Idle,
  Busy,
  Weights,
  Drain,
  Vmem,
  Dependency,
  Queue,
  Startup,
  Hbm,
  Dma,
  Launch,
  Ici,
  Count,
};

constexpr std::string_view unitStateNames[] = {
    "idle",  "busy",    "weights", "drain", "vmem",   "dependency",
    "queue", "startup", "hbm",     "dma",   "launch", "ici"};
inline std::string_view nameOf(UnitState state) {
  return unitStateNames[static_cast<size_t>(state)];
}

enum class UnitKind : uint8_t { Scalar, Mxu, Vector, Dma, Hbm };

struct Unit {
  UnitKind kind;
  std::string name;
};

/// A core's units, in the order in which they are numbered.
std::vector<Unit> unitsOf(const Target &target);

/// What one core did while a kernel's label was current.
struct KernelStatistics {
  int64_t calls = 0;
  CyclesBy<Cause> breakdown{};
  std::vector<CyclesBy<UnitState>> units;
  int64_t instructions = 0;
  int64_t usefulMacs = 0;
  /// The same, by the number of the element type that set their rate.
  std::array<int64_t, elementTypeCount> usefulMacsByType{};
  int64_t paddedMacs = 0;
  /// Those of them that are further passes, for a higher precision.
  int64_t extraPassMacs = 0;
  /// The time for which its transfers occupy HBM's channels, in 1/256 cycles.
  int64_t hbmBusyTime = 0;
  int64_t hbmReadBytes = 0;
  int64_t hbmWriteBytes = 0;
  /// A copy to or from the host counts for the kernel that waits for it.
  int64_t hostReadBytes = 0;
  int64_t hostWriteBytes = 0;
  int64_t hostPeakBytes = 0;
  int64_t cmemReadBytes = 0;
  int64_t cmemWriteBytes = 0;
  int64_t vmemReadBytes = 0;
  int64_t vmemWriteBytes = 0;
  int64_t vmemPeakBytes = 0;
  int64_t iciBytes = 0;
  /// Its cycles by their site in `SourceSites`. It is empty if all are at 0.
  std::vector<Cycle> cyclesAtSites;

  static constexpr double hbmTimePerCycle = 256;
};

/// Adds what the instructions did, but neither calls nor cycles.
void addWork(KernelStatistics &total, const KernelStatistics &part,
             int64_t times = 1);

/// One entry for each of the program's kernel labels, and a last one for a
/// program that has none.
using CoreStatistics = std::vector<KernelStatistics>;
/// One entry for each core that ran.
using ChipStatistics = std::vector<CoreStatistics>;

/// A chip's outgoing links: for each axis, the one upward and the one downward.
constexpr int linkCount = 2 * maxAxes;
using LinkBytes = std::array<int64_t, linkCount>;

/// As in "x+".
std::string nameOfLink(const Topology &topology, int64_t chip, int link);
/// Whether the pod has that link.
bool hasLink(const Topology &topology, int64_t chip, int link);

struct PodStatistics {
  struct Chip {
    ChipStatistics cores;
    LinkBytes linkBytes{};
  };
  std::vector<Chip> simulated;
  /// For each of the pod's chips, the one of those that stands for it.
  std::vector<size_t> standIns;
  /// How many of the cycles repeated earlier ones, and were not simulated.
  Cycle fastForwardedCycles = 0;
};

} // namespace tpusim
