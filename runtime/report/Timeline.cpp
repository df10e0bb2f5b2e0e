#include "runtime/report/Timeline.h"

#include "sim/support/Errors.h"

#include <cstring>
#include <utility>

namespace tpusim {

struct Timeline::Event {
  enum Kind : uint8_t { State, Kernel, Link, End } kind;
  /// Of a unit, a label or a link.
  size_t number = 0;
  Cycle from = 0, to = 0;
  UnitState state = UnitState::Idle;
};

Timeline::Timeline() : file(std::tmpfile(), std::fclose) {
  if (!file)
    throw badInput("cannot make a temporary file for the profile: {}",
                   std::strerror(errno));
}

void Timeline::begin(size_t first, size_t count) {
  std::fseek(file.get(), keptEvents * static_cast<long>(sizeof(Event)),
             SEEK_SET);
  recordedEvents = keptEvents;
  firstLabel = first;
  labelCount = count;
  hasEnteredKernel = false;
}

void Timeline::keep(Cycle cycles) {
  keptEvents = recordedEvents;
  start += cycles;
}

/// A SystemC process calls it, so a failure waits for `replay`.
void Timeline::record(const Event &event) {
  std::fwrite(&event, sizeof(Event), 1, file.get());
  ++recordedEvents;
}

void Timeline::stateChanged(size_t unit, UnitState state, Cycle now) {
  record({Event::State, unit, start + now, 0, state});
}

/// The cycles that it takes to launch a program belong to its first kernel.
void Timeline::kernelEntered(size_t label, Cycle now) {
  bool isFirst = !std::exchange(hasEnteredKernel, true);
  record({Event::Kernel, firstLabel + label, isFirst ? start : start + now});
}

void Timeline::linkBooked(int link, Cycle from, Cycle to) {
  record({Event::Link, static_cast<size_t>(link), start + from, start + to});
}

void Timeline::finished(Cycle now) {
  if (!hasEnteredKernel)
    kernelEntered(labelCount, 0);
  record({Event::End, 0, start + now});
}

void Timeline::replay(Observer &observer, size_t unitCount) {
  std::fseek(file.get(), 0, SEEK_SET);
  for (int64_t i = 0; i < keptEvents; ++i) {
    Event event;
    if (std::ferror(file.get()) ||
        std::fread(&event, sizeof(Event), 1, file.get()) != 1)
      throw badInput("the profile's events could not be stored in a temporary "
                     "file; is the disk full?");
    switch (event.kind) {
    case Event::State:
      observer.stateChanged(event.number, event.state, event.from);
      break;
    case Event::Kernel:
      observer.kernelEntered(event.number, event.from);
      break;
    case Event::Link:
      observer.linkBooked(static_cast<int>(event.number), event.from, event.to);
      break;
    case Event::End:
      for (size_t unit = 0; unit < unitCount; ++unit)
        observer.stateChanged(unit, UnitState::Idle, event.from);
      break;
    }
  }
  observer.finished(start);
}

} // namespace tpusim
