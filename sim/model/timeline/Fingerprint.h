#pragma once

#include "sim/model/timeline/Clock.h"

#include <vector>

namespace tpusim {

/// All of the model's state that can affect later timing, as a list of numbers
/// in which times count from the present. Two moments with equal fingerprints
/// go on alike for as long as the cores are given the same commands.
///
/// It is taken between two cycles, when every process waits. A unit that gains
/// state must add it in its `describe`, or fast-forwarding becomes inexact.
class Fingerprint {
public:
  /// `now` is the next cycle in which anything can happen.
  explicit Fingerprint(Cycle now) : now(now) {}

  void add(auto... numbers) {
    (words.push_back(static_cast<int64_t>(numbers)), ...);
  }
  /// For times of which it does not matter how long ago they have passed.
  void addTimes(std::same_as<Cycle> auto... times) {
    add((times == never ? -1 : std::max<Cycle>(times - now, 0))...);
  }
  /// The same for a time that matters until `grace` after it.
  void addFineTime(FineTime time, FineTime grace = 0) {
    FineTime left = std::max<FineTime>(time + grace - fineTimeOf(now), 0);
    add(left, left >> 64);
  }

  const Cycle now;
  std::vector<int64_t> words;
};

} // namespace tpusim
