#pragma once

/// The vector executor's inner loops, compiled for each SIMD target and chosen
/// at run time. All of them give the same bits.

#include "sim/isa/AluOps.h"

#include <array>
#include <cstddef>

namespace tpusim {

/// Registers hold a multiple of this many lanes, all of which may be touched.
constexpr int64_t laneGroup = 16;

/// Rows of elements in memory. In a register the rows follow one another. Here
/// a 4-bit element has a byte of its own; PackedLanes.h handles packed ones.
struct LanePlane {
  std::byte *start;
  int64_t rows, columns;
  int64_t rowStride, columnStride;
};

/// `dest` may be one of the sources, but overlaps them in no other way.
void computeLanes(const TypedAluOp &alu, std::byte *dest,
                  const std::array<const std::byte *, 3> &sources,
                  int64_t count);

void loadLanes(ElementType type, std::byte *lanes, const LanePlane &plane);
/// With `flushes`, it narrows exactly as `cvt` does, so that subnormal bf16
/// values are stored as zero.
void storeLanes(ElementType type, const std::byte *lanes,
                const LanePlane &plane, bool flushes);

/// Combines the lanes into the plane. A row that goes to one element is first
/// folded as `laneGroup` interleaved partial results, then as a tree.
void reduceLanes(AluOp combiner, ElementType type, const std::byte *lanes,
                 const LanePlane &plane);

} // namespace tpusim
