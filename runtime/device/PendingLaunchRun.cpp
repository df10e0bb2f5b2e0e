/// The part of a launch that simulates it, and then commits it to the device.

#include "runtime/device/PendingLaunch.h"

#include "runtime/device/NanSearch.h"
#include "runtime/device/ProgramNeeds.h"
#include "runtime/device/Shards.h"
#include "runtime/report/Page.h"
#include "runtime/report/Trace.h"
#include "runtime/report/Waveform.h"
#include "runtime/report/Xprof.h"
#include "sim/exec/ScalarExecutor.h"
#include "sim/support/Errors.h"
#include "sim/support/OutputPaths.h"

#include <cmath>

namespace tpusim {

/// Up to here all chips are simulated, so that both modes count the very same.
static constexpr int64_t maxUnfoldedChips = 8;
/// The work that a kernel may at first spend on known tensors. It is enough for
/// tables of offsets, and too little for weights or masks to slow the run down.
static constexpr int64_t modestElementsPerKernel = 1 << 20;

static std::vector<std::unique_ptr<Report>>
createReports(const Executable &executable, const Target &target,
              const RunOptions &options) {
  checkOutputPaths({}, {{"the trace", options.trace.path},
                        {"the waveform", options.vcd},
                        {"the page", options.html}});
  std::vector<std::unique_ptr<Report>> reports;
  if (!options.trace.path.empty())
    reports.push_back(createTrace(executable, target, options.trace));
  if (!options.vcd.empty())
    reports.push_back(createWaveform(target, executable.cores, options.vcd));
  if (!options.html.empty())
    reports.push_back(
        createPage(executable, KernelCode(executable), target, options.html));
  if (!options.xprof.empty())
    reports.push_back(createXprofRun(executable, target, options.xprof));
  return reports;
}

/// Gives the slots the host memory that a simulation at this depth uses.
void PendingLaunch::prepareValues(Depth depth) {
  int64_t chips = executable.topology.chips();
  if (depth == Depth::Values &&
      (!donated.empty() || options.checkNan || options.whatIf))
    undoLogs.resize(chips);
  for (size_t i = 0; i < slots.size(); ++i) {
    const Buffer &declared = executable.buffers[i];
    Allocation &slot = *slots[i];
    if (depth != Depth::Values) {
      // Until the launch spares no work, it needs only what fits SMEM.
      if (depth == Depth::AllChips &&
          (declared.type.byteSize() <= device.target->smemBytes() ||
           knowledge.elementsPerKernel > modestElementsPerKernel))
        slot.cut();
    } else if (isOverwritten[i]) {
      slot.makeWritable(chips);
      for (int64_t chip = 0; chip < std::ssize(undoLogs); ++chip)
        undoLogs[chip].protect(slot.address(), bytesOfOurs(*slot.partOn(chip)));
    } else if (declared.isGiven()) {
      slot.cut();
    } else if (!declared.overwrites &&
               declared.role != Buffer::Role::Prepared) {
      slot.clear(chips);
    }
  }
}

/// Runs the load entry if its results are not there yet, and then the main one.
/// Only the main one runs on `target`. `isWatched` says whether reports and
/// profiles should see it.
std::variant<PodStatistics, Undecided>
PendingLaunch::simulate(Depth depth, const Target &target, NanWatch *nanWatch,
                        bool isWatched) {
  prepareValues(depth);
  Pod pod = {executable, &target, slots, options, depth == Depth::Values};
  if (depth == Depth::DistinctChips)
    pod.periods = periods;
  knowledge.memories.clear();
  if (knowledge.assumptions)
    knowledge.assumptions->made.clear();
  if (sample && knowledge.assumptions) {
    pod.sample = &*sample;
    knowledge.assumptions->made.insert(sample->describe());
  }
  if (depth == Depth::DistinctChips && periods != program.analysis->periods &&
      knowledge.assumptions)
    knowledge.assumptions->made.insert(
        "all chips of the mesh take as long as those by its busiest links");
  pod.knowledge = &knowledge;
  pod.nanWatch = nanWatch;
  pod.undoLogs = undoLogs;
  if (isWatched) {
    reports = createReports(executable, *device.target, options);
    pod.observersOf = [&](int64_t chip, int64_t core) {
      std::vector<Observer *> observers;
      for (const std::unique_ptr<Report> &report : reports)
        observers.push_back(report->observerOf(chip, core));
      for (size_t i = 0; i < profiles.size() && chip == 0; ++i) {
        if (core == 0)
          profiles[i]->begin(device, program.executable);
        observers.push_back(profiles[i]->observerOf(core));
      }
      std::erase(observers, nullptr);
      return observers;
    };
  }

  std::vector<uint64_t> sources;
  for (size_t number : program.analysis->readAtLoad)
    sources.push_back(slots[number]->version());
  bool isLoaded = loaded.preparedFrom == sources;
  bool needsValues = pod.computeValues || knowledge.elementsPerKernel > 0;
  if (!executable.loadEntry ||
      (isLoaded && !nanWatch && (loaded.hasPreparedValues || !needsValues)))
    return pod.simulate(/*atLoad=*/false);

  // The load entry writes over what it prepared before, even if it then fails.
  if (std::scoped_lock lock(device.memory->mutex);
      device.programs.contains(program.analysis.get()))
    device.programs[program.analysis.get()].preparedFrom.reset();
  for (size_t i = 0; i < slots.size(); ++i)
    if (executable.buffers[i].role == Buffer::Role::Prepared)
      slots[i]->clear(pod.computeValues ? executable.topology.chips() : 0);
  Pod loading = pod;
  loading.target = device.target.get();
  auto outcome = loading.simulate(/*atLoad=*/true);
  if (std::holds_alternative<Undecided>(outcome))
    return outcome;
  // A load that only supplies the values of a timed one is not counted twice.
  if (!isLoaded)
    loadCycles = cyclesOf(std::get<PodStatistics>(outcome));
  loaded.preparedFrom = sources;
  loaded.hasPreparedValues =
      pod.computeValues && (!nanWatch || nanWatch->replaced == 0);
  return pod.simulate(/*atLoad=*/false);
}

void PendingLaunch::rollBack() {
  for (UndoLog &log : undoLogs)
    log.rollBack();
}

/// Returns the outputs of a launch that is then taken back.
std::vector<Tensor> PendingLaunch::tryWith(NanWatch &watch) {
  simulate(Depth::Values, *device.target, &watch, /*isWatched=*/false);
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < slots.size(); ++i) {
    const Buffer &declared = executable.buffers[i];
    if (declared.role != Buffer::Role::Output)
      continue;
    std::vector<Tensor> parts;
    parts.reserve(executable.topology.chips());
    for (int64_t chip = 0; chip < executable.topology.chips(); ++chip)
      parts.push_back(*slots[i]->partOn(chip));
    outputs.push_back(allocateTensor(declared.wholeType(),
                                     joinParts(declared, parts).bytes()));
  }
  rollBack();
  return outputs;
}

/// A kernel that only passes a NaN on is not the one to blame.
Error PendingLaunch::blameNan(const Error &error) {
  rollBack();
  for (size_t i = 0; i < slots.size(); ++i)
    if (const Buffer &declared = executable.buffers[i];
        declared.isGiven() &&
        containsNan(declared.type.element, slots[i]->gather().bytes()))
      return {error.kind(), fmt::format("'{}' holds a NaN before the run; {}",
                                        declared.name, error.what())};
  return error;
}

std::vector<DeviceBuffer> PendingLaunch::commit(PodStatistics statistics,
                                                Depth depth) {
  Cycle cycles = cyclesOf(statistics);
  Progress end = {.cycles = cycles,
                  .fastForwardedCycles = statistics.fastForwardedCycles};
  LaunchRecord record = {program.executable,
                         program.analysis->kernelHashes,
                         std::move(statistics),
                         hbmBytesOf(executable),
                         loadCycles,
                         depth == Depth::Values};
  if (knowledge.assumptions)
    record.assumptions = knowledge.assumptions->made;
  if (fasterCycles) {
    record.fasterCycles = fasterCycles;
    if (executable.topology.chips() == 1)
      (*record.fasterCycles)[Resource::Ici] = real(cycles);
  }
  tally.add(record);
  // These can still fail, so they come before any change.
  if (options.keepRunning && !options.keepRunning(end))
    throw Error(Error::Kind::Interrupted, "interrupted at the end of the run");
  if (!reports.empty()) {
    Tally alone(*device.target, executable.topology);
    alone.add(record);
    Counters counters = alone.counters();
    for (const std::unique_ptr<Report> &report : reports)
      report->complete(counters);
  }
  for (const std::shared_ptr<ProfileState> &profile : profiles)
    profile->add(record, cycles);
  if (std::scoped_lock lock(program.analysis->mutex);
      program.analysis->devices.insert(device.weak_from_this()).second)
    std::erase_if(program.analysis->devices,
                  [](const auto &known) { return known.expired(); });

  std::scoped_lock lock(device.memory->mutex);
  device.tally.add(record);
  LoadedProgram &kept = device.programs[program.analysis.get()] =
      std::move(loaded);
  std::vector<DeviceBuffer> outputs;
  if (options.discardOutputs)
    return outputs;
  // Another program that still carried the old state would miss this update.
  for (const auto &[name, buffer] : superseded) {
    buffer.state->allocation = nullptr;
    buffer.state->donatedAs = name;
  }
  donated.clear();
  undoLogs.clear();
  for (size_t i = 0; i < slots.size(); ++i) {
    if (executable.buffers[i].role != Buffer::Role::Output)
      continue;
    if (depth != Depth::Values)
      slots[i]->clear(0);
    slots[i]->become(executable.buffers[i]);
    outputs.push_back(bufferOf(slots[i]));
    if (auto weight = program.analysis->renewedWeights.find(i);
        weight != program.analysis->renewedWeights.end()) {
      kept.carried.insert_or_assign(executable.buffers[weight->second].name,
                                    outputs.back());
      kept.resident[weight->second].reset();
    }
  }
  return outputs;
}

/// Chooses the cheapest next attempt that may have the value that the last one
/// lacked. Returns false if there is none.
bool PendingLaunch::deepen(Depth &depth, Origin lacked) {
  if (depth == Depth::Values)
    return false;
  bool isFolded = depth == Depth::DistinctChips;
  if (lacked == skipped && knowledge.elementsPerKernel == 0)
    knowledge.elementsPerKernel = modestElementsPerKernel;
  else if (hasAllValues && !(isFolded && lacked == otherChips))
    depth = Depth::Values;
  else if (lacked == skipped && knowledge.elementsPerKernel < INT64_MAX)
    knowledge.elementsPerKernel = INT64_MAX;
  else if (isFolded && lacked < 0)
    depth = Depth::AllChips;
  else
    return false;
  return true;
}

PendingLaunch::Depth PendingLaunch::leastDepth() const {
  return !options.allChips &&
                 (options.sample ||
                  executable.topology.chips() > maxUnfoldedChips) &&
                 periods != Coordinates{} && executable.topology.chips() > 1
             ? Depth::DistinctChips
             : Depth::AllChips;
}

/// A timing-only launch starts with the least work. Where that leaves a branch
/// or an extent undecided, it starts again with more.
PodStatistics PendingLaunch::simulateToEnd(Depth &depth, const Target &target,
                                           NanWatch *nanWatch, bool isWatched) {
  while (true) {
    auto outcome = simulate(depth, target, nanWatch, isWatched);
    if (auto *statistics = std::get_if<PodStatistics>(&outcome))
      return std::move(*statistics);
    const Undecided &undecided = std::get<Undecided>(outcome);
    // If this launch loaded the program, it does that again at the new depth.
    if (loadCycles > 0)
      loaded.preparedFrom.reset();
    if (!deepen(depth, undecided.origin))
      throw Error(undecided.error);
  }
}

/// These runs come before the real one, which overwrites its donated inputs. A
/// single chip has no links to try.
TimeBy PendingLaunch::timeFasterTargets() {
  TimeBy cycles{};
  Depth depth = options.timingOnly ? leastDepth() : Depth::AllChips;
  for (Resource resource : triedResources) {
    if (resource == Resource::Ici && executable.topology.chips() == 1)
      continue;
    cycles[resource] = real(
        cyclesOf(simulateToEnd(depth, twiceAsFast(*device.target, resource),
                               nullptr, /*isWatched=*/false)));
    rollBack();
  }
  return cycles;
}

std::vector<DeviceBuffer> PendingLaunch::run(const Arguments &arguments) {
  if (!(options.skew >= 1) || std::isinf(options.skew))
    throw badInput("the skew is {}, but must be a number from 1 upward: the "
                   "largest group's size as a multiple of the mean",
                   options.skew);
  NamedBuffers given = match(arguments);
  checkDonations(given);
  checkCapacity(executable, *device.target);
  std::optional<Error> missing = findMissingValues(given);
  if (missing && !options.timingOnly)
    throw Error(*missing);
  bind(given);
  std::erase_if(device.profiles,
                [](const auto &profile) { return profile.expired(); });
  for (const std::weak_ptr<ProfileState> &known : device.profiles)
    if (std::shared_ptr<ProfileState> profile = known.lock())
      profiles.push_back(profile);

  hasAllValues = !missing;
  // With all its inputs, a launch assumes nothing. It leaves floats to a run
  // with values, which computes a whole model faster than following it would.
  knowledge.usesFloats = missing.has_value();
  if (missing)
    knowledge.assumptions = Assumptions{options.skew};
  periods = missing && options.sample
                ? periodsOf(executable, /*foldsLines=*/true)
                : program.analysis->periods;
  if (missing && options.sample &&
      !sample.emplace(executable, program.analysis->kernelHashes).omitsAny())
    sample.reset();
  std::optional<NanWatch> nanWatch;
  if (options.checkNan)
    nanWatch = chooseNanWatch(executable.topology,
                              [&](NanWatch &watch) { return tryWith(watch); });
  if (options.whatIf)
    fasterCycles = timeFasterTargets();
  Depth depth = options.timingOnly ? leastDepth() : Depth::Values;
  PodStatistics statistics;
  try {
    statistics =
        simulateToEnd(depth, *device.target, nanWatch ? &*nanWatch : nullptr,
                      /*isWatched=*/true);
  } catch (const Error &error) {
    throw error.kind() == Error::Kind::CheckFailed ? blameNan(error) : error;
  }
  return commit(std::move(statistics), depth);
}

} // namespace tpusim
