#include "sim/program/Executable.h"

#include "sim/program/FusionObstacles.h"
#include "sim/support/Errors.h"

#include <bitset>
#include <numeric>
#include <set>
#include <utility>

namespace tpusim {
namespace {

bool isJumpTarget(const Executable &executable, size_t index) {
  return index < executable.code.size() &&
         !executable.code[index].info().isVectorBody() &&
         executable.code[index].opcode() != Opcode::VectorEnd;
}

class CodeVerifier {
public:
  explicit CodeVerifier(const Executable &executable)
      : executable(executable) {}

  void check(const Instruction &instruction) {
    const InstructionInfo &info = instruction.info();
    if (info.types != 0 && !contains(info.types, instruction.type()))
      throw badInput("{} does not take the type {}", info.mnemonic,
                     nameOf(instruction.type()));
    for (int i = 0; i < instruction.fieldCount(); ++i)
      if (!fits(info.fields[i], instruction.field(i)))
        throw badInput("{} has an invalid {}", info.mnemonic,
                       info.fields[i].name);
    checkLoopStructure(instruction);
    if (info.isVectorBody())
      checkVectorRegisters(instruction);
    checkShapes(instruction);
  }

  bool isInsideLoop() const { return loopRank >= 0; }

private:
  static bool isIndex(const Operand &operand, size_t count) {
    return operand.kind == Operand::Immediate && operand.value >= 0 &&
           static_cast<size_t>(operand.value) < count;
  }

  static bool isValue(const Operand &operand) {
    return operand.kind == Operand::Immediate ||
           (operand.kind == Operand::Scalar && operand.value >= 0 &&
            operand.value < scalarRegisterCount);
  }

  bool fits(const Field &field, std::span<const Operand> operands) const {
    switch (field.kind) {
    case FieldKind::ScalarDest:
      return operands[0].kind == Operand::Scalar && isValue(operands[0]);
    case FieldKind::VectorDest:
      return operands[0].kind == Operand::Vector;
    case FieldKind::Lanes:
      return operands[0].kind == Operand::Vector || isValue(operands[0]);
    case FieldKind::Value:
    case FieldKind::List:
      return std::ranges::all_of(operands, isValue);
    case FieldKind::Address:
      return isIndex(operands[0], std::size(spaceNames)) &&
             isValue(operands[1]) && operands[2].kind == Operand::Immediate;
    case FieldKind::Choice:
      return isIndex(operands[0], field.choices.size());
    case FieldKind::Label:
      return operands[0].kind == Operand::Immediate &&
             isJumpTarget(executable, operands[0].value);
    case FieldKind::Buffer:
      return isIndex(operands[0], executable.buffers.size());
    case FieldKind::Kernel:
      return isIndex(operands[0], executable.kernels.size());
    }
    return false;
  }

  void checkLoopStructure(const Instruction &instruction) {
    const InstructionInfo &info = instruction.info();
    bool belongsInside =
        info.isVectorBody() || info.opcode == Opcode::VectorEnd;
    if (belongsInside != isInsideLoop())
      throw badInput("{} cannot stand {} a v.loop", info.mnemonic,
                     belongsInside ? "outside" : "inside");
    if (info.opcode == Opcode::VectorEnd)
      loopRank = -1;
    if (info.opcode == Opcode::VectorLoop) {
      loopRank = std::ssize(instruction.field(0));
      written.reset();
    }
  }

  /// Sources are checked before the destination, which is the first field.
  void checkVectorRegisters(const Instruction &instruction) {
    for (int i = instruction.fieldCount() - 1; i >= 0; --i) {
      FieldKind kind = instruction.info().fields[i].kind;
      if ((kind != FieldKind::Lanes && kind != FieldKind::VectorDest) ||
          instruction.operand(i).kind != Operand::Vector)
        continue;
      int64_t first = instruction.operand(i).value;
      int64_t count = isWide(instruction.typeOfField(i)) ? 2 : 1;
      if (first < 0 || first > executable.target.vector.registers - count)
        throw badInput("v{} is beyond the {} vector registers", first,
                       executable.target.vector.registers);
      if (first % count != 0)
        throw badInput("a 64-bit value needs an even register, not v{}", first);
      for (int64_t number = first; number < first + count; ++number) {
        if (kind == FieldKind::VectorDest) {
          if (count == 1 && written[number] && wide[number])
            written.reset(number ^ 1);
          written.set(number);
          wide[number] = count == 2;
        } else if (!written[number] || wide[number] != (count == 2)) {
          throw badInput("v{} does not hold a {}-bit value from this loop",
                         first, 32 * count);
        }
      }
    }
  }

  void checkShapes(const Instruction &instruction) const {
    const InstructionInfo &info = instruction.info();
    int64_t rank = loopRank;
    bool onlyVmem = info.isVectorBody() || info.opcode == Opcode::Matmul ||
                    info.opcode == Opcode::LoadWeights;
    bool isDma =
        info.opcode >= Opcode::DmaCopy && info.opcode <= Opcode::DmaScatter;
    for (int i = 0; i < instruction.fieldCount(); ++i) {
      const Field &field = info.fields[i];
      if (field.kind == FieldKind::Address && onlyVmem &&
          instruction.operand(i).value != static_cast<int>(Space::Vmem))
        throw badInput("{} reaches only vmem", info.mnemonic);
      if (field.kind == FieldKind::Address &&
          instruction.operand(i).value == static_cast<int>(Space::Cmem) &&
          !(isDma && i <= field::Dma::Source))
        throw badInput("only the two ends of a transfer can be in cmem");
      if (field.kind == FieldKind::Address &&
          instruction.operand(i).value == static_cast<int>(Space::Host) &&
          info.opcode != Opcode::IciCopy)
        throw badInput("only ici.copy reaches the host's memory");
      if (field.kind != FieldKind::List || instruction.isDefault(i) ||
          (info.opcode == Opcode::DmaCopy && i == field::DmaCopy::Tiles))
        continue;
      int64_t length = std::ssize(instruction.field(i));
      if (rank < 0)
        rank = length;
      if (length != rank)
        throw badInput("{} has {} entries for {} dimensions", field.name,
                       length, rank);
    }

    if (info.opcode == Opcode::ScalarLoad && rank >= 0 &&
        (rank != 3 || isFloat(instruction.type())))
      throw badInput("assume needs an integer type, and the three entries "
                     "[total, part, parts]");
    if (info.opcode == Opcode::Matmul && rank > 3)
      throw badInput("rows has more than three nested counts");
    if (info.opcode == Opcode::VectorIota &&
        !isIndex(instruction.operand(1), loopRank))
      throw badInput("dim must be a number below the loop's {} dimensions",
                     loopRank);
    if (info.opcode == Opcode::VectorReduce) {
      const AluOpInfo &combiner = infoOf(
          combiners[instruction.operand(field::VectorStore::Combiner).value]);
      if (!contains(combiner.types, registerTypeOf(instruction.type())))
        throw badInput("{} cannot reduce {}", combiner.name,
                       nameOf(instruction.type()));
    }
    if (info.opcode == Opcode::IciCopy)
      checkRemoteTransfer(instruction);
    if (isDma)
      checkTransfer(instruction, rank);
  }

  static void checkRemoteTransfer(const Instruction &instruction) {
    auto endsIn = [&](Space space) {
      return std::ranges::count_if(
          std::array{field::Dma::Dest, field::Dma::Source}, [&](int end) {
            return instruction.operand(end).value == static_cast<int>(space);
          });
    };
    if (endsIn(Space::Hbm) + std::min<int64_t>(endsIn(Space::Host), 1) != 2)
      throw badInput(
          "both ends of ici.copy must be in hbm, or one there and one in host");
    for (int i = field::IciCopy::Queue + 1; i < instruction.fieldCount(); ++i)
      if (endsIn(Space::Host) > 0 && !instruction.isDefault(i))
        throw badInput("a copy to or from the host takes no {}",
                       instruction.info().fields[i].name);
    if (int64_t op = instruction.operand(field::IciCopy::Combiner).value;
        op > 0 && !contains(infoOf(combiners[op - 1]).types,
                            registerTypeOf(instruction.type())))
      throw badInput("{} cannot reduce {}", infoOf(combiners[op - 1]).name,
                     nameOf(instruction.type()));
  }

  static void checkTiles(std::span<const Operand> tiles) {
    auto isWithin = [&](size_t i, int64_t most) {
      return tiles[i].value > 0 && isIndex(tiles[i], most + 1);
    };
    if (!tiles.empty() && !(tiles.size() == 4 && isWithin(0, 1LL << 50) &&
                            isWithin(1, 1LL << 50) && isWithin(2, 1 << 10) &&
                            isWithin(3, 1 << 20)))
      throw badInput("tiles must be four positive numbers, for a tile of at "
                     "most 1024 rows of 1 MiB");
  }

  static void checkTransfer(const Instruction &instruction, int64_t rank) {
    auto inHbm = [&](int index) {
      return instruction.operand(index).value == static_cast<int>(Space::Hbm);
    };
    if (inHbm(field::Dma::Dest) && inHbm(field::Dma::Source))
      throw badInput("one end of a transfer must be on the chip");
    if (instruction.opcode() == Opcode::DmaCopy)
      return checkTiles(instruction.field(field::DmaCopy::Tiles));
    if (inHbm(field::DmaIndexed::Index))
      throw badInput("the index must be in vmem or smem");
    if (rank == 0)
      throw badInput("an indexed transfer needs a dimension to index");
  }

  const Executable &executable;
  int64_t loopRank = -1;
  std::bitset<256> written;
  std::bitset<256> wide;
};

void verifyNames(const Executable &executable) {
  std::set<std::string_view> names;
  for (const Buffer &buffer : executable.buffers) {
    if (!names.insert(buffer.name).second)
      throw badInput("two buffers are named '{}'", buffer.name);
    buffer.type.byteSize(); // Throws if the size is out of range.
    int64_t bytes = buffer.wholeType().byteSize();
    if (buffer.data && buffer.role != Buffer::Role::Constant)
      throw badInput("'{}' has values, but is no constant", buffer.name);
    if (buffer.data && std::ssize(buffer.data->bytes) != bytes)
      throw badInput("'{}' has {} bytes of values, but {} takes {}",
                     buffer.name, buffer.data->bytes.size(),
                     buffer.wholeType().str(), bytes);
  }
  names.clear();
  for (const KernelLabel &kernel : executable.kernels)
    if (!names.insert(kernel.name).second)
      throw badInput("two kernels are named '{}'", kernel.name);
}

void verifyLabels(const Executable &executable) {
  constexpr int64_t mostBytes = 1LL << 50;
  double room = 0;
  for (const Buffer &buffer : executable.buffers)
    room +=
        buffer.role == Buffer::Role::Scratch ? real(buffer.type.byteSize()) : 0;
  for (const Temporary &temporary : executable.temporaries) {
    room -= real(temporary.bytesAtPeak);
    if (temporary.type.byteSize() > mostBytes || temporary.bytesAtPeak < 0 ||
        room < 0)
      throw badInput(
          "a temporary of {} cannot take {} bytes of the scratch buffers",
          temporary.type.str(), temporary.bytesAtPeak);
  }
  for (const KernelLabel &kernel : executable.kernels) {
    if (!kernel.product.empty() &&
        (kernel.product.size() != 4 || std::ranges::min(kernel.product) < 0))
      throw badInput("the product of kernel '{}' must have four sizes",
                     kernel.name);
    if (!kernel.unfused.empty() && !obstacle::named(kernel.unfused))
      throw badInput("kernel '{}' names an unknown obstacle to fusion, '{}'",
                     kernel.name, kernel.unfused);
    for (const TensorUse &use : kernel.uses)
      if (use.tensor >= (use.isTemporary ? executable.temporaries.size()
                                         : executable.buffers.size()) ||
          use.bytes < 0 || use.bytes > mostBytes)
        throw badInput("kernel '{}' uses a tensor that does not exist, or an "
                       "impossible number of bytes",
                       kernel.name);
  }
}

void verifyAliases(const std::vector<Buffer> &buffers) {
  std::set<size_t> taken;
  for (size_t i = 0; i < buffers.size(); ++i) {
    std::optional<size_t> donor = buffers[i].overwrites;
    if (donor &&
        (buffers[i].role != Buffer::Role::Output || *donor >= i ||
         !buffers[*donor].isGiven() || buffers[*donor].onlyAtLoad ||
         buffers[*donor].type.byteSize() != buffers[i].type.byteSize() ||
         !taken.insert(*donor).second))
      throw badInput("'{}' can overwrite only an earlier input or constant of "
                     "its size, and must be the only output to do so",
                     buffers[i].name);
  }
}

bool hasValidOrder(const Buffer &buffer) {
  std::vector<int64_t> dims(buffer.type.shape.size());
  std::iota(dims.begin(), dims.end(), 0);
  return (buffer.isGiven() || buffer.role == Buffer::Role::Output) &&
         std::ranges::is_permutation(buffer.order, dims);
}

/// The parts must cover the whole tensor, and each must be on some chip.
bool fitsPod(const Buffer &buffer, int64_t chips) {
  const auto &[wholeShape, splits] = buffer.sharding;
  std::vector<int64_t> parts = wholeShape;
  std::vector<Split> byStride = splits;
  std::erase_if(byStride, [](Split split) { return split.count == 0; });
  std::ranges::sort(byStride, {}, &Split::stride);
  int64_t covered = 1;
  for (auto [dim, stride, count] : byStride) {
    if (dim < 0 || dim >= std::ssize(parts) || stride < 1 || count < 1 ||
        stride % covered != 0 || chips % stride != 0 ||
        chips / stride % count != 0)
      return false;
    covered = stride * count;
    parts[dim] = ceilDiv(parts[dim], count);
  }
  // Segments come in order, and their dimension's shards divide each of them.
  std::vector<int64_t> starts(parts.size());
  for (auto [dim, position, count] : splits)
    if (count == 0 &&
        (dim < 0 || dim >= std::ssize(parts) ||
         position <= std::exchange(starts[dim], position) ||
         position >= wholeShape[dim] || wholeShape[dim] % parts[dim] != 0 ||
         position % (wholeShape[dim] / parts[dim]) != 0))
      return false;
  return parts == buffer.type.shape;
}

} // namespace

std::vector<int64_t> Sharding::flatSplits() const {
  std::vector<int64_t> numbers;
  for (auto [dim, stride, count] : splits)
    numbers.insert(numbers.end(), {dim, stride, count});
  return numbers;
}

void Sharding::setFlatSplits(std::span<const int64_t> numbers) {
  if (numbers.size() % 3 != 0)
    throw badInput("a split is a dimension, a stride and a count");
  for (size_t i = 0; i < numbers.size(); i += 3)
    splits.push_back({numbers[i], numbers[i + 1], numbers[i + 2]});
}

std::vector<int64_t>
Sharding::startOf(int64_t chip, std::span<const int64_t> partShape) const {
  std::vector<int64_t> start(partShape.size());
  for (auto [dim, stride, count] : splits)
    if (count > 0)
      start[dim] = start[dim] * count + chip / stride % count * partShape[dim];
  return start;
}

void verify(const Executable &executable,
            const std::function<std::string(size_t)> &placeOf) {
  verifyNames(executable);
  verifyLabels(executable);
  verifyAliases(executable.buffers);
  for (const Buffer &buffer : executable.buffers)
    if (buffer.isSplit() && !fitsPod(buffer, executable.topology.chips()))
      throw badInput("the splits of '{}' do not fit its shape and {} chips",
                     buffer.name, executable.topology.chips());
  for (const Buffer &buffer : executable.buffers)
    if (!buffer.order.empty() && !hasValidOrder(buffer))
      throw badInput("the order of '{}' must name each dimension of an input, "
                     "a constant or an output once",
                     buffer.name);
  if (executable.code.empty())
    throw badInput("the program has no instructions");
  if (executable.cores < 1 || executable.cores > executable.target.cores)
    throw badInput("the program is for {} cores, but {} has {}",
                   executable.cores, executable.target.name,
                   executable.target.cores);
  if (executable.loadEntry && !isJumpTarget(executable, *executable.loadEntry))
    throw badInput("the load entry is not at an instruction");
  if (executable.notes.lower_bound(executable.code.size()) !=
      executable.notes.end())
    throw badInput("a note is not at an instruction");
  CodeVerifier verifier(executable);
  for (size_t index = 0; index < executable.code.size(); ++index) {
    try {
      verifier.check(executable.code[index]);
      if (index + 1 == executable.code.size() && verifier.isInsideLoop())
        throw badInput("the code ends before v.end");
    } catch (const Error &error) {
      throw badInput("{}: {}",
                     placeOf ? placeOf(index)
                             : fmt::format("instruction {}", index),
                     error.what());
    }
  }
}

} // namespace tpusim
