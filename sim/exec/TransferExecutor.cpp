#include "sim/exec/TransferExecutor.h"

#include "sim/exec/Elements.h"
#include "sim/exec/ScalarExecutor.h"
#include "sim/exec/StridedParts.h"
#include "sim/support/PackedElements.h"

namespace tpusim {

void forEachPiece(const Transfer &transfer, const std::byte *indices,
                  const std::function<void(const TransferPiece &)> &visit) {
  const Dims &destStrides = transfer.dest.strides;
  const Dims &sourceStrides = transfer.source.strides;
  auto emit = [&](const Dims &shape, int64_t dest,
                  std::optional<int64_t> source) {
    if (shape.product() > 0)
      visit({dest, source,
             CopyRuns::of(byteSizeOf(transfer.type), shape, destStrides,
                          source ? sourceStrides : destStrides)});
  };
  Dims shape = transfer.shape;
  int64_t dest = transfer.dest.address;
  int64_t source = transfer.source.address;

  if (transfer.opcode == Opcode::DmaCopy) {
    Dims copied = transfer.copiedShape();
    for (int dim = 0; dim < shape.size(); ++dim) {
      int64_t low = std::min(transfer.padLow[dim], shape[dim]);
      int64_t high = shape[dim] - low - copied[dim];
      shape[dim] = low;
      emit(shape, dest, std::nullopt);
      dest += low * destStrides[dim];
      shape[dim] = high;
      emit(shape, dest + copied[dim] * destStrides[dim], std::nullopt);
      shape[dim] = copied[dim];
    }
    emit(shape, dest, source);
    return;
  }

  shape[0] = 1;
  for (int64_t i = 0; i < transfer.shape[0]; ++i) {
    auto index = readAt<int64_t>(indices + i * Transfer::indexBytes);
    bool valid = index >= 0 && index < transfer.limit;
    if (transfer.opcode == Opcode::DmaGather)
      emit(shape, dest + i * destStrides[0],
           valid ? std::optional(source + index * sourceStrides[0])
                 : std::nullopt);
    else if (valid)
      emit(shape, dest + index * destStrides[0], source + i * sourceStrides[0]);
  }
}

void fillRun(const Transfer &transfer, std::byte *dest, int64_t bytes) {
  if (transfer.fill == 0) {
    std::memset(dest, 0, bytes);
    return;
  }
  storeScalar(transfer.type, dest, transfer.fill);
  for (int64_t done = byteSizeOf(transfer.type); done < bytes; done *= 2)
    std::memcpy(dest + done, dest, std::min(done, bytes - done));
}

/// `Bytes` is 0 when the length of a run is not known at compile time.
template <int64_t Bytes>
static void copyRuns(const CopyRuns &runs, std::byte *dest,
                     const std::byte *source) {
  if (runs.counts.empty()) {
    std::memmove(dest, source, runs.runBytes);
    return;
  }
  Dims outer = runs.counts;
  outer.dropBack();
  const int64_t count = runs.counts.back();
  const int64_t destStep = runs.destStrides.back();
  const int64_t sourceStep = runs.sourceStrides.back();
  forEachIndex(outer, [&](const Dims &index) {
    std::byte *to = dest + index.dot(runs.destStrides);
    const std::byte *from = source + index.dot(runs.sourceStrides);
    for (int64_t i = 0; i < count; ++i)
      std::memmove(to + i * destStep, from + i * sourceStep,
                   Bytes != 0 ? Bytes : runs.runBytes);
  });
}

/// Like `movePiece`, for a packed type.
static void movePackedPiece(const Transfer &transfer,
                            const TransferPiece &piece, std::byte *dest,
                            const std::byte *source) {
  const CopyRuns &runs = piece.runs;
  forEachIndex(runs.counts, [&](const Dims &index) {
    int64_t to = (piece.dest & 1) + index.dot(runs.destStrides);
    if (piece.source)
      return copyPacked(dest, to, source,
                        (*piece.source & 1) + index.dot(runs.sourceStrides),
                        runs.runBytes);
    for (int64_t i = 0; i < runs.runBytes; ++i)
      writePacked(dest, to + i, static_cast<std::byte>(transfer.fill));
  });
}

void movePiece(const Transfer &transfer, const TransferPiece &piece,
               std::byte *dest, const std::byte *source) {
  const CopyRuns &runs = piece.runs;
  if (isPacked(transfer.type))
    movePackedPiece(transfer, piece, dest, source);
  else if (!piece.source)
    forEachIndex(runs.counts, [&](const Dims &index) {
      fillRun(transfer, dest + index.dot(runs.destStrides), runs.runBytes);
    });
  else if (runs.runBytes == 2)
    copyRuns<2>(runs, dest, source);
  else if (runs.runBytes == 4)
    copyRuns<4>(runs, dest, source);
  else
    copyRuns<0>(runs, dest, source);
}

void movePiece(const Transfer &transfer, const TransferPiece &piece,
               std::byte *dest, const std::byte *source, Workers &workers) {
  const CopyRuns &runs = piece.runs;
  double nanoseconds =
      real(runs.counts.product()) * (1 + real(runs.runBytes) / 10);
  if (!workers.wouldShare(nanoseconds) || isPacked(transfer.type) ||
      !areDisjointRuns(runs.runBytes, runs.counts, runs.destStrides))
    return movePiece(transfer, piece, dest, source);

  // It is cut along its outermost dimension, or else within its only run.
  auto dim = static_cast<int>(
      std::ranges::find_if(runs.counts,
                           [](int64_t count) { return count > 1; }) -
      runs.counts.begin());
  bool isOneRun = dim == runs.counts.size();
  int64_t bytes = byteSizeOf(transfer.type);
  int64_t destStep = isOneRun ? bytes : runs.destStrides[dim];
  int64_t sourceStep = isOneRun ? bytes : runs.sourceStrides[dim];
  workers.share(isOneRun ? runs.runBytes / bytes : runs.counts[dim],
                nanoseconds, [&](int64_t first, int64_t end) {
                  TransferPiece part = piece;
                  if (isOneRun)
                    part.runs.runBytes = (end - first) * bytes;
                  else
                    part.runs.counts[dim] = end - first;
                  movePiece(transfer, part, dest + first * destStep,
                            source ? source + first * sourceStep : nullptr);
                });
}

std::vector<std::byte> packSource(const Transfer &transfer,
                                  const std::byte *source) {
  int64_t bytes = byteSizeOf(transfer.type);
  std::vector<std::byte> packed(transfer.shape.product() * bytes);
  if (isPacked(transfer.type)) {
    std::byte *next = packed.data();
    forEachIndex(transfer.shape, [&](const Dims &index) {
      *next++ = readPacked(source, (transfer.source.address & 1) +
                                       index.dot(transfer.source.strides));
    });
    return packed;
  }
  copyRuns<0>(CopyRuns::of(bytes, transfer.shape,
                           denseStrides(transfer.shape, bytes),
                           transfer.source.strides),
              packed.data(), source);
  return packed;
}

void landPacked(const Transfer &transfer, std::optional<AluOp> combiner,
                const std::byte *packed, std::byte *dest) {
  ElementType type = transfer.type;
  auto combine = [&](std::byte *to, const std::byte *from) {
    storeScalar(
        type, to,
        computeScalar(
            {combiner.value_or(AluOp::Mov), registerTypeOf(type)},
            {loadScalar(type, combiner ? to : from), loadScalar(type, from)}));
  };
  if (isPacked(type))
    return forEachIndex(transfer.shape, [&](const Dims &index) {
      int64_t to =
          (transfer.dest.address & 1) + index.dot(transfer.dest.strides);
      std::byte element = readPacked(dest, to);
      combine(&element, packed++);
      writePacked(dest, to, element);
    });
  int64_t bytes = byteSizeOf(type);
  CopyRuns runs = CopyRuns::of(bytes, transfer.shape, transfer.dest.strides,
                               denseStrides(transfer.shape, bytes));
  if (!combiner)
    return copyRuns<0>(runs, dest, packed);
  forEachIndex(runs.counts, [&](const Dims &index) {
    std::byte *to = dest + index.dot(runs.destStrides);
    const std::byte *from = packed + index.dot(runs.sourceStrides);
    for (int64_t at = 0; at < runs.runBytes; at += bytes)
      combine(to + at, from + at);
  });
}

} // namespace tpusim
