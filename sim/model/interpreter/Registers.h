#pragma once

#include "sim/isa/Operations.h"
#include "sim/model/timeline/Origin.h"
#include "sim/program/Executable.h"
#include "tpusim/Error.h"

namespace tpusim {

constexpr int32_t noBase = 0;

struct ScalarValue {
  int64_t bits = 0;
  Origin origin = known;
  /// One more than the number of a register; see `CallRecord`.
  int32_t base = noBase;

  bool operator==(const ScalarValue &) const = default;
};

/// Stops a core whose timing depends on a value that its launch does not have.
struct UnknownValue : Error {
  UnknownValue(Origin origin, const std::string &message)
      : Error(Kind::BadInput, message), origin(origin) {}

  Origin origin;
};

/// The scalar registers, and the reading of instructions' operands from them.
/// A reader throws a fault for an impossible operand, and `UnknownValue` for an
/// unknown one that timing depends on.
class Registers {
public:
  explicit Registers(const Executable &executable) : executable(executable) {}

  /// An operand that can be read without a branch. An immediate is added to a
  /// register that always holds 0.
  struct Source {
    int64_t immediate = 0;
    int64_t number = scalarRegisterCount;

    static Source of(const Operand &operand) {
      return operand.kind == Operand::Scalar ? Source{0, operand.value}
                                             : Source{operand.value};
    }
  };

  /// Whoever peeks at a value must keep its base, or else inspect it.
  ScalarValue peek(size_t number) const { return values[number]; }
  ScalarValue peek(const Source &source) const {
    ScalarValue value = values[source.number];
    value.bits += source.immediate;
    return value;
  }
  ScalarValue inspect(ScalarValue value) const {
    inspected[value.base] = true;
    return {value.bits, value.origin};
  }
  ScalarValue read(const Source &source) const { return inspect(peek(source)); }
  ScalarValue read(const Operand &operand) const {
    return read(Source::of(operand));
  }
  void write(const Operand &dest, ScalarValue value) {
    values[dest.value] = value;
  }
  void write(size_t number, ScalarValue value) { values[number] = value; }

  int64_t require(ScalarValue value) const {
    if (value.origin != known)
      refuseUnknown(value.origin);
    return value.bits;
  }
  int64_t readKnown(const Operand &operand) const {
    return require(read(operand));
  }
  /// A known value from 0 to `most`.
  int64_t readUpTo(const Instruction &instruction, int field,
                   int64_t most) const;
  /// One in HBM keeps its base, unless it counts half bytes.
  ScalarValue readAddress(const Instruction &instruction, int field) const;

  WeightLoad readWeightLoad(const Instruction &instruction) const;
  Matmul readMatmul(const Instruction &instruction,
                    const WeightLoad &weights) const;
  /// `code` starts at the `v.loop`.
  void readVectorLoop(std::span<const Instruction> code,
                      VectorLoop &loop) const;
  /// An unknown HBM address reads as 0: cost does not depend on it.
  Transfer readTransfer(const Instruction &instruction) const;
  /// The copy into `dest` of what an `ici.copy` is combined with.
  Transfer readOnto(const Instruction &instruction, Transfer transfer) const;
  /// Throws the `UnknownValue` that says what the run needs.
  [[noreturn]] void refuseUnknown(Origin origin) const;

  void beginBases();
  void endBases();
  bool isInspected(int32_t base) const { return inspected[base]; }

private:
  Dims readList(const Instruction &instruction, int field) const;
  Dims readShape(const Instruction &instruction, int field) const;
  VectorOp readVectorOp(const Instruction &instruction) const;

  const Executable &executable;
  std::array<ScalarValue, scalarRegisterCount + 1> values{};
  /// By base.
  mutable std::array<bool, scalarRegisterCount + 1> inspected{};
};

inline Space spaceOf(const Instruction &instruction, int field) {
  return static_cast<Space>(instruction.operand(field).value);
}

} // namespace tpusim
