#pragma once

/// Instructions as they leave the scalar unit, with registers read. Addresses
/// and strides are in bytes, or in elements for a packed type (see
/// `packingOf`).

#include "sim/isa/Instruction.h"
#include "sim/isa/Region.h"
#include "sim/support/Integers.h"

namespace tpusim {

struct WeightLoad {
  ElementType type = ElementType::BF16;
  int64_t address = 0;
  int64_t depth = 0;   ///< k
  int64_t columns = 0; ///< n
  int64_t stride = 0;
  bool transposed = false;
  Part part = Part::Rounded;

  Footprint footprint() const;
};

struct Matmul {
  static constexpr int64_t resultBytes = 4;

  ElementType type = ElementType::BF16;
  int64_t dest = 0;
  int64_t source = 0;
  Dims rows, destStrides, sourceStrides;
  bool accumulate = false;
  Part part = Part::Rounded;
  WeightLoad weights; ///< The tile that it streams through.

  /// The extra passes of higher precision are not useful work.
  int64_t usefulMacs() const;
  /// The result counts only as a write, even if `accumulate` also reads it.
  Footprint footprint() const;
};

/// One instruction of a loop's body.
struct VectorOp {
  Opcode opcode = Opcode::VectorAlu;
  /// A load or store has its element type here, and a reduction its combiner.
  TypedAluOp alu;
  int dest = 0;
  /// Vector registers or immediates. For an iota, the first is its dimension.
  /// For a check, the first is the value and the second is the limit.
  std::array<Operand, 3> sources;
  int64_t address = 0;
  Dims strides;

  bool accessesMemory() const {
    return opcode >= Opcode::VectorLoad && opcode <= Opcode::VectorReduce;
  }
  int sourceCount() const;
};

struct VectorLoop {
  Dims shape;
  std::vector<VectorOp> body;

  Footprint footprint() const;
};

/// A tensor's last two dimensions, and the tiles to which HBM pads them.
struct Tiles {
  int64_t rows = 1, rowBytes = 1;
  int64_t tileRows = 1, tileBytes = 1;

  bool operator==(const Tiles &) const = default;
  double rowGrowth() const {
    return real(roundUp(rowBytes, tileBytes)) / real(rowBytes);
  }
  double planeGrowth() const {
    return rowGrowth() * real(roundUp(rows, tileRows)) / real(rows);
  }
};

struct Transfer {
  struct End {
    Space space = Space::Vmem;
    int64_t address = 0;
    Dims strides;
  };
  static constexpr int64_t indexBytes = 8;

  Opcode opcode = Opcode::DmaCopy;
  ElementType type = ElementType::U8;
  Dims shape;
  End dest, source;
  Dims padLow, padHigh; ///< As long as `shape`.
  int64_t fill = 0;     ///< The bits of the padding's value, as in a register.
  End index;
  int64_t limit = 0;
  Tiles tiles; ///< Of the end that is in HBM or CMEM.
  bool isBackground = false;

  bool isIndexed() const {
    return opcode == Opcode::DmaGather || opcode == Opcode::DmaScatter;
  }
  /// The part of `shape` that is not padding.
  Dims copiedShape() const;
  /// A gather or scatter counts as touching all `limit` slices, so that timing
  /// does not depend on the indices. The source is the first of the reads.
  Footprint footprint() const;
};

/// A copy as equal runs that are contiguous at both ends. Lengths have the unit
/// of the transfer's addresses.
struct CopyRuns {
  int64_t runBytes = 0;
  Dims counts, destStrides, sourceStrides;

  static CopyRuns of(int64_t elementBytes, const Dims &shape,
                     const Dims &destStrides, const Dims &sourceStrides);
};

Dims denseStrides(const Dims &shape, int64_t elementBytes);

} // namespace tpusim
