#pragma once

#include "sim/model/core/ScalarUnit.h"

namespace tpusim {

/// One core: a scalar unit, MXUs, a vector unit, DMA engines, VMEM and SMEM.
class Core : public sc_core::sc_module {
public:
  /// The core adds its own semaphores to `semaphoresOfCores`, which numbers it.
  /// `onStop` is called when the program halts, or with its error.
  Core(const sc_core::sc_module_name &name, const Target &target,
       Agenda &agenda, std::vector<Semaphores *> &semaphoresOfCores,
       MemoryPort::Socket &socket, Cmem &cmem, IciUnit &ici, OnceLog &onceLog,
       sc_core::sc_mutex &partialWrites,
       std::function<void(std::optional<Error>)> onStop);

  /// The launch must live until the core stops.
  void start(const Launch &launch);

  bool running() const { return scalar.has_value(); }
  Error describeDeadlock() const;
  /// Once stopped: where the value that it could not go on without comes from,
  /// or `known` if it lacked none.
  Origin lackedValue() const { return lacked; }

  /// Adds to an error the instruction that the core is at, and its kernel.
  Error locate(const Error &error) const;
  /// The number of kernel labels if none has been entered.
  size_t currentLabel() const { return resources.ledger.currentLabel(); }
  const CoreStatistics &statistics() const { return finalStatistics; }

  /// These are for fast-forwarding, while it is running.
  void describe(Fingerprint &fingerprint) const;
  const ScalarUnit *scalarUnit() const { return scalar ? &*scalar : nullptr; }
  CommandStream &commands() { return scalar->commands; }
  Ledger &ledger() { return resources.ledger; }

private:
  SC_HAS_PROCESS(Core);

  void runScalarUnit();
  Error locate(const Error &error, size_t instruction) const;

  int64_t number;
  const std::vector<Semaphores *> &semaphoresOfCores;
  IciUnit &ici;
  OnceLog &onceLog;
  std::function<void(std::optional<Error>)> onStop;
  CoreResources resources;
  Alarm scalarAlarm;
  MemoryPort memory;
  Semaphores semaphores;
  sc_core::sc_vector<MatrixUnit> mxus{"mxu"};
  VectorUnit vector{"vector", resources};
  DmaUnit dma;
  std::optional<ScalarUnit> scalar;
  const Launch *launch = nullptr;
  sc_core::sc_event started;
  CoreStatistics finalStatistics;
  Origin lacked = known;
};

} // namespace tpusim
