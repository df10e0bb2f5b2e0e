#pragma once

#include "sim/model/timeline/Statistics.h"

namespace tpusim {

/// Watches a core as it runs. Time never goes back from one call to the next.
/// Units are numbered as in `unitsOf`, and all start idle.
class Observer {
public:
  virtual ~Observer() = default;

  /// A unit with nothing to do is `Idle` here, whatever it waits for.
  virtual void stateChanged(size_t unit, UnitState state, Cycle now) = 0;
  virtual void kernelEntered(size_t label, Cycle now) = 0;
  /// An MXU, the vector unit or an engine issued an instruction over this span.
  virtual void instructionIssued(size_t /*unit*/, size_t /*instruction*/,
                                 Cycle /*from*/, Cycle /*to*/) {}
  /// A link of the core's chip is booked. These spans may lie ahead.
  virtual void linkBooked(int /*link*/, Cycle /*from*/, Cycle /*to*/) {}
  virtual void finished(Cycle now) = 0;
};

} // namespace tpusim
