#include "sim/model/core/Chip.h"

namespace tpusim {

Chip::Chip(const sc_core::sc_module_name &name, const Target &target)
    : sc_module(name), agenda("agenda", target),
      ici("ici", target, agenda, memory,
          [this](const Error &error) { stop(error); }),
      target(target), cmem(target) {
  cores.init(target.cores, [&](const char *coreName, size_t /*index*/) {
    return new Core(
        coreName, target, agenda, semaphoresOfCores, memory, cmem, ici, onceLog,
        partialWrites,
        [this](std::optional<Error> failure) { stop(std::move(failure)); });
  });
}

void Chip::start(Launch newLaunch) {
  assert(!running() && !firstFailure);
  launch = std::move(newLaunch);
  if (!launch.backlog)
    launch.backlog = std::make_shared<Backlog>(1);
  if (!launch.decoded)
    launch.decoded =
        std::make_shared<DecodedProgram>(*launch.executable, target);
  onceLog = OnceLog(launch.executable->cores);
  if (launch.knownHbm)
    cmem.origins = OriginMap(launch.knownHbm->unwrittenOrigin());
  ici.start(launch);
  runningCores = launch.executable->cores;
  for (int64_t core = 0; core < runningCores; ++core)
    cores[core].start(launch);
}

void Chip::stop(std::optional<Error> failure) {
  if (!running())
    return;
  firstFailure = std::move(failure);
  runningCores = firstFailure ? 0 : runningCores - 1;
  if (!running())
    stoppedEvent.notify(sc_core::SC_ZERO_TIME);
}

Origin Chip::lackedValue() const {
  for (const Core &core : cores)
    if (core.lackedValue() != known)
      return core.lackedValue();
  return known;
}

ChipStatistics Chip::statistics() const {
  ChipStatistics all;
  for (int64_t core = 0; core < launch.executable->cores; ++core)
    all.push_back(cores[core].statistics());
  return all;
}

/// If several cores wait for ICI, the order in which they began to is hidden in
/// SystemC's event.
bool Chip::canDescribeItself() const {
  return runningCores == launch.executable->cores && ici.isAtRest() &&
         std::count_if(cores.begin(), cores.end(), [](const Core &core) {
           return core.running() && core.scalarUnit()->awaitsIci();
         }) <= 1;
}

void Chip::describe(Fingerprint &fingerprint) const {
  agenda.describe(fingerprint);
  ici.describe(fingerprint);
  cmem.port.describe(fingerprint);
  for (int64_t core = 0; core < runningCores; ++core)
    cores[core].describe(fingerprint);
}

const Core &Chip::leadingCore() const {
  for (const Core &core : cores)
    if (core.running())
      return core;
  return cores[0];
}

} // namespace tpusim
