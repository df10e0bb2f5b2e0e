#pragma once

#include "sim/model/timeline/Observer.h"

#include <cstdio>
#include <memory>

namespace tpusim {

/// Records what one core does in launch after launch, to be shown later as one
/// run. Reports cannot watch such launches directly, because a launch may yet
/// fail, and because kernels get their final names only when all programs are
/// known. The events go to a temporary file, so memory stays bounded.
class Timeline final : public Observer {
public:
  Timeline();

  /// Starts a launch, and forgets the one before unless that was kept. The
  /// program has `labelCount` labels, which become the numbers from
  /// `firstLabel` on.
  void begin(size_t firstLabel, size_t labelCount);
  /// Keeps the launch. The next starts so many cycles after its start.
  void keep(Cycle cycles);
  /// Throws if the events could not be stored.
  void replay(Observer &observer, size_t unitCount);

  void stateChanged(size_t unit, UnitState state, Cycle now) override;
  void kernelEntered(size_t label, Cycle now) override;
  void linkBooked(int link, Cycle from, Cycle to) override;
  void finished(Cycle now) override;

private:
  struct Event;
  void record(const Event &event);

  std::unique_ptr<std::FILE, int (*)(std::FILE *)> file;
  int64_t recordedEvents = 0, keptEvents = 0;
  Cycle start = 0;
  size_t firstLabel = 0, labelCount = 0;
  bool hasEnteredKernel = false;
};

} // namespace tpusim
