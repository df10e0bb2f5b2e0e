#include "sim/model/core/ScalarUnit.h"

#include "sim/model/core/FastForward.h"
#include "sim/support/Errors.h"

namespace tpusim {

/// Bounds the run-ahead, so that even an endless loop lets time pass.
static constexpr Cycle quantumCycles = 4096;

ScalarUnit::ScalarUnit(const CoreUnits &units, const Launch &launch)
    : interpreter(launch, units.resources.target, units.number,
                  units.resources.memory, units.onceLog),
      commands(interpreter, /*keeps=*/launch.fastForward != nullptr),
      units(units), core(units.resources), launch(launch) {}

void ScalarUnit::run() {
  localTime = synchronizedAt = core.clock.now();
  do {
    const Command &command = commands.take();
    work = launch.decoded->works.share(command.work);
    localTime += command.delayCycles;
    if (localTime - synchronizedAt > quantumCycles)
      synchronize();
    perform();
    if (launch.fastForward)
      launch.fastForward->notePerformed(*this, work->action);
  } while (work->action != Action::Halt);
}

void ScalarUnit::describe(Fingerprint &fingerprint) const {
  fingerprint.add(work->serial, waitingLine);
}

void ScalarUnit::perform() {
  switch (work->action) {
  case Action::Launch:
    localTime = core.clock.now() + core.target.launchCycles;
    synchronize();
    return setState(UnitState::Busy);
  case Action::Pause:
    localTime += work->amount;
    return;
  case Action::EnterKernel:
    synchronize();
    return core.ledger.enterKernel(
        launch.executable->code[currentInstruction()].operand(0).value);
  case Action::LoadWeights:
  case Action::Multiply:
    return issue(units.mxus[work->unit]);
  case Action::RunVectorLoop:
    localTime += work->amount;
    return issue(units.vector);
  case Action::Drain:
    return awaitComputeUnits();
  case Action::AccessHbm:
    return accessHbm();
  case Action::Transfer:
    return startTransfer();
  case Action::Signal:
    return signal();
  case Action::Wait:
    awaited = work->semaphore;
    return stallUntil(UnitState::Dma, units.semaphores.delivered(), [&] {
      return units.semaphores.tryTake(work->semaphore, work->amount);
    });
  case Action::ReadSemaphore:
    // The transfers must have come as far in time as this unit has.
    synchronize();
    return interpreter.answer(units.semaphores.available(work->semaphore));
  case Action::CheckIdle:
    return checkIdle();
  case Action::BeginCollective:
    return units.ici.begin(localTime);
  case Action::PostToIci:
    return units.ici.post(work->unit,
                          launch.fastForward ? *work->ici
                                             : interpreter.latestIciCommand(),
                          localTime);
  case Action::AwaitIci:
    return awaitIci();
  case Action::HaltForRelaunch:
  case Action::Halt:
    return halt();
  case Action::Fail:
    interpreter.rethrowFailure();
  }
}

void ScalarUnit::setState(UnitState state) {
  size_t number = core.ledger.numberOf(UnitKind::Scalar);
  core.ledger.setState(number, state);
  core.ledger.setSite(number, state == UnitState::Dma ? work->site : 0);
}

void ScalarUnit::noteWait(std::source_location place) {
  waitingLine = place.line();
}

void ScalarUnit::synchronize(std::source_location place) {
  noteWait(place);
  units.alarm.sleepUntil(localTime);
  synchronizedAt = localTime = core.clock.now();
}

void ScalarUnit::stallUntil(UnitState reason, const sc_core::sc_event &event,
                            auto condition) {
  if (condition())
    return;
  synchronize();
  setState(reason);
  noteWait();
  while (!condition())
    sc_core::wait(event);
  setState(UnitState::Busy);
  synchronize();
}

void ScalarUnit::awaitComputeUnits() {
  stallUntil(UnitState::Dependency, core.scoreboard.emptied(),
             [&] { return core.scoreboard.empty(); });
}

void ScalarUnit::issue(ComputeUnit &unit) {
  stallUntil(UnitState::Queue, unit.dequeued(), [&] { return !unit.full(); });
  unit.push(work, currentInstruction(), localTime);
}

void ScalarUnit::accessHbm() {
  const HbmAccess &access =
      launch.fastForward ? work->access : interpreter.latestAccess();
  synchronize();
  setState(UnitState::Dma);
  localTime =
      access.write && isPacked(access.type)
          ? units.memory.writeHalves(access.address, access.data, 1)
          : units.memory.access(access.write,
                                byteAddressOf(access.type, access.address),
                                access.data, byteSizeOf(access.type));
  synchronize();
  setState(UnitState::Busy);
}

void ScalarUnit::startTransfer() {
  stallUntil(UnitState::Dma, units.dma.dequeued(),
             [&] { return !units.dma.full(); });
  units.dma.push({{work, currentInstruction(), localTime},
                  launch.fastForward ? work->transfer->first
                                     : interpreter.latestTransfer(),
                  launch.computeValues,
                  &units.semaphores.promise(work->semaphore, work->amount)});
}

void ScalarUnit::signal() {
  if (work->unit == 0) {
    if (work->amount > 0)
      units.semaphores.deliver(
          units.semaphores.promise(work->semaphore, work->amount));
    return;
  }
  localTime += core.target.dma.startupCycles;
  synchronize();
  int64_t receiver = (units.number + work->unit) % launch.executable->cores;
  if (work->amount > 0)
    units.semaphoresOfCores[receiver]->receive(work->semaphore, work->amount,
                                               currentInstruction());
}

void ScalarUnit::checkIdle() const {
  const auto &received = units.semaphores.received();
  if (auto first = received.lower_bound(work->semaphore);
      first != received.end() && first->first < work->semaphore + work->amount)
    throw missingWait(*launch.executable, "signal", first->second.instruction,
                      first->first);
}

void ScalarUnit::awaitIci() {
  awaited = work->semaphore;
  synchronize();
  setState(UnitState::Ici);
  noteWait();
  while (!units.ici.tryTake(work->semaphore, work->amount))
    sc_core::wait(units.ici.signalled());
  setState(UnitState::Busy);
  synchronize();
}

void ScalarUnit::halt() {
  awaitComputeUnits();
  synchronize();
  if (units.number == 0 && !units.ici.isIdle())
    throw fault("the program ends while a queue of ICI commands is not empty");
  if (work->action == Action::Halt)
    return;
  setState(UnitState::Launch);
  noteWait();
  if (launch.awaitNextLaunch)
    launch.awaitNextLaunch();
  localTime = core.clock.now();
}

} // namespace tpusim
