#pragma once

#include "sim/model/core/Scoreboard.h"
#include "sim/model/interpreter/OnChipMemory.h"
#include "sim/model/memory/VmemPorts.h"
#include "sim/model/timeline/Ledger.h"

namespace tpusim {

/// What the units of one core share.
struct CoreResources {
  CoreResources(const Target &target, Agenda &agenda, Cmem &cmem)
      : target(target), agenda(agenda), clock(agenda.clock),
        ledger(target, clock), vmemPorts(target), memory(target, cmem) {}

  const Target &target;
  Agenda &agenda;
  const Clock &clock;
  Ledger ledger;
  Scoreboard scoreboard;
  VmemPorts vmemPorts;
  OnChipMemory memory;
};

} // namespace tpusim
