#pragma once

#include "sim/isa/Region.h"
#include "sim/model/timeline/Origin.h"

#include <map>
#include <optional>
#include <vector>

namespace tpusim {

/// The origin of each byte of one memory, kept as ranges of equal origins. An
/// access within one such range takes one look-up, however it is strided.
class OriginMap {
public:
  struct Range {
    int64_t start, end;
    Origin origin;
  };

  explicit OriginMap(Origin everywhere) : starts{{INT64_MIN, everywhere}} {}

  /// The origin of all the bytes from `start` up to `end`, if they have the
  /// same one.
  std::optional<Origin> findUniform(int64_t start, int64_t end) const;
  /// Cuts those bytes into ranges of one origin each.
  std::vector<Range> rangesIn(int64_t start, int64_t end) const;
  /// The origin of a value that depends on all the bytes of a region.
  Origin of(const Region &region) const;

  void set(const Range &range);
  void set(const Region &region, Origin origin);
  /// Gives every known byte this origin instead. That is the effect of a write
  /// to an unknown address.
  void forgetKnown(Origin origin);

private:
  /// Each range lasts until the next one starts, which has another origin.
  std::map<int64_t, Origin> starts;
  bool mayHaveKnown = starts.begin()->second == known;
};

} // namespace tpusim
