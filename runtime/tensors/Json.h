#pragma once

#include "sim/support/Errors.h"

#include <nlohmann/json.hpp>

namespace tpusim {

/// Refuses nesting that would overflow the stack of whoever copies the result.
inline nlohmann::json parseJson(std::string_view text) {
  constexpr int maxDepth = 32;
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    inString ^= c == '"';
    if (inString)
      i += c == '\\' ? 1 : 0;
    else if (c == ']' || c == '}')
      --depth;
    else if ((c == '[' || c == '{') && ++depth > maxDepth)
      throw badInput("brackets are nested more than {} deep", maxDepth);
  }
  return nlohmann::json::parse(text);
}

/// A size or a number of cycles. `get<int64_t>` would take any number, and cut
/// or overflow it; the bound leaves room to add counts up.
inline int64_t countOf(const nlohmann::json &value, std::string_view name) {
  constexpr uint64_t mostCount = uint64_t{1} << 53;
  if (!value.is_number_unsigned() || value.get<uint64_t>() > mostCount)
    throw badInput("'{}' takes whole numbers from 0 to 2^53, not {:.40}", name,
                   value.dump());
  return value.get<int64_t>();
}

} // namespace tpusim
