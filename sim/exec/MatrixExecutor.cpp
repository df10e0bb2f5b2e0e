#include "sim/exec/MatrixExecutor.h"

#include "sim/exec/Elements.h"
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

static HWY_INLINE float roundToBf16(float value) {
  return widen(convert<BFloat16>(value));
}

template <typename Stored, typename T>
HWY_NOINLINE void convertRow(const std::byte *HWY_RESTRICT source,
                             int64_t count, Part part, T *HWY_RESTRICT dest) {
  for (int64_t i = 0; i < count; ++i) {
    dest[i] = widen(readAt<Stored>(source + i * sizeof(Stored)));
    if constexpr (std::is_same_v<T, float> && !std::is_same_v<Stored, BFloat16>)
      dest[i] = part == Part::Rounded ? roundToBf16(dest[i]) : dest[i];
  }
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
                              T *HWY_RESTRICT panels, T *HWY_RESTRICT staging) {
  const int64_t start = load.address;
  const int64_t depth = load.depth;
  for (int64_t first = 0; first < load.columns; first += panelColumns) {
    T *panel = panels + first * depth;
    int64_t width = std::min(panelColumns, load.columns - first);
    if (width < panelColumns)
      std::fill_n(panel, depth * panelColumns, 0);
    if (!load.transposed) {
      for (int64_t k = 0; k < depth; ++k)
        feedRow(load.type, vmem,
                start + k * load.stride + first * byteSizeOf(load.type), width,
                load.part, panel + k * panelColumns);
      continue;
    }
    for (int64_t n = 0; n < width; ++n)
      feedRow(load.type, vmem, start + (first + n) * load.stride, depth,
              load.part, staging + n * depth);
    for (int64_t k = 0; k < depth; ++k)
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
  for (; r + 2 <= rowCount; r += 2)
    multiplyPatch<2, Vectors>(rows + r * depth, panel, depth, dests + r,
                              destOffset, width, accumulate);
  if (r < rowCount)
    multiplyPatch<1, Vectors>(rows + r * depth, panel, depth, dests + r,
                              destOffset, width, accumulate);
}

template <typename T>
HWY_NOINLINE void streamRows(const Matmul &matmul, std::byte *vmem,
                             const T *panels, T *staging) {
  const int64_t depth = matmul.weights.depth;
  const int64_t columns = matmul.weights.columns;
  std::array<std::byte *, stagedRows> dests;
  int64_t staged = 0;
  auto flush = [&] {
    for (int64_t first = 0; first < columns; first += panelColumns) {
      int64_t width = std::min(panelColumns, columns - first);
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
  forEachIndex(matmul.rows, [&](const Dims &index) {
    feedRow(matmul.type, vmem, matmul.source + matmul.sourceStrides.dot(index),
            depth, matmul.part, staging + staged * depth);
    dests[staged++] = vmem + matmul.dest + matmul.destStrides.dot(index);
    if (staged == stagedRows)
      flush();
  });
  flush();
}

static void loadImpl(const WeightLoad &load, const std::byte *vmem,
                     void *panels, void *staging) {
  if (isFloat(load.type))
    packWeights(load, vmem, static_cast<float *>(panels),
                static_cast<float *>(staging));
  else
    packWeights(load, vmem, static_cast<int32_t *>(panels),
                static_cast<int32_t *>(staging));
}

static void multiplyImpl(const Matmul &matmul, std::byte *vmem,
                         const void *panels, void *staging) {
  if (isFloat(matmul.type))
    streamRows(matmul, vmem, static_cast<const float *>(panels),
               static_cast<float *>(staging));
  else
    streamRows(matmul, vmem, static_cast<const int32_t *>(panels),
               static_cast<int32_t *>(staging));
}

} // namespace tpusim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim {

HWY_EXPORT(loadImpl);
HWY_EXPORT(multiplyImpl);

void MatrixExecutor::load(const WeightLoad &load, const std::byte *vmem) {
  // No SIMD target has wider panels, or stages more rows.
  constexpr int64_t widest = 64;
  auto reserve = [&](std::vector<Line> &lines, int64_t columns) {
    size_t count = load.depth * columns * sizeof(float) / sizeof(Line);
    lines.resize(std::max(lines.size(), count));
  };
  reserve(weights, roundUp(load.columns, widest));
  reserve(staging, widest);
  HWY_DYNAMIC_DISPATCH(loadImpl)(load, vmem, weights.data(), staging.data());
}

void MatrixExecutor::multiply(const Matmul &matmul, std::byte *vmem) {
  HWY_DYNAMIC_DISPATCH(multiplyImpl)
  (matmul, vmem, weights.data(), staging.data());
}

} // namespace tpusim
#endif
