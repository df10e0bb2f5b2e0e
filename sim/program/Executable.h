#pragma once

#include "sim/isa/Instruction.h"
#include "sim/support/Files.h"
#include "sim/target/Topology.h"

#include <functional>

namespace tpusim {

/// Cuts a dimension into `count` parts, of which chip c has the one numbered
/// `c / stride % count`. A later split of that dimension cuts the parts.
struct Split {
  int64_t dim = 0;
  int64_t stride = 1;
  int64_t count = 1;

  bool operator==(const Split &) const = default;
};

/// How the chips share a tensor. Each has a part of the same shape, which the
/// last ones fill only in part.
struct Sharding {
  std::vector<int64_t> wholeShape;
  /// With none, each chip has it all.
  std::vector<Split> splits;

  /// The splits as threes of numbers, as files hold them.
  std::vector<int64_t> flatSplits() const;
  void setFlatSplits(std::span<const int64_t> numbers);
  /// Where a chip's part starts.
  std::vector<int64_t> startOf(int64_t chip,
                               std::span<const int64_t> partShape) const;
};

/// A tensor in the HBM of each chip. The launch gives it its address.
struct Buffer {
  /// The values are stored in program files.
  enum class Role : uint8_t {
    Input,
    Output,
    Constant,
    Scratch,
    Prepared, ///< Written by the load entry, and constant afterwards.
  };

  std::string name;
  Role role = Role::Input;
  TensorType type;
  /// A constant's values, all of them. Absent for a model from the meta device.
  std::optional<SharedBytes> data;
  /// A constant that is freed once the load entry has run.
  bool onlyAtLoad = false;
  /// For an output: the number of the earlier input or constant whose memory it
  /// takes. The program finds that one's values there.
  std::optional<size_t> overwrites;

  Sharding sharding;

  bool isSplit() const { return !sharding.splits.empty(); }
  /// What users pass or get. `type` is that of a chip's part.
  TensorType wholeType() const {
    return isSplit() ? TensorType{type.element, sharding.wholeShape} : type;
  }
  bool isGiven() const { return role == Role::Input || role == Role::Constant; }
};

constexpr std::string_view roleNames[] = {"input", "output", "constant",
                                          "scratch", "prepared"};
inline std::string_view nameOf(Buffer::Role role) {
  return roleNames[static_cast<size_t>(role)];
}

/// The unit that does a kernel's work. The values are stored in program files.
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
inline std::string_view nameOf(Tier tier) {
  return tierNames[static_cast<size_t>(tier)];
}

/// What the counters call a stretch of a run. It has no effect on the run.
struct KernelLabel {
  std::string name;
  std::string source; ///< As in "model.py:12".
  std::string module; ///< As in "encoder.layer.0.attention".
  Tier tier = Tier::Unspecified;
  std::string reason; ///< Why it is in the scalar tier.
  std::string blocks; ///< Its grid and block shapes, in words.
  /// How much of the scratch buffers holds live tensors; negative for all.
  int64_t scratchBytes = -1;

  bool operator==(const KernelLabel &) const = default;
};

/// All that a .tpux file holds. Execution starts at the first instruction.
struct Executable {
  Target target;
  std::vector<Buffer> buffers;
  std::vector<KernelLabel> kernels;
  std::vector<Instruction> code;
  /// How many of the target's cores run the code, each from the same entry.
  int64_t cores = 1;
  /// Each of its chips runs the code.
  Topology topology;
  /// Where the work on weights alone starts, which runs once before all runs.
  std::optional<size_t> loadEntry;
  /// What a fault says about an instruction, by its index: the line that it
  /// comes from, or a check's message.
  std::map<size_t, std::string> notes;

  std::string_view noteOf(size_t instruction) const {
    auto note = notes.find(instruction);
    return note == notes.end() ? std::string_view() : note->second;
  }

  /// The number past the last label stands for code that has none.
  const KernelLabel &labelOf(size_t number) const {
    static const KernelLabel unlabelled = {"main"};
    return number < kernels.size() ? kernels[number] : unlabelled;
  }
};

/// Checks all that can be known without running, so that the simulator can
/// index by any register number, label or choice. `placeOf` names an
/// instruction in the error.
void verify(const Executable &executable,
            const std::function<std::string(size_t)> &placeOf = {});

} // namespace tpusim
