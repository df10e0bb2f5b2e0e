#pragma once

#include "tpusim/Program.h"

namespace tpusim {

/// A program as it lies in the memory of an `Accelerator`: its code, then its
/// inputs, weights, results and temporaries. It works at any address. Its
/// layout is no stored format, so make it anew in each simulation.
class ProgramImage {
public:
  /// Throws for a program that needs several chips.
  explicit ProgramImage(const Program &program);

  /// What the host copies into memory. Inputs, and weights without stored
  /// values, are zero.
  std::span<const std::byte> bytes() const { return contents; }
  /// Where an input, weight or result starts. Throws if there is no such name.
  int64_t offsetOf(std::string_view name) const;

private:
  std::vector<std::byte> contents;
  std::map<std::string, int64_t, std::less<>> offsets;
};

} // namespace tpusim
