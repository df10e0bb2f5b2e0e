#pragma once

#include "sim/model/core/ComputeUnit.h"
#include "sim/model/core/DmaUnit.h"
#include "sim/model/interpreter/CommandStream.h"

#include <source_location>

namespace tpusim {

/// The parts of a core that the scalar unit drives.
struct CoreUnits {
  int64_t number;
  CoreResources &resources;
  Alarm &alarm;
  sc_core::sc_vector<MatrixUnit> &mxus;
  VectorUnit &vector;
  DmaUnit &dma;
  Semaphores &semaphores;
  MemoryPort &memory;
  const std::vector<Semaphores *> &semaphoresOfCores;
  IciUnit &ici;
  OnceLog &onceLog;
};

/// The scalar unit's time during one launch. It takes the interpreter's
/// commands in order, queues their work for the other units, and waits where
/// they say. It runs ahead of the simulation in `localTime` until it must wait.
class ScalarUnit {
public:
  ScalarUnit(const CoreUnits &units, const Launch &launch);

  /// Runs to the last `halt`, in a SystemC thread. Errors lack their place.
  void run();

  size_t currentInstruction() const { return commands.current().instruction; }
  int64_t lastAwaitedSemaphore() const { return awaited; }
  bool awaitsIci() const { return work && work->action == Action::AwaitIci; }
  /// Whenever it waits, it does so within its current command.
  void describe(Fingerprint &fingerprint) const;

  Interpreter interpreter;
  CommandStream commands;

private:
  void perform();
  void issue(ComputeUnit &unit);
  void accessHbm();
  void startTransfer();
  void signal();
  void checkIdle() const;
  void awaitIci();
  void halt();

  void setState(UnitState state);
  void stallUntil(UnitState reason, const sc_core::sc_event &event,
                  auto condition);
  void awaitComputeUnits();
  /// Lets the simulation catch up with `localTime`.
  void
  synchronize(std::source_location place = std::source_location::current());
  /// Must precede every other kind of wait.
  void noteWait(std::source_location place = std::source_location::current());

  CoreUnits units;
  CoreResources &core;
  const Launch &launch;
  /// That of the current command.
  std::shared_ptr<const Work> work;
  /// The line of ScalarUnit.cpp at which it waits, which a fingerprint needs in
  /// place of the thread's stack. A command passes each line at most once.
  int64_t waitingLine = 0;
  int64_t awaited = 0;
  Cycle localTime = 0;
  Cycle synchronizedAt = 0;
};

} // namespace tpusim
