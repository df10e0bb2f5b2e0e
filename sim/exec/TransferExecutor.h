#pragma once

#include "sim/exec/Workers.h"
#include "sim/isa/Operations.h"

#include <cstddef>
#include <functional>

namespace tpusim {

/// A part of a transfer that has no padding and no index.
struct TransferPiece {
  int64_t dest = 0;
  std::optional<int64_t> source; ///< Absent if the piece is filled.
  CopyRuns runs;
};

/// Visits the pieces in order. A gather or scatter reads its `indices`.
void forEachPiece(const Transfer &transfer, const std::byte *indices,
                  const std::function<void(const TransferPiece &)> &visit);

/// Writes `bytes` bytes of the transfer's fill value.
void fillRun(const Transfer &transfer, std::byte *dest, int64_t bytes);

/// Copies a piece. `dest` and `source` point to the byte of its first element
/// at each end.
void movePiece(const Transfer &transfer, const TransferPiece &piece,
               std::byte *dest, const std::byte *source);

/// The same on several threads, if that pays.
void movePiece(const Transfer &transfer, const TransferPiece &piece,
               std::byte *dest, const std::byte *source, Workers &workers);

/// The two halves of a copy between chips, whose elements travel densely. The
/// pointers are to the byte of the transfer's first element. On their way,
/// 4-bit elements are kept in a byte each.
std::vector<std::byte> packSource(const Transfer &transfer,
                                  const std::byte *source);
void landPacked(const Transfer &transfer, std::optional<AluOp> combiner,
                const std::byte *packed, std::byte *dest);

} // namespace tpusim
