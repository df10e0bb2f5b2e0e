#include "compiler/import/layers/Layer.h"

#include <fmt/format.h>

#include <vector>

namespace tpusim {
namespace {

using Shape = std::vector<int64_t>;

/// An op's text up to its types, and the shapes of its tensors.
struct Op {
  std::string text;
  Shape input, weight, result;
};

Op opOf(const Product &product, std::string_view operands) {
  auto [m, n, k] = product;
  return {fmt::format("dot_general {}, contracting_dims = [1] x [0]", operands),
          {m, k},
          {k, n},
          {m, n}};
}

Op opOf(const Convolution &convolution, std::string_view operands) {
  auto [axes, batch, channels, filters, groups] = convolution;
  auto [h, w] = axes;
  return {fmt::format("convolution({}) dim_numbers = [b, 0, 1, f]x[0, 1, i, "
                      "o]->[b, 0, 1, f], "
                      "window = {{stride = [{}, {}], pad = [[{}, {}], [{}, "
                      "{}]], rhs_dilate = [{}, {}]}} "
                      "{{feature_group_count = {}, batch_group_count = 1}}",
                      operands, h.stride, w.stride, h.padBefore, h.padAfter,
                      w.padBefore, w.padAfter, h.dilation, w.dilation, groups),
          {batch, h.input, w.input, channels},
          {h.filter, w.filter, channels / groups, filters},
          {batch, h.output(), w.output(), filters}};
}

/// In MLIR's syntax, without the quotes.
std::string escaped(std::string_view text) {
  std::string spelled;
  for (unsigned char c : text)
    spelled += fmt::format("\\{:02X}", c);
  return spelled;
}

std::string typeOf(const Shape &shape) {
  return fmt::format("tensor<{}xbf16>", fmt::join(shape, "x"));
}

} // namespace

std::string stablehloOf(std::span<const Layer> layers,
                        std::string_view origin) {
  std::vector<std::string> arguments, results, types;
  std::string body;
  for (const Layer &layer : layers) {
    size_t number = results.size();
    Op op = std::visit(
        [&](const auto &work) {
          return opOf(work, fmt::format("%x{0}, %w{0}", number));
        },
        layer.work);
    auto located = [&](std::string_view part) {
      return fmt::format("loc(\"{}{}\"(\"{}\":{}:0))", escaped(layer.name),
                         part, escaped(origin), layer.line);
    };
    arguments.push_back(fmt::format("%x{0}: {1} {2}, %w{0}: {3} {4}", number,
                                    typeOf(op.input), located(".input"),
                                    typeOf(op.weight), located(".weight")));
    results.push_back(fmt::format("%y{}", number));
    types.push_back(typeOf(op.result));
    body += fmt::format("  {} = stablehlo.{} : ({}, {}) -> {} {}\n",
                        results.back(), op.text, typeOf(op.input),
                        typeOf(op.weight), types.back(), located("/layer"));
  }
  return fmt::format(
      "func.func @main({0}) -> ({1}) {{\n{2}  return {3} : {1}\n}}\n",
      fmt::join(arguments, ", "), fmt::join(types, ", "), body,
      fmt::join(results, ", "));
}

} // namespace tpusim
