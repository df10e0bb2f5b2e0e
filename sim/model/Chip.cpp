#include "sim/model/Chip.h"

namespace tpusim {

Chip::Chip(const sc_core::sc_module_name &name, const Target &target)
    : sc_module(name),
      core("core", target, 0, memory,
           [this](std::optional<Error> failure) { stop(std::move(failure)); }) {
}

void Chip::start(Launch newLaunch) {
  assert(!isRunning && !firstFailure);
  launch = std::move(newLaunch);
  isRunning = true;
  core.start(launch);
}

void Chip::stop(std::optional<Error> failure) {
  if (!isRunning)
    return;
  firstFailure = std::move(failure);
  isRunning = false;
  stoppedEvent.notify(sc_core::SC_ZERO_TIME);
}

} // namespace tpusim
