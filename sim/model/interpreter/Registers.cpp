#include "sim/model/interpreter/Registers.h"

#include "sim/cost/MatrixUnitSpec.h"
#include "sim/support/Errors.h"

namespace tpusim {

/// Keeps every count of bytes and cycles far from overflow.
static constexpr int64_t maxElements = 1LL << 34;

void Registers::refuseUnknown(Origin origin) const {
  if (origin == otherChips)
    throw UnknownValue(
        origin, "timing differs among chips that were taken to be alike");
  std::vector<std::string_view> needed;
  for (const Buffer &buffer : executable.buffers)
    if (origin < 0 ? buffer.isGiven() && !buffer.data
                   : &buffer == &executable.buffers[origin - 1])
      needed.push_back(buffer.name);
  if (origin > 0)
    throw UnknownValue(
        origin,
        fmt::format("timing depends on the values of '{}'; give it as an input "
                    "that has values",
                    needed.front()));
  throw UnknownValue(
      origin,
      fmt::format("timing depends on tensor values, which a timing-only run "
                  "does not compute; run with values, giving [{}]",
                  fmt::join(needed, ", ")));
}

void Registers::beginBases() {
  inspected = {};
  for (int number = 0; number < scalarRegisterCount; ++number)
    values[number].base = number + 1;
}

void Registers::endBases() {
  for (ScalarValue &value : values)
    value.base = noBase;
}

int64_t Registers::readUpTo(const Instruction &instruction, int field,
                            int64_t most) const {
  int64_t value = readKnown(instruction.operand(field));
  if (value < 0 || value > most)
    throw fault("{} is {}, but must be from 0 to {}",
                instruction.info().fields[field].name, value, most);
  return value;
}

ScalarValue Registers::readAddress(const Instruction &instruction,
                                   int field) const {
  std::span<const Operand> address = instruction.field(field);
  ScalarValue value = peek(Source::of(address[1]));
  if (spaceOf(instruction, field) != Space::Hbm ||
      isPacked(instruction.type()) || value.origin != known)
    value = inspect(value);
  __builtin_add_overflow(value.bits, address[2].value, &value.bits);
  return value;
}

Dims Registers::readList(const Instruction &instruction, int field) const {
  Dims list;
  for (const Operand &operand : instruction.field(field))
    list.append(readKnown(operand));
  return list;
}

Dims Registers::readShape(const Instruction &instruction, int field) const {
  Dims shape = readList(instruction, field);
  int64_t elements = 1;
  for (int64_t extent : shape)
    if (extent < 0 ||
        __builtin_mul_overflow(elements, std::max<int64_t>(extent, 1),
                               &elements) ||
        elements > maxElements)
      throw fault("{} is [{}], which is negative or above 2^34 elements",
                  instruction.info().fields[field].name,
                  fmt::join(shape, ", "));
  return shape;
}

WeightLoad Registers::readWeightLoad(const Instruction &instruction) const {
  using F = field::LoadWeights;
  MatrixUnitSpec mxu(executable.target);
  if (!mxu.supports(instruction.type()))
    throw fault("the MXU of {} has no {}", executable.target.name,
                infoOf(instruction.type()).python);
  return {instruction.type(),
          require(readAddress(instruction, F::Source)),
          readUpTo(instruction, F::Depth, mxu.tileDepth(instruction.type())),
          readUpTo(instruction, F::Columns, mxu.tileWidth()),
          readKnown(instruction.operand(F::Stride)),
          readKnown(instruction.operand(F::Transposed)) != 0,
          static_cast<Part>(instruction.operand(F::Part).value)};
}

Matmul Registers::readMatmul(const Instruction &instruction,
                             const WeightLoad &weights) const {
  using F = field::Matmul;
  if (!MatrixUnitSpec(executable.target)
           .supports(instruction.type(), weights.type))
    throw fault("{} rows cannot stream through {} weights",
                nameOf(instruction.type()), nameOf(weights.type));
  return {instruction.type(),
          require(readAddress(instruction, F::Dest)),
          require(readAddress(instruction, F::Source)),
          readShape(instruction, F::Rows),
          readList(instruction, F::DestStrides),
          readList(instruction, F::SourceStrides),
          readKnown(instruction.operand(F::Accumulate)) != 0,
          static_cast<Part>(instruction.operand(F::Part).value),
          weights};
}

VectorOp Registers::readVectorOp(const Instruction &instruction) const {
  auto lanes = [&](int field) {
    const Operand &operand = instruction.operand(field);
    return operand.kind == Operand::Vector
               ? operand
               : Operand::immediate(read(operand).bits);
  };
  VectorOp op;
  op.opcode = instruction.opcode();
  op.alu = instruction.aluOp();
  if (op.opcode == Opcode::VectorStore || op.opcode == Opcode::VectorReduce) {
    using F = field::VectorStore;
    op.address = require(readAddress(instruction, F::Address));
    op.strides = readList(instruction, F::Strides);
    op.sources[0] = lanes(F::Value);
    if (op.opcode == Opcode::VectorReduce)
      op.alu.op = combiners[instruction.operand(F::Combiner).value];
    else if (instruction.operand(F::Combiner).value != 0) // A store's `flush`.
      op.alu.op = AluOp::Cvt;
    return op;
  }
  if (op.opcode == Opcode::VectorCheck) {
    op.sources = {lanes(field::Check::Value), lanes(field::Check::Limit)};
    return op;
  }
  op.dest = static_cast<int>(instruction.operand(0).value);
  if (op.opcode == Opcode::VectorLoad) {
    op.address = require(readAddress(instruction, field::VectorLoad::Address));
    op.strides = readList(instruction, field::VectorLoad::Strides);
  } else {
    for (int i = 0; i < infoOf(op.alu.op).arity; ++i)
      op.sources[i] = lanes(i + 1);
  }
  return op;
}

void Registers::readVectorLoop(std::span<const Instruction> code,
                               VectorLoop &loop) const {
  loop.shape = readShape(code[0], 0);
  loop.body.clear();
  for (size_t i = 1; code[i].opcode() != Opcode::VectorEnd; ++i)
    loop.body.push_back(readVectorOp(code[i]));
}

Transfer Registers::readTransfer(const Instruction &instruction) const {
  Transfer transfer;
  transfer.opcode = instruction.opcode();
  transfer.type = instruction.type();
  transfer.shape = readShape(instruction, field::Dma::Shape);
  transfer.padLow = transfer.padHigh = Dims(transfer.shape.size(), 0);

  auto readEnd = [&](int field) -> Transfer::End {
    Space space = spaceOf(instruction, field);
    ScalarValue address = readAddress(instruction, field);
    if (space == Space::Hbm && address.origin != known)
      return {space, 0};
    return {space, require(address)};
  };
  transfer.dest = readEnd(field::Dma::Dest);
  transfer.source = readEnd(field::Dma::Source);

  if (transfer.opcode == Opcode::DmaCopy) {
    using F = field::DmaCopy;
    if (!instruction.isDefault(F::PadLow))
      transfer.padLow = readShape(instruction, F::PadLow);
    if (!instruction.isDefault(F::PadHigh))
      transfer.padHigh = readShape(instruction, F::PadHigh);
    transfer.fill = read(instruction.operand(F::Fill)).bits;
    transfer.isBackground = readKnown(instruction.operand(F::Background)) != 0;
    if (std::span<const Operand> tiles = instruction.field(F::Tiles);
        !tiles.empty())
      transfer.tiles = {tiles[0].value, tiles[1].value, tiles[2].value,
                        tiles[3].value};
  } else if (transfer.isIndexed()) {
    using F = field::DmaIndexed;
    transfer.index = readEnd(F::Index);
    transfer.limit = readUpTo(instruction, F::Limit, 1LL << 50);
    if (transfer.opcode == Opcode::DmaGather)
      transfer.fill = read(instruction.operand(F::Fill)).bits;
  }

  auto readStrides = [&](int field, const Dims &shape) {
    return instruction.isDefault(field)
               ? denseStrides(shape, byteSizeOf(transfer.type))
               : readList(instruction, field);
  };
  transfer.dest.strides = readStrides(field::Dma::DestStrides, transfer.shape);
  transfer.source.strides =
      readStrides(field::Dma::SourceStrides, transfer.copiedShape());
  return transfer;
}

Transfer Registers::readOnto(const Instruction &instruction,
                             Transfer transfer) const {
  using F = field::IciCopy;
  ScalarValue distance = read(instruction.operand(F::Onto));
  transfer.source = transfer.dest;
  if (distance.origin == known &&
      readAddress(instruction, field::Dma::Dest).origin == known)
    transfer.source.address = static_cast<int64_t>(
        static_cast<uint64_t>(transfer.dest.address) + distance.bits);
  if (!instruction.isDefault(F::OntoStrides))
    transfer.source.strides = readList(instruction, F::OntoStrides);
  return transfer;
}

} // namespace tpusim
