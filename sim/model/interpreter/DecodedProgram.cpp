#include "sim/model/interpreter/DecodedProgram.h"

namespace tpusim {

void DecodedProgram::decode(size_t pc) {
  const Instruction &instruction = code[pc];
  Scalar &scalar = decoded[pc].scalar;
  auto takeSources = [&](int first, int count) {
    for (int i = 0; i < count; ++i)
      scalar.sources[i] = Registers::Source::of(instruction.operand(first + i));
  };
  switch (decoded[pc].opcode = instruction.opcode()) {
  case Opcode::ScalarAlu: {
    TypedAluOp alu = instruction.aluOp();
    takeSources(1, infoOf(alu.op).arity);
    scalar.function = scalarFunctionOf(alu);
    if (isWide(alu.type))
      scalar.wideOp = alu.op;
    scalar.cycles = scalarCyclesOf(target, alu.op);
    scalar.dest = instruction.operand(0).value;
    break;
  }
  case Opcode::BranchEq:
  case Opcode::BranchNe:
  case Opcode::BranchLt:
  case Opcode::BranchGe:
    scalar.dest = instruction.operand(field::Branch::Target).value;
    [[fallthrough]];
  case Opcode::Check:
    takeSources(0, 2);
    break;
  case Opcode::LoadWeights:
  case Opcode::Matmul:
    takeSources(0, 1);
    [[fallthrough]];
  case Opcode::VectorLoop:
  case Opcode::DmaCopy:
  case Opcode::DmaGather:
  case Opcode::DmaScatter:
  case Opcode::IciCopy:
  case Opcode::IciSignal:
  case Opcode::IciWait:
    decoded[pc].form = std::make_unique<Form>(formAt(pc));
    break;
  default:
    break;
  }
}

/// Whether a field only decides values, or where in HBM they are.
static bool leavesTimeAlone(const Instruction &instruction, int index) {
  FieldKind kind = instruction.info().fields[index].kind;
  if (kind == FieldKind::Lanes)
    return instruction.operand(index).kind != Operand::Vector;
  if (kind == FieldKind::Address)
    return spaceOf(instruction, index) == Space::Hbm;
  switch (instruction.opcode()) {
  case Opcode::DmaCopy:
    return index == field::DmaCopy::Fill;
  case Opcode::DmaGather:
    return index == field::DmaIndexed::Fill;
  case Opcode::IciCopy:
    return index == field::IciCopy::Onto;
  default:
    return instruction.opcode() == Opcode::VectorCheck;
  }
}

DecodedProgram::Form DecodedProgram::formAt(size_t pc) {
  Form form = {.length = 0, .countedInstructions = 0};
  std::vector<int64_t> words = {sites.siteOf(pc)};
  for (bool goesOn = true; goesOn; ++form.length) {
    const Instruction &instruction = code[pc + form.length];
    words.insert(words.end(), {instruction.info().code(),
                               static_cast<int64_t>(instruction.type())});
    for (int index = 0; index < instruction.fieldCount(); ++index) {
      if (leavesTimeAlone(instruction, index)) {
        words.push_back(-1);
        continue;
      }
      words.push_back(std::ssize(instruction.field(index)));
      for (const Operand &operand : instruction.field(index)) {
        bool isRegister = operand.kind == Operand::Scalar;
        words.insert(words.end(),
                     {operand.kind, isRegister ? 0 : operand.value});
        if (isRegister)
          form.registers.push_back(Registers::Source::of(operand));
      }
    }
    // Checks belong to the simulator and not to the chip, so they are not sent.
    form.countedInstructions += instruction.opcode() != Opcode::VectorCheck;
    goesOn = code[pc].opcode() == Opcode::VectorLoop &&
             instruction.opcode() != Opcode::VectorEnd;
  }
  form.number = formNumbers.try_emplace(std::move(words), formNumbers.size())
                    .first->second;
  return form;
}

} // namespace tpusim
