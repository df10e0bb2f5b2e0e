#pragma once

/// The compiler as tools see it, without MLIR's headers. Failures are thrown as
/// `tpusim::Error`, but never through MLIR's frames.

#include "sim/program/Executable.h"

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace tpuc {

struct Options {
  tpusim::Target target;
  /// The shapes of inputs with dynamic dimensions, each as `NAME=AxBxC`.
  std::vector<std::string> shapes;
  /// As `Topology::parse` takes it. By default, the model's mesh says how many
  /// chips there are.
  std::string topology;
  bool autoShard = false;
  /// MXU passes for a product of f32 values: 1, 3 or 6.
  int matmulPasses = 1;
  /// Makes the choices that XLA does, rather than the fastest. By default, only
  /// a dump from a real TPU does.
  std::optional<bool> followsXla;
  /// Whether attention and ragged products get our own kernels even so, as they
  /// get hand-written ones in the serving stacks of real TPUs.
  bool tunedKernels = false;
  bool fusion = true;
  bool blockwiseAttention = true;
  bool blockSkipping = true;
  bool vmemResidency = true;
  /// Whether chips compute while their collectives are under way.
  bool overlap = true;
  /// Block sizes to obey, each as `[KERNEL=]AxBxC`.
  std::vector<std::string> pinnedBlocks;
  /// Above 0, each kernel gets the block sizes that the cost model ranks at
  /// this place, instead of the best.
  unsigned blockRank = 0;
  bool forceScalar = false;
  /// Whether equal layers are compiled once. The program is the same.
  bool foldsLayers = true;
  /// Verifies the IR after every pass, not only at the ends.
  bool verifyEach = false;
  /// The passes after which the IR goes to the standard error, or "all".
  std::vector<std::string> printAfter;
  /// Fills `Choices::declined`.
  bool explains = false;
};

/// What was fused into one kernel, and how it was cut.
struct KernelChoice {
  struct Dim {
    int64_t extent = 0, block = 0;
    std::string_view kind;  ///< "parallel", "accumulated" or "whole".
    int64_t slice = 0;      ///< 0 unless steps go along it in slices.
    bool isSkipped = false; ///< Whether its masked parts are left out.
  };

  std::string name;
  std::vector<std::string> operations;
  std::vector<Dim> dims;
  std::vector<int64_t> order; ///< Of the dimensions, outermost first.
  int64_t vmemBytes = 0;
};

struct Choices {
  std::vector<KernelChoice> kernels;
  /// For a pod, by argument: "data", "tensor", "fully sharded" and so on.
  std::map<std::string, std::string> parallelism;
  /// One line for each fusion or placement that was declined, with the reason.
  std::vector<std::string> declined;
};

/// The stages at which `compileToText` can stop, in order.
std::vector<std::string> stageNames();

/// `source` is StableHLO or linalg, as text or bytecode, or HLO text; `origin`
/// names it. `complexOutputs` gets the numbers of the outputs that the source
/// declares as complex, and that are now pairs of f32.
tpusim::Executable compile(std::string_view source, std::string_view origin,
                           const Options &options, Choices *choices = nullptr,
                           std::vector<size_t> *complexOutputs = nullptr);
std::string compileToText(std::string_view source, std::string_view origin,
                          const Options &options, std::string_view stage);

/// The text of docs/reference/operations.md.
std::string describeSupportedOps();

void registerDialects(mlir::DialectRegistry &registry);
void registerPasses();

} // namespace tpuc
