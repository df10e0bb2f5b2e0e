#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace tpusim {

struct Progress {
  int64_t cycles = 0;
  std::string_view kernel;
  /// The kernel's number among the program's, from 0.
  size_t kernelNumber = 0;
  size_t kernelCount = 0;
  /// How many of the cycles were not simulated, since they repeated others.
  int64_t fastForwardedCycles = 0;
};

struct RunOptions {
  /// Skips tensor data. The cycles are the same. Inputs are then optional, and
  /// used only where they decide a branch or an extent. If all inputs are
  /// given, values may be computed after all, and `Counters::computedValues`
  /// says so. If some are not, `Counters::assumptions` lists what was assumed.
  bool timingOnly = false;
  /// `KEY=VALUE` changes to the target, of settings that the code does not
  /// depend on. They are for `Program::run`; a `Device` has its own.
  std::vector<std::string> settings;
  /// A longer run ends with a fault. 0 means no bound.
  int64_t maxCycles = 0;
  /// Called now and then. Returning false ends the run with an `Error` of kind
  /// `Interrupted`.
  std::function<bool(const Progress &)> keepRunning;
  /// Ends the run at the first kernel that gives out a NaN, with an `Error` of
  /// kind `CheckFailed`. It needs values.
  bool checkNan = false;

  /// Files to write; an empty path asks for none.
  struct Trace {
    enum class Detail { Kernels, Units, Instructions };
    std::filesystem::path path;
    Detail detail = Detail::Units;
    /// A unit's shorter states are merged into their neighbours.
    int64_t resolutionCycles = 0;
  } trace;
  std::filesystem::path vcd;
  std::filesystem::path html;

  /// A timing-only run on a large pod simulates the chips that behave alike
  /// once. This makes it simulate them all.
  bool allChips = false;

  /// Counts the launch on its device, but returns no outputs, and so leaves
  /// donated buffers as they were.
  bool discardOutputs = false;
  /// Lets a device that is a pod take a program for one chip. Every chip then
  /// runs it on whole tensors.
  bool onEveryChip = false;

  /// If a timing-only run cannot know the sizes of a ragged product's groups,
  /// it makes the first this many times the mean, and the others even.
  double skew = 1;

  /// Lets a timing-only run skip the simulation of what repeats exactly. The
  /// counters are the same either way.
  bool fastForward = true;
  /// How many threads compute values, or 0 for as many as the environment
  /// variable TPUSIM_THREADS says, or else one on each processor. The
  /// values are the same for any number.
  int threads = 0;

  /// Also times the launch with each resource twice as fast.
  bool whatIf = false;
  /// A folder for XProf, in which the launch becomes a new run.
  std::filesystem::path xprof;
  /// Lets a timing-only run that lacks some inputs simulate only a few of a
  /// model's equal layers and of a pod's chips, and count the others as those.
  bool sample = false;
};

} // namespace tpusim
