#include "sim/support/Errors.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace tpusim {

static size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      size_t replaced = diagonal + (letter != to[i - 1]);
      diagonal = std::exchange(
          row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

std::string suggestion(std::string_view word,
                       std::span<const std::string_view> candidates) {
  std::string_view nearest;
  size_t least = word.size() / 2 + 1;
  for (std::string_view candidate : candidates) {
    size_t distance = editDistance(word, candidate);
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "" : fmt::format("; did you mean '{}'?", nearest);
}

} // namespace tpusim
