#include "sim/isa/Instruction.h"

#include <algorithm>

namespace tpusim {

Instruction &Instruction::add(std::span<const Operand> fieldOperands) {
  operands.insert(operands.end(), fieldOperands.begin(), fieldOperands.end());
  starts[++fieldsGiven] = operands.size();
  return *this;
}

Instruction &Instruction::addDefault() {
  if (row->fields[fieldsGiven].kind == FieldKind::List)
    return add(std::span<const Operand>());
  return add(Operand::immediate(0));
}

bool Instruction::isDefault(int index) const {
  const Field &description = row->fields[index];
  if (description.style != Field::Optional)
    return false;
  return description.kind == FieldKind::List
             ? field(index).empty()
             : operand(index) == Operand::immediate(0);
}

TypedAluOp Instruction::aluOp() const {
  TypedAluOp op = {row->alu, suffix};
  if (op.op == AluOp::Cvt)
    op.from = parseElementType(row->fields[2].choices[operand(2).value])
                  .value_or(op.from);
  return op;
}

ElementType Instruction::typeOfField(int index) const {
  if (row->isAlu())
    return index == 0 ? aluOp().resultType() : aluOp().operandType(index - 1);
  if (opcode() == Opcode::VectorIota)
    return ElementType::I32;
  std::string_view name = row->fields[index].name;
  bool holdsElement = name == "value" || name == "fill" ||
                      row->fields[index].kind == FieldKind::VectorDest;
  return holdsElement ? registerTypeOf(suffix) : ElementType::I64;
}

std::optional<Operand> findChoice(const Field &field, std::string_view name) {
  auto choice = std::ranges::find(field.choices, name);
  if (choice == field.choices.end())
    return std::nullopt;
  return Operand::immediate(choice - field.choices.begin());
}

} // namespace tpusim
