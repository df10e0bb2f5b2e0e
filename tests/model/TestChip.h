#pragma once

/// A chip with round numbers, on which cycles can be counted by hand.

#include "tpusim/Program.h"

#include <string>

namespace tpusim::testing {

/// `settings` are `KEY=VALUE` changes to it.
Program assembleForTestChip(const std::string &text,
                            const std::vector<std::string> &settings = {});

/// Runs `text` and then `halt` with values, and checks that a timing-only run
/// counts the same.
Result run(const std::string &text, const NamedTensors &inputs = {},
           const std::vector<std::string> &settings = {});

inline int64_t cyclesOf(const std::string &text,
                        const std::vector<std::string> &settings = {}) {
  return run(text, {}, settings).counters.cycles;
}

template <typename T>
Tensor tensorOf(ElementType element, const std::vector<T> &values) {
  return Tensor::copyOf({element, {std::ssize(values)}}, values);
}

} // namespace tpusim::testing
