#include "runtime/device/Pod.h"

#include "runtime/device/ProgramNeeds.h"
#include "runtime/device/ReorderedTensors.h"
#include "runtime/device/Shards.h"
#include "sim/model/core/FastForward.h"
#include "sim/model/timeline/SimulationContext.h"
#include "sim/support/Errors.h"
#include "sim/support/Text.h"

#include <charconv>
#include <numeric>

namespace tpusim {

/// A ring, or a pair, looks the same from each of its chips. A program can tell
/// them apart only by asking for its coordinate, and if it asks for that modulo
/// 2, for example, then every second chip behaves alike.
Coordinates periodsOf(const Executable &executable, bool foldsLines) {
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
        (!foldsLines && !topology.wraps[axis] && topology.extents[axis] > 2))
      periods[axis] = 0;
  return periods;
}

/// Returns the numbers of the chips to simulate, and fills in for each chip
/// which of those stands for it.
static std::vector<int64_t> chooseChips(const Topology &topology,
                                        const Coordinates &periods,
                                        std::vector<size_t> &standIns) {
  std::vector<int64_t> simulated;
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
  }
  return simulated;
}

/// Simulates in slices, between which the run can be bounded or interrupted.
static void runUntilHalted(const Executable &executable,
                           const std::vector<Chip *> &chips, const Clock &clock,
                           const RunOptions &options,
                           const FastForward *fastForward) {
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
    Cycle skipped = fastForward ? fastForward->skippedCycles() : 0;
    Cycle now = clock.now() + skipped;
    if (now > bound)
      throw chip.leadingCore().locate(
          fault("the run passed its bound of {} cycles", bound));
    size_t label = chip.leadingCore().currentLabel();
    if (SimulationContext::Pause pause;
        options.keepRunning &&
        !options.keepRunning({now, executable.labelOf(label).name, label,
                              executable.kernels.size(), skipped}))
      throw chip.leadingCore().locate(
          Error(Error::Kind::Interrupted,
                fmt::format("interrupted at cycle {}", now)));
    if (!sc_core::sc_pending_activity())
      throw chip.leadingCore().describeDeadlock();
    Cycle idle = clock.cycleAt(sc_core::sc_time_to_pending_activity());
    SimulationContext::advance(clock.delayUntil(
        std::min(now + idle + sliceCycles, bound + 1) - skipped));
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

/// As `Workers` takes it.
static int threadsFor(const RunOptions &options) {
  if (options.threads < 0)
    throw badInput("threads is {}, but must be positive, or 0 for all",
                   options.threads);
  std::string_view text =
      getenv("TPUSIM_THREADS") ? getenv("TPUSIM_THREADS") : "";
  if (options.threads > 0 || text.empty())
    return options.threads;
  int threads = 0;
  if (std::from_chars(text.begin(), text.end(), threads).ptr != text.end() ||
      threads < 1)
    throw badInput("TPUSIM_THREADS is '{}', but must be a positive number",
                   printable(text));
  return threads;
}

/// Maps a chip's parts of the tensors into its HBM, and returns their places.
static std::vector<Binding> mapInto(Hbm &hbm, const Pod &pod, int64_t chip,
                                    bool atLoad, ReorderedTensors &reordered) {
  const std::vector<Buffer> &buffers = pod.executable.buffers;
  std::vector<Binding> bindings(buffers.size());
  markWritable(pod.executable, atLoad, bindings);
  for (size_t i = 0; i < buffers.size(); ++i) {
    Binding &binding = bindings[i];
    binding.address = pod.allocations[i]->address();
    std::optional<Tensor> part = pod.allocations[i]->partOn(chip);
    if (!pod.computeValues || !part || buffers[i].overwrites)
      continue;
    part = reordered.inHbm(i, *part);
    if (binding.writable)
      hbm.mapWritable(binding.address, bytesOfOurs(*part));
    else
      hbm.mapReadOnly(binding.address, part->bytes());
  }
  return bindings;
}

/// Tells a chip of a timing-only launch what it starts from.
static void shareKnowledge(const Pod &pod, KnownHbm &hbm, Launch &launch,
                           ReorderedTensors &reordered) {
  for (size_t i = 0; i < launch.bindings.size(); ++i) {
    const Buffer &buffer = pod.executable.buffers[i];
    const Allocation &allocation = *pod.allocations[i];
    if (!buffer.isGiven() &&
        (buffer.role != Buffer::Role::Prepared || !allocation.hasValues()))
      continue;
    KnownHbm::Given given = {.bytes = buffer.type.byteSize()};
    std::optional<Tensor> part = allocation.partOn(launch.chip);
    bool isWithheld =
        !pod.knowledge->usesFloats && isFloat(buffer.type.element);
    bool isWritable = launch.bindings[i].writable;
    if (!allocation.hasValues())
      given.origin = static_cast<Origin>(i + 1);
    else if (pod.periods != Coordinates{} && buffer.isSplit())
      given.origin = otherChips;
    else if (!part || (isWithheld && (isWritable || !buffer.order.empty())))
      given.origin = skipped;
    else
      given = {given.bytes, known, reordered.inHbm(i, *part).bytes().data(),
               isWithheld && !isWritable};
    hbm.add(allocation.address(), given, isWritable);
  }
  launch.knownHbm = &hbm;
  launch.elementsPerKernel = pod.knowledge->elementsPerKernel;
  if (pod.knowledge->assumptions)
    launch.assumptions = &*pod.knowledge->assumptions;
}

std::variant<PodStatistics, Undecided> Pod::simulate(bool atLoad) const {
  for (bool mayFastForward = options.fastForward;; mayFastForward = false)
    if (auto outcome = attempt(atLoad, mayFastForward))
      return std::move(*outcome);
}

std::optional<std::variant<PodStatistics, Undecided>>
Pod::attempt(bool atLoad, bool mayFastForward) const {
  PodStatistics statistics;
  std::vector<int64_t> simulated =
      chooseChips(executable.topology, periods, statistics.standIns);
  std::vector<ReorderedTensors> reordered(simulated.size(),
                                          ReorderedTensors(executable.buffers));
  SimulationContext context;
  auto &host =
      context.add<Relauncher>("host", std::ssize(simulated) * executable.cores);
  std::vector<Chip *> chips;
  for (size_t i = 0; i < simulated.size(); ++i) {
    auto &hbm = context.add<Hbm>(fmt::format("hbm{}", i).c_str(), *target);
    auto &chip = context.add<Chip>(fmt::format("chip{}", i).c_str(), *target);
    chip.memory.bind(hbm.socket);
    host.memories.push_back(&hbm);
    chips.push_back(&chip);
  }
  auto decoded = std::make_shared<DecodedProgram>(executable, *target);
  auto backlog =
      std::make_shared<Backlog>(computeValues ? threadsFor(options) : 1);
  std::vector<Launch> launches;
  for (size_t i = 0; i < chips.size(); ++i) {
    int64_t number = simulated[i];
    chips[i]->ici.router.connect(
        executable.topology, number,
        [&](int64_t chip) -> Router & {
          return chips[statistics.standIns[chip]]->ici.router;
        },
        periods);
    Launch launch = {.executable = &executable,
                     .bindings = mapInto(*host.memories[i], *this, number,
                                         atLoad, reordered[i]),
                     .computeValues = computeValues,
                     .nanWatch = nanWatch,
                     .entry = atLoad ? executable.loadEntry.value_or(0) : 0,
                     .chip = number,
                     .periods = periods,
                     .awaitNextLaunch = [&host] { host.awaitAllCores(); },
                     .decoded = decoded,
                     .backlog = backlog};
    if (!computeValues) {
      if (knowledge->memories.size() == i)
        knowledge->memories.emplace_back(knowledge->elementsPerKernel > 0);
      shareKnowledge(*this, knowledge->memories[i], launch, reordered[i]);
    }
    for (int64_t core = 0; core < executable.cores && observersOf && !atLoad;
         ++core)
      launch.observers.push_back(observersOf(number, core));
    if (!undoLogs.empty())
      launch.beforeWrite = std::bind_front(&UndoLog::save, &undoLogs[number]);
    launches.push_back(std::move(launch));
  }
  FastForward *fastForward = nullptr;
  if (mayFastForward &&
      std::ranges::all_of(launches, [&](const Launch &launch) {
        return FastForward::suits(launch, *target);
      }))
    fastForward = &context.add<FastForward>(
        "fastForward", *target, chips, host.memories, executable,
        decoded->works,
        options.maxCycles > 0 ? std::optional(options.maxCycles)
                              : std::nullopt);
  for (size_t i = 0; i < chips.size(); ++i) {
    launches[i].fastForward = fastForward;
    launches[i].simulatedChips = std::ssize(chips);
    launches[i].isSampled =
        options.sample && knowledge && knowledge->assumptions;
    launches[i].omissions = sample ? &sample->omissions() : nullptr;
    chips[i]->start(std::move(launches[i]));
  }
  runUntilHalted(executable, chips, Clock(*target), options, fastForward);
  if (fastForward)
    statistics.fastForwardedCycles = fastForward->skippedCycles();

  for (const Chip *chip : chips) {
    if (const std::optional<Error> &failure = chip->failure()) {
      if (Origin lacked = chip->lackedValue(); lacked != known)
        return Undecided{lacked, *failure};
      // A core is interpreted ahead of the others, and a skipped signal leaves
      // no trace of its sender. So such a fault may blame the wrong place.
      if (fastForward && executable.cores > 1)
        return std::nullopt;
      throw Error(*failure);
    }
  }
  for (size_t i = 0; computeValues && !atLoad && i < chips.size(); ++i)
    reordered[i].writeBack([&](size_t buffer) {
      if (!undoLogs.empty())
        undoLogs[simulated[i]].save(
            Region::of(Space::Hbm, allocations[buffer]->address(),
                       executable.buffers[buffer].type.byteSize(), {}, {}));
    });
  for (const Chip *chip : chips)
    statistics.simulated.push_back(
        {chip->statistics(), chip->ici.router.sentBytes});
  if (sample)
    sample->extend(statistics);
  return statistics;
}

} // namespace tpusim
