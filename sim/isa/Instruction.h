#pragma once

#include "sim/isa/Isa.h"

#include <array>

namespace tpusim {

struct Operand {
  enum Kind : uint8_t { Immediate, Scalar, Vector };

  Kind kind = Immediate;
  /// The register's number, or the immediate. A float is its 32 bits.
  int64_t value = 0;

  static Operand immediate(int64_t value) { return {Immediate, value}; }
  static Operand scalar(int64_t number) { return {Scalar, number}; }
  static Operand vector(int64_t number) { return {Vector, number}; }

  bool operator==(const Operand &) const = default;
};

/// A row of the instruction table with its operands, field by field.
class Instruction {
public:
  explicit Instruction(const InstructionInfo &info,
                       ElementType type = ElementType::I64)
      : row(&info), suffix(type) {}

  /// Each of these fills in the next field.
  Instruction &add(std::span<const Operand> fieldOperands);
  Instruction &add(Operand operand) { return add({&operand, 1}); }
  Instruction &addDefault();

  const InstructionInfo &info() const { return *row; }
  Opcode opcode() const { return row->opcode; }
  ElementType type() const { return suffix; }
  int fieldCount() const { return fieldsGiven; }

  std::span<const Operand> field(int index) const {
    return {operands.data() + starts[index],
            operands.data() + starts[index + 1]};
  }
  /// The first operand of a field.
  const Operand &operand(int index) const { return operands[starts[index]]; }
  Operand &operand(int index) { return operands[starts[index]]; }

  /// Whether an Optional field has the value that it gets when left out.
  bool isDefault(int index) const;
  /// The operation of an ALU instruction, with its types.
  TypedAluOp aluOp() const;
  /// The register type of a field's value, which decides how an immediate is
  /// written and how many vector registers it takes.
  ElementType typeOfField(int index) const;

  bool operator==(const Instruction &) const = default;

private:
  const InstructionInfo *row;
  ElementType suffix;
  uint8_t fieldsGiven = 0;
  std::array<uint8_t, maxFields + 1> starts{};
  std::vector<Operand> operands;
};

/// The operand of a Choice field that selects `name`, if it is a choice.
std::optional<Operand> findChoice(const Field &field, std::string_view name);

} // namespace tpusim
