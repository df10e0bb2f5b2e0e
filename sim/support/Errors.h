#pragma once

#include "tpusim/Error.h"

#include <fmt/format.h>

#include <span>
#include <string_view>

namespace tpusim {

template <typename... Args>
Error badInput(fmt::format_string<Args...> format, Args &&...args) {
  return {Error::Kind::BadInput,
          fmt::format(format, std::forward<Args>(args)...)};
}

template <typename... Args>
Error fault(fmt::format_string<Args...> format, Args &&...args) {
  return {Error::Kind::Fault, fmt::format(format, std::forward<Args>(args)...)};
}

/// Calls `action`, and puts `place` before the message of an error it throws.
template <typename Action>
decltype(auto) at(std::string_view place, Action &&action) {
  try {
    return action();
  } catch (const Error &error) {
    throw Error(error.kind(), fmt::format("{}: {}", place, error.what()));
  }
}

/// Returns "; did you mean 'x'?" for the nearest candidate, or "" if none is
/// near.
std::string suggestion(std::string_view word,
                       std::span<const std::string_view> candidates);

} // namespace tpusim
