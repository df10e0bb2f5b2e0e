#pragma once

#include "sim/arch/Errors.h"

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

} // namespace tpusim
