#pragma once

/// Finds what bounds a kernel or a run, without running it again.
///
/// A resource that becomes twice as fast saves at most half of the time for
/// which it is in demand. It saves no more than the time in which it is
/// *exposed*, which is while the core has nothing else to do. And the time
/// cannot fall below the demand on any other resource. The bound is the
/// resource that saves the most by these three limits. `--what-if` measures the
/// same savings, and the tests compare the two.

#include "sim/model/timeline/Statistics.h"
#include "tpusim/Counters.h"

#include <span>

namespace tpusim {

enum class Resource : uint8_t {
  Mxu,
  Vector,
  Vmem,
  Hbm,
  Ici,
  Cmem,
  Host, ///< The link to it.
  Dma,
  Scalar,
  Latency, ///< The launch, the round trips to memory, and pipelines that drain.
  Count,
};
constexpr std::string_view resourceNames[] = {"mxu",    "vector", "vmem", "hbm",
                                              "ici",    "cmem",   "host", "dma",
                                              "scalar", "latency"};

inline std::string_view nameOf(Resource resource) {
  return resourceNames[static_cast<size_t>(resource)];
}

/// In cycles.
struct TimeBy : std::array<double, static_cast<size_t>(Resource::Count)> {
  double &operator[](Resource key) { return data()[static_cast<int>(key)]; }
  double operator[](Resource key) const {
    return data()[static_cast<int>(key)];
  }
  void add(const TimeBy &other);
};

struct Demands {
  double cycles = 0;
  TimeBy demanded{}, exposed{};
  /// Those of the launch, which nothing overlaps.
  double fixedCycles = 0;

  /// `counted` has the work of so many `chips`, and the cycles of one core. The
  /// links are busy for `linkCyclesPerWait` for each cycle that the core waits
  /// for other chips.
  static Demands of(const KernelStatistics &counted, const Target &target,
                    std::span<const Unit> units, int64_t chips,
                    double linkCyclesPerWait);

  bool isSaturated(Resource resource) const;
  /// The cycles that it saves if the demand on `resource` falls by so much.
  double savedBy(Resource resource, double fewerCycles) const;
  /// The cycles that each resource would save, if it were twice as fast.
  TimeBy savings() const;
};

/// Sets `bound` and `limits`, from what each resource would save of `whole`.
void chooseBound(Activity::Roofline &roofline, const TimeBy &savings,
                 const Demands &whole);

/// The resources that `--what-if` tries.
constexpr Resource triedResources[] = {Resource::Mxu, Resource::Vector,
                                       Resource::Vmem, Resource::Hbm,
                                       Resource::Ici};
/// The target with twice the rate of one of those, and the same latencies.
Target twiceAsFast(Target target, Resource resource);

} // namespace tpusim
