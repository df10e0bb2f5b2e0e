#include "sim/isa/Encoding.h"

#include "sim/support/Errors.h"
#include "sim/support/Integers.h"

namespace tpusim {
namespace {

void putVarint(std::vector<uint8_t> &bytes, uint64_t value) {
  for (; value >= 0x80; value >>= 7)
    bytes.push_back(static_cast<uint8_t>(value | 0x80));
  bytes.push_back(static_cast<uint8_t>(value));
}

void putOperand(std::vector<uint8_t> &bytes, const Operand &operand) {
  bytes.push_back(operand.kind);
  putVarint(bytes, (static_cast<uint64_t>(operand.value) << 1) ^
                       static_cast<uint64_t>(operand.value >> 63));
}

class Decoder {
public:
  explicit Decoder(std::span<const uint8_t> bytes) : bytes(bytes) {}

  bool done() const { return bytes.empty(); }

  Instruction takeInstruction() {
    int64_t code = takeBelow(1 << 16, "opcode");
    const InstructionInfo *info = findInstruction(code);
    if (!info)
      throw badInput("unknown opcode {}; it may need a newer tpusim", code);
    auto type = ElementType::I64;
    if (info->types != 0)
      type = static_cast<ElementType>(takeBelow(elementTypeCount, "type"));

    Instruction instruction(*info, type);
    int64_t given = takeBelow(std::ssize(info->fields) + 1, "field count");
    for (const Field &field : info->fields) {
      if (instruction.fieldCount() < given)
        instruction.add(takeField(field));
      else if (field.style == Field::Optional)
        instruction.addDefault();
      else
        throw badInput("{} lacks its {}", info->mnemonic, field.name);
    }
    return instruction;
  }

private:
  uint64_t takeVarint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
      uint8_t byte = bytes.front();
      bytes = bytes.subspan(1);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80)
        return value;
    }
    throw badInput("the code ends inside a number");
  }

  int64_t takeBelow(int64_t limit, std::string_view what) {
    uint64_t value = takeVarint();
    if (value >= static_cast<uint64_t>(limit))
      throw badInput("{} {} is out of range", what, value);
    return static_cast<int64_t>(value);
  }

  std::vector<Operand> takeField(const Field &field) {
    int64_t count = field.kind == FieldKind::Address ? 3 : 1;
    if (field.kind == FieldKind::List)
      count = takeBelow(maxRank + 1, "list length");
    std::vector<Operand> operands(count);
    for (Operand &operand : operands) {
      operand.kind = static_cast<Operand::Kind>(takeBelow(3, "operand kind"));
      uint64_t zigzag = takeVarint();
      operand.value = static_cast<int64_t>((zigzag >> 1) ^ -(zigzag & 1));
    }
    return operands;
  }

  std::span<const uint8_t> bytes;
};

} // namespace

std::vector<uint8_t> encode(std::span<const Instruction> code) {
  std::vector<uint8_t> bytes;
  for (const Instruction &instruction : code) {
    const InstructionInfo &info = instruction.info();
    putVarint(bytes, info.code());
    if (info.types != 0)
      putVarint(bytes, static_cast<uint64_t>(instruction.type()));
    int count = instruction.fieldCount();
    while (count > 0 && instruction.isDefault(count - 1))
      --count;
    putVarint(bytes, count);
    for (int i = 0; i < count; ++i) {
      if (info.fields[i].kind == FieldKind::List)
        putVarint(bytes, instruction.field(i).size());
      for (const Operand &operand : instruction.field(i))
        putOperand(bytes, operand);
    }
  }
  return bytes;
}

std::vector<Instruction> decode(std::span<const uint8_t> bytes) {
  std::vector<Instruction> code;
  Decoder decoder(bytes);
  try {
    while (!decoder.done())
      code.push_back(decoder.takeInstruction());
  } catch (const Error &error) {
    throw badInput("instruction {}: {}", code.size(), error.what());
  }
  return code;
}

} // namespace tpusim
