#pragma once

#include <cstdint>

namespace tpusim {

/// Whether a timing-only run knows a value, and if not, why not. A positive
/// origin means that the value depends on one buffer that has no values, whose
/// index is the origin less one.
using Origin = int32_t;
constexpr Origin known = 0;
/// It depends on several buffers that have no values, or nothing has written
/// it.
constexpr Origin tensorData = -1;
/// It differs among the chips that the simulated one stands for.
constexpr Origin otherChips = -2;
/// The run saved itself the work of computing it.
constexpr Origin skipped = -3;

/// Whether no run with the same inputs could know the value.
constexpr bool isLacking(Origin origin) {
  return origin > 0 || origin == tensorData;
}

/// The origin of a value that depends on two others.
constexpr Origin merge(Origin a, Origin b) {
  if (isLacking(a) && isLacking(b))
    return a == b ? a : tensorData;
  if (isLacking(a) || isLacking(b))
    return isLacking(a) ? a : b;
  return a == known || b == skipped ? b : a;
}

} // namespace tpusim
