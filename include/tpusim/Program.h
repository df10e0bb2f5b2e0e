#pragma once

#include "tpusim/Counters.h"
#include "tpusim/Error.h"
#include "tpusim/Tensor.h"

#include <functional>

namespace tpusim {

struct Executable;
struct Interface;

struct TensorSpec {
  std::string name;
  TensorType type;
};

struct Progress {
  int64_t cycles = 0;
  std::string_view kernel;
  /// The kernel's number among the program's, from 0.
  size_t kernelNumber = 0;
  size_t kernelCount = 0;
};

struct RunOptions {
  /// Skips tensor data. The cycles are the same. Inputs are then optional, and
  /// read only where they feed a branch or an extent. If kernels compute what
  /// decides one, and all inputs are given, values are computed after all, and
  /// `Counters::computedValues` says so.
  bool timingOnly = false;
  /// `KEY=VALUE` changes to the target, of settings that the code does not
  /// depend on.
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
};

struct Result {
  /// In the order of `Program::outputs`; empty after a timing-only run.
  std::vector<Tensor> outputs;
  Counters counters;
};

/// A compiled program. It is immutable, and copies are cheap. Every function
/// reports failure by throwing `Error`.
class Program {
public:
  /// Reads a .tpux file. Later changes to the file do not affect the program.
  static Program load(const std::filesystem::path &path);
  /// `target` is a preset's name or a target file's path.
  static Program assemble(std::string_view text, std::string_view target);

  void save(const std::filesystem::path &path) const;
  std::string disassemble() const;

  /// The same code, with `rewrite` applied to each text that names a source
  /// line: those of the kernels, and those that faults repeat.
  Program withSources(
      const std::function<std::string(const std::string &)> &rewrite) const;

  std::string targetName() const;
  std::vector<TensorSpec> inputs() const;
  std::vector<TensorSpec> outputs() const;
  /// All that a run can be given: the inputs and weights in the model's order,
  /// and then the other constants.
  std::vector<TensorSpec> arguments() const;
  /// How a PyTorch or JAX model was called, in a form that only the Python
  /// package reads. It is empty for any other program.
  std::string signature() const;
  /// As in "2x4:mesh".
  std::string topology() const;
  /// What a run holds in each chip's HBM: inputs, weights, outputs and
  /// temporaries.
  int64_t hbmBytes() const;
  /// The HBM of all its chips in a run with these options. Throws if the
  /// program does not fit, as that run would.
  int64_t hbmCapacity(const RunOptions &options = {}) const;

  /// `inputs` may also give or replace the program's constants, by name. Runs
  /// on several threads take turns, since the SystemC kernel is global.
  Result run(const NamedTensors &inputs, const RunOptions &options = {}) const;

  /// Times one launch of each, in order, and reports them as one timing-only
  /// run. Work at load is left out.
  static Counters timeSequence(const std::vector<Program> &programs,
                               const RunOptions &options = {});

private:
  friend class ProgramImage;

  explicit Program(Executable executable);

  std::shared_ptr<const Executable> executable;
  std::shared_ptr<const Interface> interface;
};

} // namespace tpusim
