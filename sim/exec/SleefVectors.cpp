/// Compiled once for each vector width. SLEEF takes its arguments in vector
/// registers, and Clang passes them there only if the whole file is compiled
/// for that width: Highway's target attributes are not enough.

#include "sim/exec/Sleef.h"

#include <sleef.h>

#ifdef __AVX512F__
#define SLEEF_NAME(name, accuracy)                                             \
  Sleef_cinz_##name##16_##accuracy##avx512fnofma
#define INTRINSIC(name) _mm512_##name
constexpr int width = 16;
#else
#define SLEEF_NAME(name, accuracy) Sleef_cinz_##name##8_##accuracy##avx
#define INTRINSIC(name) _mm256_##name
constexpr int width = 8;
#endif

namespace tpusim {

template <>
void computeSleefVectors<width>(AluOp op, float *dest, const float *a,
                                const float *b, int64_t count) {
#define LOAD(lanes) INTRINSIC(loadu_ps)((lanes) + i)
#define MAP_LANES(op, call)                                                    \
  case AluOp::op:                                                              \
    for (int64_t i = 0; i < count; i += width)                                 \
      INTRINSIC(storeu_ps)(dest + i, call);                                    \
    return;
#define MAP_UNARY(op, name, accuracy)                                          \
  MAP_LANES(                                                                   \
      op, passingOnNan(SLEEF_NAME(name, accuracy)(LOAD(a)), LOAD(a), LOAD(a)))
#define MAP_BINARY(op, name, accuracy)                                         \
  MAP_LANES(op, passingOnNan(SLEEF_NAME(name, accuracy)(LOAD(a), LOAD(b)),     \
                             LOAD(a), LOAD(b)))
  switch (op) {
    TPUSIM_UNARY_SLEEF_FUNCTIONS(MAP_UNARY)
    TPUSIM_BINARY_SLEEF_FUNCTIONS(MAP_BINARY)
  default:
    return;
  }
}

} // namespace tpusim
