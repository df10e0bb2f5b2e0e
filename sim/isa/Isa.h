#pragma once

/// The instruction table, from which the encoder, decoder, assembler,
/// disassembler and reference page all work.

#include "sim/isa/AluOps.h"

#include <string>
#include <vector>

namespace tpusim {

constexpr int scalarRegisterCount = 256;
constexpr int64_t iciSemaphoreCount = 1 << 24;
constexpr int maxFields = 16;

/// The numbers that `s.id` can give: the core's, the chip's, or a coordinate.
enum class Identity : uint8_t { Core, Chip, X, Y, Z };
constexpr std::string_view identityNames[] = {"core", "chip", "x", "y", "z"};
/// The pod axis of a coordinate. It is negative for `Core` and `Chip`.
constexpr int64_t axisOfIdentity(int64_t identity) {
  return identity - static_cast<int64_t>(Identity::X);
}

enum class Space : uint8_t { Hbm, Vmem, Smem, Cmem, Host };
constexpr std::string_view spaceNames[] = {"hbm", "vmem", "smem", "cmem",
                                           "host"};
inline std::string_view nameOf(Space space) {
  return spaceNames[static_cast<size_t>(space)];
}

/// Whether all cores of a chip see the same bytes there.
inline bool isShared(Space space) {
  return space != Space::Vmem && space != Space::Smem;
}

/// The MXU multiplies bf16 values, and this chooses the one that it takes from
/// a float. `Rounded` is the nearest. `High`, `Middle` and `Low` add up to the
/// f32, so further passes over them add precision. These three are 0 for an
/// infinity or NaN, so that only the `Rounded` pass carries it into the result.
enum class Part : uint8_t { Rounded, High, Middle, Low };
constexpr std::string_view partNames[] = {"rounded", "high", "middle", "low"};

/// The values are part of the encoding.
enum class Opcode : uint16_t {
  Halt = 0,
  Jump = 1,
  BranchEq = 2,
  BranchNe = 3,
  BranchLt = 4,
  BranchGe = 5,
  Call = 6,
  Return = 7,
  Kernel = 8,
  Check = 9,
  CheckOnce = 10,
  Drain = 11,
  ScalarLoad = 16,
  ScalarStore = 17,
  BufferAddress = 18,
  Identify = 19,
  LoadWeights = 32,
  Matmul = 33,
  VectorLoop = 48,
  VectorEnd = 49,
  VectorLoad = 50,
  VectorStore = 51,
  VectorReduce = 52,
  VectorIota = 53,
  VectorCheck = 54,
  DmaCopy = 64,
  DmaGather = 65,
  DmaScatter = 66,
  SemaphoreWait = 80,
  SemaphoreSignal = 81,
  SemaphoreIdle = 82,
  SemaphoreRead = 83,
  IciCopy = 96,
  IciSignal = 97,
  IciWait = 98,
  IciBegin = 99,
  ScalarAlu = 256, ///< Encoded as this plus the AluOp.
  VectorAlu = 512, ///< Likewise.
};

enum class FieldKind : uint8_t {
  ScalarDest,
  VectorDest,
  Value,   ///< A scalar register or an immediate.
  Lanes,   ///< A vector register, or a Value for every lane.
  List,    ///< Up to `maxRank` Values.
  Address, ///< Three operands: a Space, a base Value and an immediate offset.
  Choice,  ///< An index into the field's `choices`.
  Label,   ///< An instruction's index.
  Buffer,  ///< An index into the program's buffers.
  Kernel,  ///< An index into the program's kernel labels.
};

struct Field {
  enum Style : uint8_t {
    Positional,
    Keyword,  ///< Written `name=value`.
    Optional, ///< A keyword that may be left out; then it is 0 or empty.
  };

  std::string_view name;
  FieldKind kind;
  Style style = Positional;
  std::span<const std::string_view> choices = {};
};

/// A row of the table. A new field goes last and is Optional, so that stored
/// programs decode as before.
struct InstructionInfo {
  Opcode opcode;
  std::string mnemonic;
  TypeSet types; ///< The type suffixes that it takes; 0 if it has none.
  std::vector<Field> fields;
  std::string_view meaning;
  AluOp alu = AluOp::Mov;

  bool isAlu() const { return opcode >= Opcode::ScalarAlu; }
  /// Whether it belongs between `v.loop` and `v.end`.
  bool isVectorBody() const;
  /// Whether it may be written without a suffix, which then means i64.
  bool defaultsToI64() const {
    return opcode == Opcode::ScalarAlu && alu != AluOp::Cvt &&
           contains(types, ElementType::I64);
  }
  int code() const {
    return static_cast<int>(opcode) + (isAlu() ? static_cast<int>(alu) : 0);
  }
};

std::span<const InstructionInfo> instructionTable();
const InstructionInfo &infoOf(Opcode opcode, AluOp alu = AluOp::Mov);
/// Both return null if there is no such instruction.
const InstructionInfo *findInstruction(int64_t code);
const InstructionInfo *findInstruction(std::string_view mnemonic);

/// Positions of fields, in the table's order.
// clang-format off
namespace field {
struct Branch { enum { A, B, Target }; };
struct Check { enum { Value, Limit, Shown }; };
struct ScalarLoad { enum { Dest, Address }; };
struct ScalarStore { enum { Address, Value }; };
struct LoadWeights { enum { Unit, Source, Depth, Columns, Stride, Transposed, Part }; };
struct Matmul { enum { Unit, Dest, Source, Rows, DestStrides, SourceStrides, Accumulate, Part }; };
struct VectorLoad { enum { Dest, Address, Strides }; };
struct VectorStore { enum { Address, Value, Strides, Combiner }; };
struct Dma { enum { Dest, Source, Shape, DestStrides, SourceStrides, Semaphore }; };
struct DmaCopy { enum { PadLow = Dma::Semaphore + 1, PadHigh, Fill, CountsBytes, Tiles, Background }; };
struct DmaIndexed { enum { Index = Dma::Semaphore + 1, Limit, Fill }; };
struct IciCopy { enum { Queue = Dma::Semaphore + 1, Hops, Combiner = Hops + 3, Onto, OntoStrides }; };
struct IciSignal { enum { Semaphore, Queue, Hops }; };
struct IciWait { enum { Semaphore, Count, Queue }; };
} // namespace field
// clang-format on

/// The position of the field `assume` of `s.load`.
constexpr int assumptionField = 2;

/// The operations that `v.reduce` can combine with, in its `op` field's order.
constexpr AluOp combiners[] = {AluOp::Add, AluOp::Mul, AluOp::Min, AluOp::Max,
                               AluOp::And, AluOp::Or,  AluOp::Xor};

} // namespace tpusim
