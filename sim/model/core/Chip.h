#pragma once

#include "sim/model/core/Core.h"

#include <tlm_utils/simple_initiator_socket.h>

namespace tpusim {

/// A chip without its HBM, which is whatever `memory` is bound to. It is an
/// ordinary module: it never starts or stops the simulation.
class Chip : public sc_core::sc_module {
  Agenda agenda;

public:
  tlm_utils::simple_initiator_socket<Chip> memory{"memory"};

  IciUnit ici;

  /// The target must outlive the chip.
  Chip(const sc_core::sc_module_name &name, const Target &target);

  /// The chip must be idle, and not have faulted.
  void start(Launch launch);
  bool running() const { return runningCores > 0; }
  const sc_core::sc_event &stopped() const { return stoppedEvent; }

  /// Once stopped: why it did not reach `halt`, if so, and what it counted.
  const std::optional<Error> &failure() const { return firstFailure; }
  bool hasFailed() const { return firstFailure.has_value(); }
  /// `Core::lackedValue` of the first core that lacked one.
  Origin lackedValue() const;
  ChipStatistics statistics() const;

  /// While running: where the program is, on the first core that has not
  /// halted.
  const Core &leadingCore() const;

  /// These are for fast-forwarding.
  Core &core(int64_t number) { return cores[number]; }
  bool canDescribeItself() const;
  void describe(Fingerprint &fingerprint) const;

private:
  void stop(std::optional<Error> failure);

  const Target &target;
  std::vector<Semaphores *> semaphoresOfCores;
  Cmem cmem;
  OnceLog onceLog;
  sc_core::sc_mutex partialWrites;
  sc_core::sc_vector<Core> cores{"core"};
  Launch launch;
  int64_t runningCores = 0;
  std::optional<Error> firstFailure;
  sc_core::sc_event stoppedEvent;
};

} // namespace tpusim
