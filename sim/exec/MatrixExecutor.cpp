#include "sim/exec/MatrixExecutor.h"

#include "sim/exec/Elements.h"
#include "sim/exec/StridedParts.h"
#include "sim/support/PackedElements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sim/exec/MatrixExecutor.cpp"
#include <hwy/foreach_target.h> // Must precede highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tpusim::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// The MXU's tile is stored as panels of k x `panelColumns` weights. Results
/// are computed in patches of `patchRows` x `panelColumns`, which are small
/// enough for all their sums to stay in the host's SIMD registers.
constexpr int64_t patchRows = 6;
constexpr int64_t panelVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
template <typename T>
using Tag = hn::CappedTag<T, 16>;
constexpr int64_t vectorLanes = hn::MaxLanes(Tag<float>());
constexpr int64_t panelColumns = panelVectors * vectorLanes;
/// Rows converted together, so that a panel is reused while it is in cache.
constexpr int64_t stagedRows = 8 * patchRows;
constexpr int64_t linesAhead = 4;

/// The same as `convert<BFloat16>`, but all in 32 bits, which vectorizes
/// better.
static HWY_INLINE float roundToBf16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  auto magnitude = static_cast<int32_t>(bits & 0x7fffffff);
  uint32_t rounded = bits + 0x7fff + ((bits >> 16) & 1);
  rounded = magnitude > 0x7f800000 ? bits | 0x400000 : rounded;
  return std::bit_cast<float>(rounded &
                              (magnitude < 0x800000 ? 0x80000000 : 0xffff0000));
}

/// The rows of a tile are far apart, so the host would not foresee the next.
static HWY_INLINE void prefetch(const std::byte *start, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += 64)
    __builtin_prefetch(start + at);
}

/// Both have 8 x 8 elements, in rows that are a stride apart.
template <typename T>
HWY_INLINE void transposeSquare(const T *source, int64_t sourceStride, T *dest,
                                int64_t destStride) {
  using Line = T __attribute__((vector_size(32)));
  Line lines[8], pairs[8];
  for (int i = 0; i < 8; ++i)
    std::memcpy(&lines[i], source + i * sourceStride, sizeof(Line));
  for (int i = 0; i < 8; i += 2) {
    pairs[i] = __builtin_shufflevector(lines[i], lines[i + 1], 0, 8, 1, 9, 4,
                                       12, 5, 13);
    pairs[i + 1] = __builtin_shufflevector(lines[i], lines[i + 1], 2, 10, 3, 11,
                                           6, 14, 7, 15);
  }
  for (int i : {0, 1, 4, 5}) {
    int to = i / 4 * 4 + i % 2 * 2;
    lines[to] = __builtin_shufflevector(pairs[i], pairs[i + 2], 0, 1, 8, 9, 4,
                                        5, 12, 13);
    lines[to + 1] = __builtin_shufflevector(pairs[i], pairs[i + 2], 2, 3, 10,
                                            11, 6, 7, 14, 15);
  }
  for (int i = 0; i < 4; ++i) {
    pairs[i] = __builtin_shufflevector(lines[i], lines[i + 4], 0, 1, 2, 3, 8, 9,
                                       10, 11);
    pairs[i + 4] = __builtin_shufflevector(lines[i], lines[i + 4], 4, 5, 6, 7,
                                           12, 13, 14, 15);
  }
  for (int i = 0; i < 8; ++i)
    std::memcpy(dest + i * destStride, &pairs[i], sizeof(Line));
}

template <typename Stored, typename T>
HWY_NOINLINE void convertRow(const std::byte *HWY_RESTRICT source,
                             int64_t count, Part part, T *HWY_RESTRICT dest) {
  auto elementAt = [&](int64_t i) -> T {
    return widen(readAt<Stored>(source + i * sizeof(Stored)));
  };
  if constexpr (std::is_same_v<T, float> && !std::is_same_v<Stored, BFloat16>) {
    if (part == Part::Rounded) {
      for (int64_t i = 0; i < count; ++i)
        dest[i] = roundToBf16(elementAt(i));
      return;
    }
  }
  for (int64_t i = 0; i < count; ++i)
    dest[i] = elementAt(i);
  if constexpr (std::is_same_v<T, float>) {
    if (part == Part::Rounded)
      return;
    for (int64_t i = 0; i < count; ++i) {
      float high = roundToBf16(dest[i]);
      float middle = roundToBf16(dest[i] - high);
      float low = roundToBf16(dest[i] - high - middle);
      float term = part == Part::Middle ? middle : low;
      term = part == Part::High ? high : term;
      dest[i] = __builtin_isfinite(high) ? term : 0;
    }
  }
}

/// Converts the row of `type` at `address` to what the array multiplies: `T` is
/// float for any float type, and int32_t for integers of up to one byte.
template <typename T>
void feedRow(ElementType type, const std::byte *vmem, int64_t address,
             int64_t count, Part part, T *dest) {
  visitStorage(type, [&]<typename Stored>(Stored) {
    constexpr bool isReal = std::is_same_v<RegisterOf<Stored>, float>;
    if constexpr (IsNibble<Stored>)
      for (int64_t i = 0; i < count; ++i)
        dest[i] = static_cast<T>(
            widen(std::bit_cast<Stored>(readPacked(vmem, address + i))));
    else if constexpr (isReal == std::is_same_v<T, float> &&
                       (isReal || sizeof(Stored) == 1))
      convertRow<Stored>(vmem + address, count, part, dest);
    else
      assert(false && "types::matrix has a type that cannot be fed");
  });
}

template <typename T>
HWY_NOINLINE void packWeights(const WeightLoad &load, const std::byte *vmem,
                              int64_t firstColumn, int64_t endColumn,
                              T *HWY_RESTRICT panels, T *HWY_RESTRICT staging) {
  const int64_t depth = load.depth;
  auto feedLine = [&](int64_t line, int64_t first, int64_t count, T *dest) {
    int64_t address =
        load.address + line * load.stride + first * byteSizeOf(load.type);
    if (!isPacked(load.type) &&
        line + linesAhead < (load.transposed ? endColumn : depth))
      prefetch(vmem + address + linesAhead * load.stride,
               count * byteSizeOf(load.type));
    feedRow(load.type, vmem, address, count, load.part, dest);
  };
  if (int64_t whole = endColumn / panelColumns * panelColumns;
      whole < endColumn)
    std::fill_n(panels + whole * depth, depth * panelColumns, 0);

  if (!load.transposed) {
    constexpr int64_t mostColumns = 256;
    std::array<T, mostColumns> line;
    for (int64_t first = firstColumn; first < endColumn; first += mostColumns) {
      int64_t count = std::min(mostColumns, endColumn - first);
      for (int64_t k = 0; k < depth; ++k) {
        feedLine(k, first, count, line.data());
        T *dest = panels + first * depth + k * panelColumns;
        int64_t n = 0;
        for (; n + panelColumns <= count; n += panelColumns)
          std::memcpy(dest + n * depth, &line[n], panelColumns * sizeof(T));
        if (n < count)
          std::copy(&line[n], line.data() + count, dest + n * depth);
      }
    }
    return;
  }
  for (int64_t first = firstColumn; first < endColumn; first += panelColumns) {
    T *panel = panels + first * depth;
    int64_t width = std::min(panelColumns, endColumn - first);
    for (int64_t n = 0; n < width; ++n)
      feedLine(first + n, 0, depth, staging + n * depth);
    int64_t squareDepth = width % 8 == 0 ? depth / 8 * 8 : 0;
    for (int64_t k = 0; k < squareDepth; k += 8)
      for (int64_t n = 0; n < width; n += 8)
        transposeSquare(staging + n * depth + k, depth,
                        panel + k * panelColumns + n, panelColumns);
    for (int64_t k = squareDepth; k < depth; ++k)
      for (int64_t n = 0; n < width; ++n)
        panel[k * panelColumns + n] = staging[n * depth + k];
  }
}

template <typename V>
HWY_INLINE V multiplyAdd(V a, V b, V sum) {
  // The product of two bf16 values is exact in f32, so fusing changes nothing.
  if constexpr (std::is_same_v<hn::TFromV<V>, float>)
    return hn::MulAdd(a, b, sum);
  else
    return hn::Add(hn::Mul(a, b), sum);
}

template <int64_t Rows, int64_t Vectors, typename T>
HWY_NOINLINE void multiplyPatch(const T *rows, const T *panel, int64_t depth,
                                std::byte *const *dests, int64_t destOffset,
                                int64_t width, bool accumulate) {
  const Tag<T> d;
  using V = hn::Vec<Tag<T>>;
  V sums[Rows][Vectors];
  for (auto &row : sums)
    for (V &sum : row)
      sum = hn::Zero(d);

  for (int64_t r = 0; r < Rows; ++r)
    prefetch(dests[r] + destOffset, Vectors * vectorLanes * sizeof(T));

#pragma clang loop unroll_count(4)
  for (int64_t k = 0; k < depth; ++k, panel += panelColumns) {
    V weights[Vectors];
    for (int64_t v = 0; v < Vectors; ++v)
      weights[v] = hn::Load(d, panel + v * vectorLanes);
    for (int64_t r = 0; r < Rows; ++r) {
      V element = hn::Set(d, rows[r * depth + k]);
      for (int64_t v = 0; v < Vectors; ++v)
        sums[r][v] = multiplyAdd(element, weights[v], sums[r][v]);
    }
  }

  bool whole = width == Vectors * vectorLanes;
#pragma clang loop unroll(full)
  for (int64_t r = 0; r < Rows; ++r) {
    std::byte *dest = dests[r] + destOffset;
    T partial[Vectors * vectorLanes];
    T *results = whole ? reinterpret_cast<T *>(dest) : partial;
    if (!whole && accumulate)
      std::memcpy(partial, dest, width * sizeof(T));
    for (int64_t v = 0; v < Vectors; ++v) {
      T *lanes = results + v * vectorLanes;
      hn::StoreU(accumulate ? hn::Add(hn::LoadU(d, lanes), sums[r][v])
                            : sums[r][v],
                 d, lanes);
    }
    if (!whole)
      std::memcpy(dest, partial, width * sizeof(T));
  }
}

template <int64_t Vectors, typename T>
HWY_INLINE void multiplyPanel(const T *rows, int64_t rowCount, const T *panel,
                              int64_t depth, std::byte *const *dests,
                              int64_t destOffset, int64_t width,
                              bool accumulate) {
  int64_t r = 0;
  for (; r + patchRows <= rowCount; r += patchRows)
    multiplyPatch<patchRows, Vectors>(rows + r * depth, panel, depth, dests + r,
                                      destOffset, width, accumulate);
  for (; r + 4 <= rowCount; r += 4)
    multiplyPatch<4, Vectors>(rows + r * depth, panel, depth, dests + r,
                              destOffset, width, accumulate);
  for (; r + 2 <= rowCount; r += 2)
    multiplyPatch<2, Vectors>(rows + r * depth, panel, depth, dests + r,
                              destOffset, width, accumulate);
  if (r < rowCount)
    multiplyPatch<1, Vectors>(rows + r * depth, panel, depth, dests + r,
                              destOffset, width, accumulate);
}

template <typename T>
HWY_NOINLINE void streamRows(const Matmul &matmul, std::byte *vmem,
                             ResultRange range, const T *panels, T *staging) {
  const int64_t depth = matmul.weights.depth;
  std::array<std::byte *, stagedRows> dests;
  int64_t staged = 0;
  auto flush = [&] {
    for (int64_t first = range.firstColumn; first < range.endColumn;
         first += panelColumns) {
      int64_t width = std::min(panelColumns, range.endColumn - first);
      if (width <= vectorLanes)
        multiplyPanel<1>(staging, staged, panels + first * depth, depth,
                         dests.data(), first * sizeof(T), width,
                         matmul.accumulate);
      else
        multiplyPanel<panelVectors>(staging, staged, panels + first * depth,
                                    depth, dests.data(), first * sizeof(T),
                                    width, matmul.accumulate);
    }
    staged = 0;
  };
  forEachIndexFrom(
      range.firstRow, range.endRow, matmul.rows, [&](const Dims &index) {
        int64_t address = matmul.source + matmul.sourceStrides.dot(index);
        if (!isPacked(matmul.type) && !index.empty() &&
            index.back() + linesAhead < matmul.rows.back())
          prefetch(vmem + address + linesAhead * matmul.sourceStrides.back(),
                   depth * byteSizeOf(matmul.type));
        feedRow(matmul.type, vmem, address, depth, matmul.part,
                staging + staged * depth);
        dests[staged++] = vmem + matmul.dest + matmul.destStrides.dot(index);
        if (staged == stagedRows)
          flush();
      });
  flush();
}

static void loadImpl(const WeightLoad &load, const std::byte *vmem,
                     int64_t firstColumn, int64_t endColumn, void *panels,
                     void *staging) {
  if (isFloat(load.type))
    packWeights(load, vmem, firstColumn, endColumn,
                static_cast<float *>(panels), static_cast<float *>(staging));
  else
    packWeights(load, vmem, firstColumn, endColumn,
                static_cast<int32_t *>(panels),
                static_cast<int32_t *>(staging));
}

static void multiplyImpl(const Matmul &matmul, std::byte *vmem,
                         ResultRange range, const void *panels, void *staging) {
  if (isFloat(matmul.type))
    streamRows(matmul, vmem, range, static_cast<const float *>(panels),
               static_cast<float *>(staging));
  else
    streamRows(matmul, vmem, range, static_cast<const int32_t *>(panels),
               static_cast<int32_t *>(staging));
}

} // namespace tpusim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim {

HWY_EXPORT(loadImpl);
HWY_EXPORT(multiplyImpl);

/// No SIMD target has wider panels, or stages more rows.
static constexpr int64_t widest = 64;

static void *reserve(std::vector<MatrixExecutor::Line> &lines,
                     int64_t elements) {
  lines.resize(std::max(lines.size(), elements * sizeof(float) /
                                          sizeof(MatrixExecutor::Line)));
  return lines.data();
}

static void *stagingFor(const WeightLoad &weights) {
  static thread_local std::vector<MatrixExecutor::Line> lines;
  return reserve(lines, weights.depth * widest);
}

void MatrixExecutor::load(const WeightLoad &load, const std::byte *vmem,
                          Workers &workers) {
  void *panels = reserve(weights, load.depth * roundUp(load.columns, widest));
  workers.share(ceilDiv(load.columns, widest), nanosecondsOf(load),
                [&](int64_t first, int64_t end) {
                  HWY_DYNAMIC_DISPATCH(loadImpl)
                  (load, vmem, first * widest,
                   std::min(end * widest, load.columns), panels,
                   stagingFor(load));
                });
}

static bool hasIndependentResults(const Matmul &matmul) {
  Footprint footprint = matmul.footprint();
  return !overlaps(footprint.reads[0], footprint.writes[0]) &&
         areDisjointRuns(matmul.weights.columns * Matmul::resultBytes,
                         matmul.rows, matmul.destStrides);
}

void MatrixExecutor::multiply(const Matmul &matmul, std::byte *vmem,
                              Workers &workers) {
  int64_t rows = matmul.rows.product(), columns = matmul.weights.columns;
  auto compute = [&](ResultRange range) {
    HWY_DYNAMIC_DISPATCH(multiplyImpl)
    (matmul, vmem, range, weights.data(), stagingFor(matmul.weights));
  };
  double nanoseconds = nanosecondsOf(matmul);
  if (!workers.wouldShare(nanoseconds) || !hasIndependentResults(matmul))
    return compute({0, rows, 0, columns});
  // Each range of rows reads the whole tile, which a few rows do not pay for.
  constexpr int64_t leastRows = 24;
  if (rows >= 4 * leastRows || columns <= widest)
    workers.share(ceilDiv(rows, leastRows), nanoseconds,
                  [&](int64_t first, int64_t end) {
                    compute({first * leastRows, std::min(end * leastRows, rows),
                             0, columns});
                  });
  else
    workers.share(
        ceilDiv(columns, widest), nanoseconds, [&](int64_t first, int64_t end) {
          compute({0, rows, first * widest, std::min(end * widest, columns)});
        });
}

} // namespace tpusim
#endif
