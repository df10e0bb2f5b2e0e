#pragma once

#include "sim/model/core/Chip.h"
#include "sim/model/memory/Hbm.h"

namespace tpusim {

/// Spares a timing-only run the simulation of what it has simulated before.
///
/// Now and then it takes a fingerprint of the whole pod. When one comes again,
/// the commands between the two moments are a *round*: they led from that state
/// back to it. If the model is in that state, and each core's next commands are
/// those of one of its rounds, then simulating them would change nothing but
/// the counters and the time. So the commands are dropped, the round's cycles
/// are charged again, and SystemC's clock stays where it is.
///
///   commands   a  b c  b c  b c  d  a  b c  b c  b c  d  a  b c ...
///   state         S    S    S    S     S    S    S    S     S
///   rounds        |----|         |-----|
///   simulated  a  b c            d  a
///
/// A round may be a grid step or a whole layer, and may hold shorter ones. The
/// interpreter still supplies every command, and so makes every check.
class FastForward : public sc_core::sc_module {
public:
  /// Whether commands can be interpreted ahead of their time, and need not be
  /// seen by anyone.
  static bool suits(const Launch &launch, const Target &target);

  /// The chips' launches must all have this module and these works.
  /// It never skips beyond `lastCycle`.
  FastForward(const sc_core::sc_module_name &name, const Target &target,
              std::vector<Chip *> chips, std::vector<Hbm *> memories,
              const Executable &executable, WorkTable &works,
              std::optional<Cycle> lastCycle);

  /// How far SystemC's clock is behind.
  Cycle skippedCycles() const { return skipped; }

  /// Each scalar unit calls it after each command.
  void notePerformed(const ScalarUnit &unit, Action action);

private:
  SC_HAS_PROCESS(FastForward);

  struct Moment {
    struct OfCore {
      size_t position = 0, kernelStarts = 0;
      Spending spent;
    };
    Cycle cycle = 0;
    /// No round can span a gap in the commands that are kept.
    int64_t gapsBefore = 0;
    std::vector<OfCore> cores;
    std::vector<LinkBytes> linkBytes;
  };
  struct Round {
    Moment from, to;
  };
  struct State {
    Moment latest;
    /// The one that was of use last comes first.
    std::list<Round> rounds;
  };
  struct Hash {
    size_t operator()(WorkTable::Key words) const {
      return WorkTable::hashOf(words);
    }
  };

  void visit();
  /// Null if some part of the pod cannot describe itself now.
  std::optional<Fingerprint> takeFingerprint() const;
  Moment present();
  /// Returns false if it has stopped early, to let the host look at the run.
  bool skipRoundsOf(State &state);
  bool comesNext(const Round &round) const;
  void skip(const Round &round);
  size_t keptBytes() const;
  void forget();

  Clock clock;
  std::vector<Chip *> chips;
  std::vector<Hbm *> memories;
  std::vector<Core *> cores;
  const Executable &executable;
  WorkTable &works;
  std::optional<Cycle> lastCycle;

  std::unordered_map<std::vector<int64_t>, State, Hash> states;
  /// For each core, what it had spent at the start of each kernel.
  std::vector<std::deque<Spending>> kernelStarts;
  size_t momentBytes = 0, stateBytes = 0;
  Cycle skipped = 0;
  int64_t gaps = 0;

  /// Since the last visit, by the first core and by all.
  int64_t leadingCommands = 0, allCommands = 0;
  /// The least of the former between visits. It grows in a kernel that keeps
  /// coming to new states.
  int64_t spacing, newStates = 0;
  sc_core::sc_event due;
};

} // namespace tpusim
