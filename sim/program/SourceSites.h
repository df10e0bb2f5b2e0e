#pragma once

#include "sim/program/Executable.h"

#include <unordered_map>

namespace tpusim {

/// The source lines of the instructions in custom kernels, from their notes.
/// Instructions of one unit that come from the same lines are one *site*, and
/// the model counts the cycles of each site. Site 0 is all other instructions.
class SourceSites {
public:
  enum class Unit : uint8_t { Mxu, Vector, Memory };
  struct Site {
    Unit unit = Unit::Memory;
    /// A vector loop may hold several lines. Each has the number of its
    /// operations there.
    std::map<std::string, int64_t> lines;

    auto operator<=>(const Site &) const = default;
  };

  explicit SourceSites(const Executable &executable);

  /// It is 0 if the program has no site but 0.
  size_t count() const { return sites.size() > 1 ? sites.size() : 0; }
  const Site &operator[](size_t site) const { return sites[site]; }
  uint32_t siteOf(size_t instruction) const {
    auto found = numbers.find(instruction);
    return found == numbers.end() ? 0 : found->second;
  }

private:
  std::vector<Site> sites = {Site()};
  std::unordered_map<size_t, uint32_t> numbers;
};

} // namespace tpusim
