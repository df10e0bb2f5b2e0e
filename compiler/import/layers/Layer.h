#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <variant>

namespace tpusim {

/// (m x k)(k x n).
struct Product {
  int64_t m = 1, n = 1, k = 1;

  auto operator<=>(const Product &) const = default;
};

/// A convolution in two dimensions, with channels last.
struct Convolution {
  struct Axis {
    int64_t input = 1, filter = 1, stride = 1, dilation = 1;
    int64_t padBefore = 0, padAfter = 0;

    int64_t paddedInput() const { return padBefore + input + padAfter; }
    /// How much of the input one position of the filter covers.
    int64_t window() const { return (filter - 1) * dilation + 1; }
    int64_t output() const { return (paddedInput() - window()) / stride + 1; }

    auto operator<=>(const Axis &) const = default;
  };

  /// The height, and then the width.
  std::array<Axis, 2> axes;
  /// `channels` and `filters` are those of all groups together.
  int64_t batch = 1, channels = 1, filters = 1, groups = 1;

  auto operator<=>(const Convolution &) const = default;
};

/// A row of a table of layers.
struct Layer {
  using Work = std::variant<Product, Convolution>;

  /// The name is unique within the table.
  std::string name;
  size_t line = 0;
  Work work;
};

/// A function in bf16 that takes `NAME.input` and `NAME.weight` for each layer,
/// and returns each one's result. `origin` names the table.
std::string stablehloOf(std::span<const Layer> layers, std::string_view origin);

} // namespace tpusim
