#pragma once

#include "tpusim/Counters.h"
#include "tpusim/Error.h"
#include "tpusim/RunOptions.h"
#include "tpusim/Tensor.h"

namespace tpusim {

struct Executable;
struct Interface;
struct ProgramAnalysis;

struct TensorSpec {
  std::string name;
  TensorType type;
};

/// Where a kernel comes from, as in `KernelCounters`.
struct KernelPlace {
  std::string source, librarySource, module, phase;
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

  /// The same program, in which `locate` gives each kernel a new place from its
  /// present source line. A device loads the two as one.
  Program withPlaces(
      const std::function<KernelPlace(const std::string &)> &locate) const;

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

  /// Runs it once, on a `Device` of its own. `inputs` may also give or replace
  /// the program's constants, by name. Runs on several threads take turns,
  /// since SystemC's scheduler is global.
  Result run(const NamedTensors &inputs, const RunOptions &options = {}) const;

private:
  friend class Device;
  friend class PendingLaunch;
  friend class ProgramImage;

  explicit Program(Executable executable);

  std::shared_ptr<const Executable> executable;
  std::shared_ptr<const Interface> interface;
  std::shared_ptr<ProgramAnalysis> analysis;
};

} // namespace tpusim
