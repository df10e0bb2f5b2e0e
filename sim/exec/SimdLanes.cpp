#include "sim/exec/SimdLanes.h"

#include "sim/exec/Arithmetic.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sim/exec/SimdLanes.cpp"
#include <hwy/foreach_target.h> // Must precede highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tpusim::HWY_NAMESPACE {

static void computeSleefLanes(AluOp op, float *dest, const float *a,
                              const float *b, int64_t count) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  computeSleefVectors<HWY_LANES(float)>(op, dest, a, b, count);
#else
  for (int64_t i = 0; i < count; ++i)
    dest[i] = computeSleefFunction(op, a[i], b ? b[i] : 0);
#endif
}

/// The lane-by-lane loops below are vectorized by the compiler, for the target
/// that Highway has switched on.
template <typename Function, typename R, typename... Args, size_t... Index>
HWY_NOINLINE void
mapLanes(R (* /*signature*/)(Args...),
         std::index_sequence<Index...> /*indices*/, std::byte *dest,
         std::array<const std::byte *, 3> sources, int64_t count) {
#pragma clang loop vectorize(assume_safety)
  for (int64_t i = 0; i < count; ++i)
    writeAt<R>(dest + i * sizeof(R),
               Function()(readAt<Args>(sources[Index] + i * sizeof(Args))...));
}

template <typename R, typename... Args>
auto indicesOf(R (* /*signature*/)(Args...)) {
  return std::index_sequence_for<Args...>();
}

static void computeImpl(const TypedAluOp &alu, std::byte *dest,
                        const std::array<const std::byte *, 3> &sources,
                        int64_t count) {
  if (isSleefFunction(alu.op))
    return computeSleefLanes(alu.op, reinterpret_cast<float *>(dest),
                             reinterpret_cast<const float *>(sources[0]),
                             reinterpret_cast<const float *>(sources[1]),
                             count);
  visitAlu(alu, [&]<typename Function>(Function function) {
    mapLanes<Function>(+function, indicesOf(+function), dest, sources, count);
  });
}

template <typename Stored>
HWY_NOINLINE void loadPlane(RegisterOf<Stored> *HWY_RESTRICT lanes,
                            LanePlane plane) {
  for (int64_t row = 0; row < plane.rows; ++row, lanes += plane.columns) {
    const std::byte *start = plane.start + row * plane.rowStride;
    if (plane.columnStride == sizeof(Stored)) {
      for (int64_t i = 0; i < plane.columns; ++i)
        lanes[i] = widen(readAt<Stored>(start + i * sizeof(Stored)));
    } else if (plane.columnStride == 0) {
      auto value = widen(readAt<Stored>(start));
      for (int64_t i = 0; i < plane.columns; ++i)
        lanes[i] = value;
    } else {
      for (int64_t i = 0; i < plane.columns; ++i)
        lanes[i] = widen(readAt<Stored>(start + i * plane.columnStride));
    }
  }
}

template <typename Stored, bool Flushes = false>
HWY_NOINLINE void storePlane(const RegisterOf<Stored> *HWY_RESTRICT lanes,
                             LanePlane plane) {
  auto stored = [](RegisterOf<Stored> value) {
    return Flushes ? convert<Stored>(value) : narrow<Stored>(value);
  };
  for (int64_t row = 0; row < plane.rows; ++row, lanes += plane.columns) {
    std::byte *start = plane.start + row * plane.rowStride;
    if (plane.columnStride == sizeof(Stored)) {
      for (int64_t i = 0; i < plane.columns; ++i)
        writeAt(start + i * sizeof(Stored), stored(lanes[i]));
    } else {
      for (int64_t i = 0; i < plane.columns; ++i)
        writeAt(start + i * plane.columnStride, stored(lanes[i]));
    }
  }
}

template <typename T, typename Combine>
HWY_INLINE T foldRow(const T *lanes, int64_t count, Combine combine) {
  T result = lanes[0];
  int64_t i = 1;
  if (count >= laneGroup) {
    std::array<T, laneGroup> partial;
    std::memcpy(partial.data(), lanes, sizeof(partial));
    for (i = laneGroup; i + laneGroup <= count; i += laneGroup)
      for (int64_t j = 0; j < laneGroup; ++j)
        partial[j] = combine(partial[j], lanes[i + j]);
    for (int64_t half = laneGroup / 2; half > 0; half /= 2)
      for (int64_t j = 0; j < half; ++j)
        partial[j] = combine(partial[j], partial[j + half]);
    result = partial[0];
  }
  for (; i < count; ++i)
    result = combine(result, lanes[i]);
  return result;
}

template <typename Stored, typename Combine>
HWY_NOINLINE void reducePlane(const RegisterOf<Stored> *HWY_RESTRICT lanes,
                              LanePlane plane) {
  auto update = [](std::byte *address, RegisterOf<Stored> value) {
    writeAt(address,
            narrow<Stored>(Combine()(widen(readAt<Stored>(address)), value)));
  };
  for (int64_t row = 0; row < plane.rows; ++row, lanes += plane.columns) {
    std::byte *start = plane.start + row * plane.rowStride;
    if (plane.columnStride == 0) {
      update(start, foldRow(lanes, plane.columns, Combine()));
    } else if (plane.columnStride == sizeof(Stored)) {
      for (int64_t i = 0; i < plane.columns; ++i)
        update(start + i * sizeof(Stored), lanes[i]);
    } else {
      for (int64_t i = 0; i < plane.columns; ++i)
        update(start + i * plane.columnStride, lanes[i]);
    }
  }
}

static void loadImpl(ElementType type, std::byte *lanes,
                     const LanePlane &plane) {
  visitStorage(type, [&]<typename Stored>(Stored) {
    loadPlane<Stored>(reinterpret_cast<RegisterOf<Stored> *>(lanes), plane);
  });
}

static void storeImpl(ElementType type, const std::byte *lanes,
                      const LanePlane &plane, bool flushes) {
  if (flushes && type == ElementType::BF16)
    return storePlane<BFloat16, true>(reinterpret_cast<const float *>(lanes),
                                      plane);
  if (flushes && type == ElementType::F8E5M2)
    return storePlane<Float8E5M2, true>(reinterpret_cast<const float *>(lanes),
                                        plane);
  visitStorage(type, [&]<typename Stored>(Stored) {
    storePlane<Stored>(reinterpret_cast<const RegisterOf<Stored> *>(lanes),
                       plane);
  });
}

static void reduceImpl(AluOp combiner, ElementType type, const std::byte *lanes,
                       const LanePlane &plane) {
  visitStorage(type, [&]<typename Stored>(Stored) {
    using T = RegisterOf<Stored>;
    visitCombiner<T>(combiner, [&]<typename Combine>(Combine) {
      reducePlane<Stored, Combine>(reinterpret_cast<const T *>(lanes), plane);
    });
  });
}

} // namespace tpusim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim {

HWY_EXPORT(computeImpl);
HWY_EXPORT(loadImpl);
HWY_EXPORT(storeImpl);
HWY_EXPORT(reduceImpl);

void computeLanes(const TypedAluOp &alu, std::byte *dest,
                  const std::array<const std::byte *, 3> &sources,
                  int64_t count) {
  HWY_DYNAMIC_DISPATCH(computeImpl)(alu, dest, sources, count);
}

void loadLanes(ElementType type, std::byte *lanes, const LanePlane &plane) {
  HWY_DYNAMIC_DISPATCH(loadImpl)(type, lanes, plane);
}

void storeLanes(ElementType type, const std::byte *lanes,
                const LanePlane &plane, bool flushes) {
  HWY_DYNAMIC_DISPATCH(storeImpl)(type, lanes, plane, flushes);
}

void reduceLanes(AluOp combiner, ElementType type, const std::byte *lanes,
                 const LanePlane &plane) {
  HWY_DYNAMIC_DISPATCH(reduceImpl)(combiner, type, lanes, plane);
}

} // namespace tpusim
#endif
