#include "sim/program/Labels.h"

#include <algorithm>

namespace tpusim {

static std::string lowered(std::string_view name) {
  std::string text(name);
  for (char &c : text)
    c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

static bool namesAttention(std::string_view name) {
  std::string text = lowered(name);
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"attention", "attn", "mha",
                                              "mqa"},
      [&](std::string_view word) { return text.find(word) != text.npos; });
}

/// A normal distribution is none.
static bool namesNormalization(std::string_view name) {
  std::string text = lowered(name);
  size_t at = text.rfind("norm");
  return at != text.npos && (!text.substr(at).starts_with("normal") ||
                             text.substr(at).starts_with("normaliz"));
}

WorkKind kindOf(const KernelLabel &label, std::string_view operation) {
  using enum WorkKind;
  if (label.kind == Unspecified && label.isCustom)
    return namesAttention(label.name) ? Attention : Custom;
  // Only the innermost module says what its own operations are for.
  std::string_view module = label.module;
  module.remove_prefix(module.find_last_of("./") + 1);
  bool isVectorWork = label.kind == Elementwise || label.kind == Reduction;
  if (isVectorWork &&
      (namesNormalization(operation) || namesNormalization(module)))
    return Normalization;
  bool isBatched = !label.product.empty() && label.product.front() > 1;
  if (((isVectorWork || isBatched) && namesAttention(operation)) ||
      (label.kind == Dense && isBatched && namesAttention(module)))
    return Attention;
  if (label.kind != Unspecified)
    return label.kind;
  switch (label.tier) {
  case Tier::Unspecified:
    return Unspecified;
  case Tier::Matrix:
    return Dense;
  case Tier::Dma:
    return Movement;
  case Tier::Collective:
    return Communication;
  default:
    return Other;
  }
}

} // namespace tpusim
