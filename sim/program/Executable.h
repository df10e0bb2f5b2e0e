#pragma once

#include "sim/isa/Instruction.h"
#include "sim/program/Labels.h"
#include "sim/support/Files.h"
#include "sim/target/Topology.h"

#include <functional>

namespace tpusim {

/// Cuts a dimension into `count` parts, of which chip c has the one numbered
/// `c / stride % count`. A later split of that dimension cuts the parts.
///
/// With a count of 0, it instead says that a new segment of the dimension
/// starts at the position `stride`. Each segment is split by itself, and a
/// chip's part holds its share of each in turn. A tpusim that knows no segments
/// refuses such a split, so it cannot misread the program.
struct Split {
  int64_t dim = 0;
  int64_t stride = 1;
  int64_t count = 1;

  bool operator==(const Split &) const = default;
};

/// How a tensor is divided among chips. All parts have the same shape, so the
/// last ones are padded if the tensor does not divide evenly.
struct Sharding {
  std::vector<int64_t> wholeShape;
  /// If there are none, each chip holds the whole tensor.
  std::vector<Split> splits;

  /// The splits as files store them: `dim`, `stride` and `count` for each.
  std::vector<int64_t> flatSplits() const;
  void setFlatSplits(std::span<const int64_t> numbers);
  /// Where a chip's part starts, or would start if there were no segments.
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
  /// A constant's whole, unsharded values. A model on the meta device has none.
  std::optional<SharedBytes> data;
  /// A constant that is freed once the load entry has run.
  bool onlyAtLoad = false;
  /// For an output: the number of the earlier input or constant whose memory it
  /// reuses. That buffer's values are in it when the program starts.
  std::optional<size_t> overwrites;

  Sharding sharding;
  /// The dimensions as they lie in HBM, outermost first; empty for row-major.
  /// The host reorders the tensor on its way in or out.
  std::vector<int64_t> order;

  bool isSplit() const { return !sharding.splits.empty(); }
  /// The type that users pass or get, whereas `type` is one chip's part.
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

/// All that a .tpux file holds. Execution starts at the first instruction.
struct Executable {
  Target target;
  std::vector<Buffer> buffers;
  std::vector<KernelLabel> kernels;
  std::vector<Instruction> code;
  /// How many of the target's cores run the code, each from the same entry.
  int64_t cores = 1;
  /// Every chip of this topology runs the same code.
  Topology topology;
  /// The first instruction of the code that runs once, when the program loads.
  std::optional<size_t> loadEntry;
  /// By the instruction's index: the source line of an instruction in a custom
  /// kernel, or the message of a check.
  std::map<size_t, std::string> notes;
  /// The rest is only for the reports.
  Policy policy = Policy::Unknown;
  /// The flags of tpuc that made it depart from the policy.
  std::string departures;
  std::vector<Temporary> temporaries;

  std::string_view noteOf(size_t instruction) const {
    auto note = notes.find(instruction);
    return note == notes.end() ? std::string_view() : note->second;
  }

  /// Code outside any kernel has the number after the last kernel's.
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
