#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <cstdint>
#include <initializer_list>

namespace tpusim {

using Cycle = int64_t;

/// Both take a non-negative value and a positive unit.
constexpr int64_t ceilDiv(int64_t value, int64_t unit) {
  return (value + unit - 1) / unit;
}
constexpr int64_t roundUp(int64_t value, int64_t unit) {
  return ceilDiv(value, unit) * unit;
}

/// A count, for arithmetic that has fractions.
constexpr double real(int64_t count) { return static_cast<double>(count); }

/// The most dimensions that one instruction can walk.
constexpr int maxRank = 8;

/// Up to `maxRank` extents or strides, outermost first, without allocation.
class Dims {
public:
  Dims() = default;
  Dims(int count, int64_t value) : count(count) { values.fill(value); }
  Dims(std::initializer_list<int64_t> list) {
    for (int64_t value : list)
      append(value);
  }

  void append(int64_t value) {
    assert(count < maxRank);
    values[count++] = value;
  }
  void dropBack() { --count; }

  int size() const { return count; }
  bool empty() const { return count == 0; }
  int64_t &operator[](int index) { return values[index]; }
  int64_t operator[](int index) const { return values[index]; }
  int64_t &back() { return values[count - 1]; }
  int64_t back() const { return values[count - 1]; }
  const int64_t *begin() const { return values.data(); }
  const int64_t *end() const { return values.data() + count; }

  int64_t product() const {
    int64_t result = 1;
    for (int64_t value : *this)
      result *= value;
    return result;
  }

  /// The sum of products over this list's dimensions.
  int64_t dot(const Dims &other) const {
    int64_t result = 0;
    for (int i = 0; i < count; ++i)
      result += values[i] * other[i];
    return result;
  }

  bool operator==(const Dims &other) const {
    return std::ranges::equal(*this, other);
  }

private:
  std::array<int64_t, maxRank> values{};
  int count = 0;
};

/// Calls `visit(index)` for each index of `shape`, in row-major order.
template <typename Visit>
void forEachIndex(const Dims &shape, Visit &&visit) {
  Dims index(shape.size(), 0);
  for (int64_t left = shape.product(); left > 0; --left) {
    visit(index);
    for (int dim = shape.size() - 1; dim >= 0 && ++index[dim] == shape[dim];
         --dim)
      index[dim] = 0;
  }
}

} // namespace tpusim
