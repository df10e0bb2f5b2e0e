#include "compiler/collectives/LinkCost.h"

namespace tpuc {

using kernel::Pattern;

/// The cycles that the scalar unit takes to queue one message.
static constexpr double postingCycles = 40;

double LinkCost::memoryCycles(double bytes) const {
  return static_cast<double>(target.dma.startupCycles) +
         2 * target.cyclesOfNs(target.hbm.latencyNs) +
         bytes / target.sustainedHbmBytesPerCycle();
}

/// Estimates a direct exchange as the latency of the longest route, plus the
/// time on the busiest link, which is in the middle of a leg.
double LinkCost::direct(double chunkBytes, ArrayRef<Leg> legs) const {
  Leg line = {.size = groups.size};
  double chips = 1, hops = 0, load = 0;
  for (const Leg &leg : legs.empty() ? line : legs) {
    chips *= static_cast<double>(leg.size);
    hops += static_cast<double>(leg.spacing *
                                (leg.isRing ? leg.size / 2 : leg.size - 1));
    load = std::max(load, static_cast<double>(leg.size) / 4 / leg.capacity());
  }
  double trips = chips * chunkBytes > maxSmallCollectiveBytes ? 2 : 1;
  return trips * hops * hopCycles() + memoryCycles(0) + chips * postingCycles +
         load * chips * chunkBytes / target.sustainedIciBytesPerCycle();
}

double LinkCost::rings(double chunkBytes) const {
  double latency = 0, capacity = 0;
  for (const Leg &leg : groups.legs) {
    int64_t hops = leg.isRing ? leg.size : 3 * leg.size - 4;
    latency += static_cast<double>(leg.spacing * hops) * hopCycles() +
               static_cast<double>(leg.size - 1) * memoryCycles(0);
    capacity += leg.capacity();
  }
  return latency + static_cast<double>(groups.size - 1) * chunkBytes /
                       capacity / target.sustainedIciBytesPerCycle();
}

LinkCost::Choice LinkCost::choose(Pattern pattern, int64_t bytes,
                                  bool linksCombine) const {
  auto all = static_cast<double>(bytes);
  auto chips = static_cast<double>(groups.size);
  double startup = target.cyclesOfNs(target.ici.startupNs);
  if (pattern == Pattern::ToHost || pattern == Pattern::FromHost)
    return {Method::Direct, target.cyclesOfNs(target.host.latencyNs) +
                                all / target.hostBytesPerCycle()};
  if (pattern == Pattern::Permute)
    return {Method::Direct, startup + 2 * hopCycles() +
                                all / target.sustainedIciBytesPerCycle()};

  bool isAllReduce = pattern == Pattern::AllReduce;
  Choice best = {Method::Direct,
                 startup +
                     direct(isAllReduce ? all : all / chips, groups.legs)};
  if (isAllReduce || pattern == Pattern::ReduceScatter)
    best.cycles += memoryCycles(isAllReduce ? all * chips : all);
  auto consider = [&](Method method, double cycles) {
    if (cycles < best.cycles)
      best = {method, cycles};
  };
  if (!groups.legs.empty() && pattern != Pattern::AllToAll && linksCombine)
    consider(Method::Rings,
             startup + (isAllReduce ? 2 : 1) * rings(all / chips));
  if (!isAllReduce)
    return best;
  consider(Method::Halves,
           choose(Pattern::ReduceScatter, bytes, linksCombine).cycles +
               choose(Pattern::AllGather, bytes).cycles - startup + 1);
  if (groups.legs.size() > 1) {
    double cycles = startup;
    for (const Leg &leg : groups.legs)
      cycles +=
          direct(all, leg) + memoryCycles(all * static_cast<double>(leg.size));
    consider(Method::ByLegs, cycles);
  }
  if (groups.legs.size() == 2) {
    // Both halves take each step together, and a kernel follows each of theirs.
    double scatter = 0, reduce = 0;
    for (auto [leg, other] :
         llvm::zip(groups.legs, llvm::reverse(groups.legs))) {
      double chunk = all / 2 / static_cast<double>(leg.size);
      scatter = std::max(scatter, direct(chunk, leg));
      reduce = std::max(reduce, direct(chunk, other));
    }
    consider(Method::Crosswise,
             startup + 2 * scatter + reduce + 8 * memoryCycles(all / 2));
  }
  return best;
}

} // namespace tpuc
