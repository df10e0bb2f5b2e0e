#include "sim/model/core/FastForward.h"

#include <chrono>

namespace tpusim {

static constexpr int64_t leastSpacing = 16, newStatesPerDoubling = 32;
/// So many commands bring a visit in any case, which bounds the memory.
static constexpr int64_t mostCommandsBetweenVisits = 1 << 16;
static constexpr size_t mostCommandsAtOnce = 1 << 20;
/// One command may stand for thousands of scalar instructions, so their number
/// does not bound the time for which Ctrl-C goes unnoticed.
static constexpr std::chrono::milliseconds mostTimeAtOnce(100);
static constexpr size_t mostRoundsOfState = 16;
static constexpr size_t mostKeptBytes = 128 << 20;

bool FastForward::suits(const Launch &launch, const Target &target) {
  // Visits take place between cycles.
  if (launch.computeValues || Clock(target).timeOf(1).value() < 2 ||
      !std::ranges::all_of(launch.observers, &std::vector<Observer *>::empty))
    return false;
  // Known tensors may pass from one core or chip to another, at their time.
  const Executable &executable = *launch.executable;
  return !launch.knownHbm->followsTensors ||
         (executable.cores == 1 && executable.topology.chips() == 1 &&
          std::ranges::count(executable.code, Opcode::IciCopy,
                             &Instruction::opcode) == 0);
}

FastForward::FastForward(const sc_core::sc_module_name &name,
                         const Target &target, std::vector<Chip *> chips,
                         std::vector<Hbm *> memories,
                         const Executable &executable, WorkTable &works,
                         std::optional<Cycle> lastCycle)
    : sc_module(name), clock(target), chips(std::move(chips)),
      memories(std::move(memories)), executable(executable), works(works),
      lastCycle(lastCycle), spacing(leastSpacing) {
  for (Chip *chip : this->chips)
    for (int64_t core = 0; core < executable.cores; ++core)
      cores.push_back(&chip->core(core));
  works.clearsItself = false;
  kernelStarts.resize(cores.size());
  momentBytes = cores.size() *
                ((1 + unitsOf(target).size()) * sizeof(CyclesBy<UnitState>) +
                 SourceSites(executable).count() * sizeof(Cycle));
  SC_METHOD(visit);
  sensitive << due;
  dont_initialize();
}

/// States can recur only if visits fall on the same places in each grid step
/// and each layer. So they follow waits, and count from a kernel's start.
void FastForward::notePerformed(const ScalarUnit &unit, Action action) {
  bool isDue = ++allCommands >= mostCommandsBetweenVisits;
  if (action == Action::EnterKernel) {
    size_t core =
        std::ranges::find(cores, &unit, &Core::scalarUnit) - cores.begin();
    kernelStarts[core].push_back(cores[core]->ledger().total());
  }
  if (&unit == cores[0]->scalarUnit()) {
    if (action == Action::EnterKernel) {
      spacing = leastSpacing;
      newStates = 0;
      isDue = true;
    }
    isDue |= ++leadingCommands >= (action == Action::Wait ? 1 : 64) * spacing;
  }
  if (!isDue)
    return;
  leadingCommands = allCommands = 0;
  due.notify(sc_core::sc_time::from_value(1));
}

void FastForward::visit() {
  if (keptBytes() > mostKeptBytes || works.isFull())
    forget();
  std::optional<Fingerprint> fingerprint = takeFingerprint();
  if (!fingerprint || works.isFull())
    return;
  size_t fingerprintBytes = fingerprint->words.size() * sizeof(int64_t);
  auto [entry, isNew] = states.try_emplace(std::move(fingerprint->words));
  State &state = entry->second;
  Moment now = present();
  if (isNew) {
    state.latest = std::move(now);
    stateBytes += fingerprintBytes + momentBytes;
    if (++newStates % newStatesPerDoubling == 0)
      spacing = std::min(2 * spacing, mostCommandsBetweenVisits);
    return;
  }
  if (state.latest.cycle < now.cycle && state.latest.gapsBefore == gaps) {
    state.rounds.push_front({std::move(state.latest), std::move(now)});
    if (state.rounds.size() > mostRoundsOfState)
      state.rounds.pop_back();
    else
      stateBytes += 2 * momentBytes;
  }

  Cycle before = skipped;
  bool isDone = skipRoundsOf(state);
  state.latest = present();
  if (!isDone)
    due.notify(sc_core::SC_ZERO_TIME);
  // The host must also aim anew at a bound, which has come closer.
  if (!isDone || (lastCycle && skipped > before))
    sc_core::sc_pause();
}

std::optional<Fingerprint> FastForward::takeFingerprint() const {
  if (!std::ranges::all_of(chips, &Chip::canDescribeItself))
    return std::nullopt;
  Fingerprint fingerprint(clock.now());
  for (const Chip *chip : chips)
    chip->describe(fingerprint);
  for (const Hbm *memory : memories)
    memory->describe(fingerprint);
  return fingerprint;
}

FastForward::Moment FastForward::present() {
  Moment moment = {clock.now() + skipped, gaps};
  for (size_t i = 0; i < cores.size(); ++i)
    moment.cores.push_back({cores[i]->commands().position(),
                            kernelStarts[i].size(),
                            cores[i]->ledger().total()});
  for (const Chip *chip : chips)
    moment.linkBytes.push_back(chip->ici.router.sentBytes);
  return moment;
}

bool FastForward::skipRoundsOf(State &state) {
  auto deadline = std::chrono::steady_clock::now() + mostTimeAtOnce;
  for (size_t commands = 0; commands < mostCommandsAtOnce &&
                            std::chrono::steady_clock::now() < deadline;) {
    auto round = std::ranges::find_if(
        state.rounds, std::bind_front(&FastForward::comesNext, this));
    if (round == state.rounds.end())
      return true;
    skip(*round);
    for (size_t i = 0; i < cores.size(); ++i)
      commands += round->to.cores[i].position - round->from.cores[i].position;
    state.rounds.splice(state.rounds.begin(), state.rounds, round);
  }
  return false;
}

bool FastForward::comesNext(const Round &round) const {
  Cycle end = clock.now() + skipped + (round.to.cycle - round.from.cycle);
  if (end > lastCycle.value_or(never / 4))
    return false;
  for (size_t i = 0; i < cores.size(); ++i)
    if (!cores[i]->commands().goesOnAs(round.from.cores[i].position,
                                       round.to.cores[i].position))
      return false;
  return true;
}

/// The cycles go to the kernels that run now, which need not be the round's.
void FastForward::skip(const Round &round) {
  // Skipped commands are kept only as parts of longer rounds, which is not
  // worth running out of memory and starting over.
  bool keeps = keptBytes() < mostKeptBytes / 2;
  gaps += keeps ? 0 : 1;
  for (size_t i = 0; i < cores.size(); ++i) {
    const Moment::OfCore &from = round.from.cores[i], &to = round.to.cores[i];
    CommandStream &commands = cores[i]->commands();
    Ledger &ledger = cores[i]->ledger();
    const Spending *reached = &from.spent;
    // The current command is under way, and so has yet to take effect.
    size_t position = commands.position();
    for (size_t start = from.kernelStarts; start < to.kernelStarts; ++start) {
      while (commands.takenAt(position).action != Action::EnterKernel)
        ++position;
      ledger.repeat(*reached, kernelStarts[i][start]);
      reached = &kernelStarts[i][start];
      ledger.enterKernel(
          executable.code[commands.takenAt(position++).instruction]
              .operand(0)
              .value);
      if (keeps)
        kernelStarts[i].push_back(ledger.total());
    }
    ledger.repeat(*reached, to.spent);
    size_t count = to.position - from.position;
    keeps ? commands.skip(count) : commands.drop(count);
  }
  for (size_t i = 0; i < chips.size(); ++i)
    for (int link = 0; link < linkCount; ++link)
      chips[i]->ici.router.sentBytes[link] +=
          round.to.linkBytes[i][link] - round.from.linkBytes[i][link];
  skipped += round.to.cycle - round.from.cycle;
}

size_t FastForward::keptBytes() const {
  size_t bytes = stateBytes + kernelStarts[0].size() * momentBytes;
  for (Core *core : cores)
    if (core->running())
      bytes += core->commands().position() * sizeof(Command);
  return bytes;
}

void FastForward::forget() {
  states.clear();
  stateBytes = 0;
  bool isAnyAhead = false;
  for (size_t i = 0; i < cores.size(); ++i) {
    kernelStarts[i].clear();
    if (cores[i]->running()) {
      cores[i]->commands().forgetPast();
      isAnyAhead |= cores[i]->commands().isAhead();
    }
  }
  if (works.isFull() && !isAnyAhead)
    works.clear();
}

} // namespace tpusim
