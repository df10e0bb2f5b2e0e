#pragma once

#include "sim/isa/Operations.h"
#include "sim/model/timeline/Origin.h"
#include "sim/program/Executable.h"
#include "tpusim/Error.h"

namespace tpusim {

struct ScalarValue {
  int64_t bits = 0;
  Origin origin = known;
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

  ScalarValue read(const Operand &operand) const {
    return operand.kind == Operand::Scalar ? values[operand.value]
                                           : ScalarValue{operand.value};
  }
  void write(const Operand &dest, ScalarValue value) {
    values[dest.value] = value;
  }

  int64_t readKnown(const Operand &operand) const {
    return require(read(operand));
  }
  /// A known value from 0 to `most`.
  int64_t readUpTo(const Instruction &instruction, int field,
                   int64_t most) const;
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

private:
  int64_t require(ScalarValue value) const {
    if (value.origin != known)
      refuseUnknown(value.origin);
    return value.bits;
  }
  Dims readList(const Instruction &instruction, int field) const;
  Dims readShape(const Instruction &instruction, int field) const;
  VectorOp readVectorOp(const Instruction &instruction) const;

  const Executable &executable;
  std::array<ScalarValue, scalarRegisterCount> values{};
};

inline Space spaceOf(const Instruction &instruction, int field) {
  return static_cast<Space>(instruction.operand(field).value);
}

} // namespace tpusim
