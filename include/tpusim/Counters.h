#pragma once

/// docs/reference/counters.md defines each counter.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tpusim {

/// Cycles by their one cause.
struct Breakdown {
  int64_t mxu = 0;
  int64_t vector = 0;
  int64_t scalar = 0;
  int64_t dma = 0;
  int64_t ici = 0;
  int64_t launch = 0;

  /// The same, with their names.
  std::vector<std::pair<std::string, int64_t>> causes() const;
};

/// Busy and stalled cycles together are all the cycles.
struct UnitCounters {
  std::string name;
  int64_t busy = 0;
  std::map<std::string, int64_t> stalls;
};

/// What is counted alike for one kernel and for a whole run.
struct Activity {
  int64_t cycles = 0;
  int64_t instructions = 0;
  Breakdown breakdown;

  struct Mxu {
    int64_t usefulMacs = 0;
    int64_t paddedMacs = 0;
    double utilization = 0;
  } mxu;

  struct Hbm {
    int64_t readBytes = 0;
    int64_t writeBytes = 0;
    double utilization = 0;
    int64_t peakBytes = 0;
    /// The traffic that the work needs.
    int64_t neededBytes = 0;
  } hbm;

  struct Vmem {
    int64_t readBytes = 0;
    int64_t writeBytes = 0;
    int64_t peakBytes = 0;
  } vmem;

  struct Roofline {
    double intensity = 0; ///< In FLOP per byte of HBM.
    std::string bound; ///< A resource such as "hbm", or "turns" or "balanced".
    int64_t cycles = 0;
    double distance = 0;
    /// The resource that is the bound, or the two that share it.
    std::vector<std::string> limits;
  } roofline;

  std::vector<UnitCounters> units;
  /// Sent to other chips, each counted once however far it went.
  int64_t iciBytes = 0;

  struct Cmem {
    int64_t readBytes = 0;
    int64_t writeBytes = 0;
  } cmem;

  /// The host's memory, to which tensors are offloaded.
  struct Host {
    int64_t readBytes = 0;
    int64_t writeBytes = 0;
    int64_t peakBytes = 0;
  } host;
};

/// The cycles of one line of a custom kernel, by their cause.
struct SourceLine {
  int64_t mxu = 0;
  int64_t vector = 0;
  int64_t dma = 0;
  int64_t other = 0;

  int64_t cycles() const { return mxu + vector + dma + other; }
};

struct KernelCounters : Activity {
  std::string name;
  std::string source;
  std::string module;
  std::string tier;
  std::string reason; ///< Why the tier is "scalar", if it is.
  std::string blocks;
  std::string code; ///< A hash of its instructions.
  int64_t calls = 0;
  std::string librarySource;
  std::string kind;  ///< Of work, as in "attention".
  std::string phase; ///< "forward", "backward" or "optimizer".
  bool isCustom = false;
  /// Its cycles, with the waits for a prefetch counted for the reader.
  int64_t ownCycles = 0;
  /// For a custom kernel, by "file:line". They add up to its cycles.
  std::map<std::string, SourceLine> lines;
};

/// A module or a name scope, with all that it contains.
struct ModuleCounters {
  std::string path;
  /// The end of the path, after that of its parent.
  std::string name;
  int depth = 0;
  /// How many equal layers it stands for. The figures are for all of them.
  int64_t count = 1;
  int64_t cycles = 0;
  std::map<std::string, int64_t> phases;
  int64_t usefulMacs = 0;
  int64_t hbmBytes = 0;
  /// Its share of the tensors in `PeakMemory`.
  int64_t bytesAtPeak = 0;
  /// The kind of work that takes longest, and the lines of its longest kernel.
  std::string kind, source, librarySource;
};

struct LiveTensor {
  std::string name; ///< Empty for a temporary.
  std::string role; ///< "weight", "input", "output" or "temporary".
  std::string type;
  int64_t bytes = 0;
  /// The kernel that makes it, or else the first that reads it.
  std::string kernel, source, module, phase;
};

/// What is in one chip's HBM when the most is.
struct PeakMemory {
  /// The kernel that runs then.
  std::string kernel, source, module, phase;
  /// The largest first.
  std::vector<LiveTensor> tensors;
};

struct Advice {
  std::string kind;
  /// Those of the kernel that would gain the most.
  std::string source, librarySource, module, kernel;
  std::string finding, change;
  /// How many kernels it concerns.
  int64_t kernels = 0;
  /// The most that the change could save.
  int64_t cycles = 0;
  int64_t hbmBytes = 0;
  double hostSeconds = 0;
};

/// What the time means, and how far to trust it.
struct Accuracy {
  struct OfKind {
    std::string kind;
    double share = 0;
    double error = 0;
    int64_t timings = 0;
  };

  std::string question, statement;
  /// The mean error against real chips, for `measuredShare` of the cycles.
  std::optional<double> error;
  double measuredShare = 0;
  std::vector<OfKind> kinds;
};

struct LinkCounters {
  int64_t chip = 0;
  std::string name; ///< The way in which it leaves the chip, as in "x+".
  int64_t bytes = 0;
  double utilization = 0;
};

/// First-order figures for all chips, from the counters and the target's costs
/// for each event and unit. They are not measurements.
struct Estimates {
  double energyUj = 0;
  /// By "idle", "mxu", "vector", "vmem", "hbm" and "ici".
  std::map<std::string, double> energyUjByPart;
  double powerW = 0;
  double areaMm2 = 0;
};

struct Counters : Activity {
  std::string target;
  std::map<std::string, double> settings;
  bool computedValues = false;
  /// What a timing-only run took for granted, since it lacked the values.
  std::vector<std::string> assumptions;
  double timeUs = 0;
  /// The work on weights alone, done once before all runs. It is not in
  /// `cycles`.
  int64_t loadCycles = 0;
  std::string topology; ///< As in "2x4:mesh".
  int64_t chips = 1;
  /// Fewer if some stood for others that behave alike.
  int64_t simulatedChips = 1;
  std::vector<LinkCounters> links;
  /// Each core by itself, chip after chip, if there are several.
  std::vector<Activity> cores;
  /// Those that ran, in the program's order.
  std::vector<KernelCounters> kernels;
  Estimates estimates;

  /// "best", "xla", "mixed" or "unknown".
  std::string schedule;
  Accuracy accuracy;
  /// The cycles by the kind of work, and by the phase.
  std::map<std::string, int64_t> work, phases;
  /// A tree: each is followed by its children, the longest first.
  std::vector<ModuleCounters> modules;
  PeakMemory memory;
  /// The best first.
  std::vector<Advice> advice;
  /// If `RunOptions::whatIf` asked, the speed-up from each faster resource.
  std::vector<std::pair<std::string, double>> whatIf;

  /// Equal runs give equal text.
  std::string json() const;
  /// One screen for a terminal.
  std::string summary() const;
  /// The summary, and then the modules, kernels, tensors and advice at length.
  std::string details() const;
};

} // namespace tpusim
