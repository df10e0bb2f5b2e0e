#pragma once

/// What a program says about itself for the reports. None of it has an effect
/// on a run. The values of the enumerations are stored in program files.

#include "tpusim/TensorType.h"

#include <string>
#include <vector>

namespace tpusim {

/// The policy by which a program was compiled.
enum class Policy : uint8_t {
  Unknown, ///< It was written by hand, or does not say.
  Best,
  Xla,
  Dump, ///< XLA's own decisions, from a dump of a real TPU.
};
constexpr std::string_view policyNames[] = {"unknown", "best", "xla", "dump"};

/// The unit that does a kernel's work.
enum class Tier : uint8_t {
  Unspecified, ///< The counters name the unit that the kernel used.
  Matrix,
  Vector,
  Dma,
  Collective,
  Scalar,
};
constexpr std::string_view tierNames[] = {
    "unspecified", "matrix", "vector", "dma", "collective", "scalar"};

enum class WorkKind : uint8_t {
  Unspecified, ///< It follows from the tier.
  Attention,
  Dense,
  Convolution,
  Normalization,
  Elementwise,
  Reduction,
  Movement,
  Communication,
  Custom,
  Other,
};
constexpr std::string_view workKindNames[] = {
    "unspecified",   "attention",     "dense",     "convolution",
    "normalization", "elementwise",   "reduction", "data movement",
    "communication", "custom kernel", "other"};

enum class Phase : uint8_t { Forward, Backward, Optimizer };
constexpr std::string_view phaseNames[] = {"forward", "backward", "optimizer"};

/// A tensor that kernels pass to each other.
struct Temporary {
  /// Of one chip's part.
  TensorType type;
  bool isInHbm = true;
  /// The HBM that it takes while the most is in use; 0 if it is not alive then.
  int64_t bytesAtPeak = 0;

  bool operator==(const Temporary &) const = default;
};

/// What one call of a kernel needs of one tensor.
struct TensorUse {
  enum class Way : uint8_t {
    Reads,
    Writes,
    Prefetched, ///< It is read from a copy in VMEM, which was made earlier.
  };

  /// The number of a buffer, or of a temporary.
  size_t tensor = 0;
  bool isTemporary = false;
  Way way = Way::Reads;
  /// Each element counts once. If data decides which, all of them count.
  int64_t bytes = 0;

  bool operator==(const TensorUse &) const = default;
};
constexpr std::string_view wayNames[] = {"reads", "writes", "prefetched"};

struct KernelLabel {
  std::string name;
  /// The innermost line of the user's own code, as in "model.py:12".
  std::string source;
  std::string module; ///< As in "encoder.layer.0.attention".
  Tier tier = Tier::Unspecified;
  std::string reason; ///< Why it is in the scalar tier.
  std::string blocks; ///< Its grid and block shapes, in words.
  /// How much of the scratch buffers holds live tensors; negative for all.
  int64_t scratchBytes = -1;

  /// The line in a library that `source` leads to, if any.
  std::string librarySource;
  WorkKind kind = WorkKind::Unspecified;
  Phase phase = Phase::Forward;
  /// Whether the user wrote the kernel.
  bool isCustom = false;
  /// Whether it only copies a tensor into another order.
  bool rearranges = false;
  /// The batches, rows, depth and columns of its main product, if it has one.
  std::vector<int64_t> product;
  /// The name of the `FusionObstacle` that keeps its result's reader out of it.
  std::string unfused;
  std::vector<TensorUse> uses;

  bool operator==(const KernelLabel &) const = default;
};

inline std::string_view nameOf(Policy policy) {
  return policyNames[static_cast<size_t>(policy)];
}
inline std::string_view nameOf(Tier tier) {
  return tierNames[static_cast<size_t>(tier)];
}
inline std::string_view nameOf(WorkKind kind) {
  return workKindNames[static_cast<size_t>(kind)];
}
inline std::string_view nameOf(Phase phase) {
  return phaseNames[static_cast<size_t>(phase)];
}
inline std::string_view nameOf(TensorUse::Way way) {
  return wayNames[static_cast<size_t>(way)];
}

/// The label's kind, or else what its tier implies. The name of its operation
/// or module may tell more, where the compiler could not see the whole of a
/// normalization or of attention.
WorkKind kindOf(const KernelLabel &label, std::string_view operation = "");

} // namespace tpusim
