#include "runtime/device/Pod.h"

#include "runtime/device/Shards.h"
#include "sim/exec/ScalarExecutor.h"
#include "sim/model/core/Chip.h"
#include "sim/model/timeline/SimulationContext.h"
#include "sim/support/Errors.h"

#include <numeric>

namespace tpusim {

/// Up to here all chips are simulated, so that both modes count the very same.
static constexpr int64_t maxUnfoldedChips = 8;

/// A ring, or a pair, looks the same from each of its chips. The program tells
/// them apart only as far as it asks for their places.
static Coordinates periodsOf(const Executable &executable) {
  const Topology &topology = executable.topology;
  Coordinates periods = {1, 1, 1};
  for (const Instruction &instruction : executable.code) {
    if (instruction.opcode() != Opcode::Identify ||
        axisOfIdentity(instruction.operand(1).value) < 0)
      continue;
    int64_t axis = axisOfIdentity(instruction.operand(1).value);
    periods[axis] =
        std::lcm(periods[axis],
                 std::gcd(std::max<int64_t>(instruction.operand(2).value, 0),
                          topology.extents[axis]));
  }
  for (int axis = 0; axis < maxAxes; ++axis)
    if (periods[axis] == topology.extents[axis] ||
        (!topology.wraps[axis] && topology.extents[axis] > 2))
      periods[axis] = 0;
  return periods;
}

bool Pod::canFold(const Executable &executable) {
  return executable.topology.chips() > maxUnfoldedChips &&
         periodsOf(executable) != Coordinates{};
}

Pod::Pod(const Executable &executable, const Target &target,
         const NamedTensors &inputs, bool computeValues, bool folds)
    : executable(executable), target(target), computeValues(computeValues),
      periods(folds ? periodsOf(executable) : Coordinates{}) {
  const Topology &topology = executable.topology;
  for (int64_t chip = 0; chip < topology.chips(); ++chip) {
    Coordinates place = topology.coordinatesOf(chip);
    for (int axis = 0; axis < maxAxes; ++axis)
      place[axis] %= periods[axis] > 0 ? periods[axis] : topology.extents[axis];
    if (int64_t first = topology.chipAt(place); first < chip) {
      standIns.push_back(standIns[first]);
      continue;
    }
    standIns.push_back(simulated.size());
    simulated.push_back(chip);
    memories.emplace_back(executable, target, inputs, computeValues,
                          folds ? std::nullopt : std::optional(chip));
  }
}

/// Simulates in slices, between which the run can be bounded or interrupted.
static void simulate(const Executable &executable,
                     const std::vector<Chip *> &chips, const Clock &clock,
                     const RunOptions &options) {
  constexpr Cycle sliceCycles = 8192;
  // Far beyond any real run, and within SystemC's 64 bits of picoseconds.
  Cycle bound = clock.cycleAt(sc_core::sc_max_time() / 4);
  if (options.maxCycles > 0)
    bound = std::min(bound, options.maxCycles);

  SimulationContext::advance(sc_core::SC_ZERO_TIME);
  while (std::ranges::none_of(chips, std::mem_fn(&Chip::hasFailed))) {
    auto running = std::ranges::find_if(chips, &Chip::running);
    if (running == chips.end())
      return;
    const Chip &chip = **running;
    Cycle now = clock.now();
    if (now > bound)
      throw chip.leadingCore().locate(
          fault("the run passed its bound of {} cycles", bound));
    size_t label = chip.leadingCore().currentLabel();
    if (SimulationContext::Pause pause;
        options.keepRunning &&
        !options.keepRunning({now, executable.labelOf(label).name, label,
                              executable.kernels.size()}))
      throw chip.leadingCore().locate(
          Error(Error::Kind::Interrupted,
                fmt::format("interrupted at cycle {}", now)));
    if (!sc_core::sc_pending_activity())
      throw chip.leadingCore().describeDeadlock();
    Cycle idle = clock.cycleAt(sc_core::sc_time_to_pending_activity());
    SimulationContext::advance(
        clock.delayUntil(std::min(now + idle + sliceCycles, bound + 1)));
  }
}

namespace {

/// The host's part in a `halt` with `again`: it starts the next launch when
/// every core of every chip has ended this one.
class Relauncher : public sc_core::sc_module {
public:
  Relauncher(const sc_core::sc_module_name &name, int64_t cores)
      : sc_module(name), cores(cores) {}

  void awaitAllCores() {
    if (++halted == cores) {
      halted = 0;
      for (Hbm *hbm : memories)
        hbm->rest();
      allHalted.notify(sc_core::SC_ZERO_TIME);
    }
    sc_core::wait(allHalted);
  }

  std::vector<Hbm *> memories;

private:
  int64_t cores, halted = 0;
  sc_core::sc_event allHalted;
};

} // namespace

/// A kernel that only passes a NaN on is not the one to blame.
static Error blameNan(const Error &error, const DeviceMemory &memory) {
  for (const auto &[name, tensor] : memory.givenTensors())
    if (containsNan(tensor.type().element, tensor.bytes()))
      return {error.kind(), fmt::format("'{}' holds a NaN before the run; {}",
                                        name, error.what())};
  return error;
}

std::variant<PodStatistics, Undecided>
Pod::launch(bool atLoad, std::span<Report *const> reports,
            const RunOptions &options, NanWatch *nanWatch) const {
  SimulationContext context;
  auto &host =
      context.add<Relauncher>("host", std::ssize(memories) * executable.cores);
  std::vector<Chip *> chips;
  for (const DeviceMemory &memory : memories) {
    auto named = [&](std::string_view kind) {
      return fmt::format("{}{}", kind, chips.size());
    };
    auto &hbm = context.add<Hbm>(named("hbm").c_str(), target);
    chips.push_back(&context.add<Chip>(named("chip").c_str(), target));
    chips.back()->memory.bind(hbm.socket);
    memory.mapInto(hbm);
    host.memories.push_back(&hbm);
  }
  for (size_t i = 0; i < chips.size(); ++i) {
    chips[i]->ici.router.connect(executable.topology, simulated[i],
                                 [&](int64_t chip) -> Router & {
                                   return chips[standIns[chip]]->ici.router;
                                 });
    std::vector<Observer *> observers;
    for (Report *report : reports)
      if (Observer *observer = report->observerOf(simulated[i]))
        observers.push_back(observer);
    chips[i]->start({&executable, memories[i].bindings(atLoad), computeValues,
                     nanWatch, atLoad ? executable.loadEntry.value_or(0) : 0,
                     observers, simulated[i], periods,
                     [&host] { host.awaitAllCores(); }});
  }
  simulate(executable, chips, Clock(target), options);

  for (size_t i = 0; i < chips.size(); ++i) {
    const std::optional<Error> &failure = chips[i]->failure();
    if (!failure)
      continue;
    if (Origin lacked = chips[i]->lackedValue(); lacked != known)
      return Undecided{lacked == tensorData, *failure};
    throw failure->kind() == Error::Kind::CheckFailed
        ? blameNan(*failure, memories[i])
        : *failure;
  }
  PodStatistics statistics = {{}, standIns};
  for (const Chip *chip : chips)
    statistics.simulated.push_back(
        {chip->statistics(), chip->ici.router.sentBytes()});
  return statistics;
}

std::vector<Tensor> Pod::outputs() const {
  std::vector<std::vector<Tensor>> ofChips;
  ofChips.reserve(memories.size());
  for (const DeviceMemory &memory : memories)
    ofChips.push_back(memory.outputs());
  std::vector<Tensor> joined;
  for (const Buffer &buffer : executable.buffers) {
    if (buffer.role != Buffer::Role::Output || !computeValues)
      continue;
    std::vector<Tensor> parts;
    parts.reserve(ofChips.size());
    for (const std::vector<Tensor> &own : ofChips)
      parts.push_back(own[joined.size()]);
    joined.push_back(joinParts(buffer, parts));
  }
  return joined;
}

} // namespace tpusim
