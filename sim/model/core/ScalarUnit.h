#pragma once

#include "sim/model/core/ComputeUnit.h"
#include "sim/model/core/DmaUnit.h"
#include "sim/model/interpreter/CommandStream.h"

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
  void synchronize();

  CoreUnits units;
  CoreResources &core;
  const Launch &launch;
  /// That of the current command, and how many of the places at which it can
  /// wait have been reached.
  std::shared_ptr<const Work> work;
  int stage = 0;
  int64_t awaited = 0;
  Cycle localTime = 0;
  Cycle synchronizedAt = 0;
};

} // namespace tpusim
