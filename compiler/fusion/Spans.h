#pragma once

/// The arithmetic of spans, written once for two users. Tiling runs it on
/// `Scalars`, which builds the code that the chip executes. The cost model runs
/// it on `Integers`, which computes the same numbers at once.

#include "compiler/fusion/Liveness.h"

namespace tpuc {

/// As much of the interface of `Scalars` as spans need.
struct Integers {
  static int64_t index(int64_t a) { return a; }
  static int64_t add(int64_t a, int64_t b) { return a + b; }
  static int64_t sub(int64_t a, int64_t b) { return a - b; }
  static int64_t mul(int64_t a, int64_t b) { return a * b; }
  static int64_t div(int64_t a, int64_t b) { return a / b; }
  static int64_t min(int64_t a, int64_t b) { return std::min(a, b); }
  static int64_t max(int64_t a, int64_t b) { return std::max(a, b); }
  static bool less(int64_t a, int64_t b) { return a < b; }
  static int64_t select(bool holds, int64_t a, int64_t b) {
    return holds ? a : b;
  }
};

template <typename Math>
class Spans {
public:
  using Number = decltype(std::declval<Math>().index(0));
  /// From `first` to below `end`. It is empty unless `first` is the smaller.
  struct Span {
    Number first, end;
  };
  /// For each variable but the live dimension and the quotients, its least and
  /// its greatest value.
  using Box = llvm::SmallDenseMap<size_t, std::pair<Number, Number>, 8>;

  Spans(const Math &math, const Liveness &live) : s(math), live(live) {}

  /// An empty span from which `hull` can start.
  Span nothing() const { return {s.index(live.extent), s.index(0)}; }
  Span everything() const { return {s.index(0), s.index(live.extent)}; }
  Span hull(Span a, Span b) const {
    return {s.min(a.first, b.first), s.max(a.end, b.end)};
  }
  Span common(Span a, Span b) const {
    return {s.max(a.first, b.first), s.min(a.end, b.end)};
  }

  /// Contains each index at which some point of the box lies in one of `sets`.
  /// Only the indices `within` count, if that is given.
  Span touching(ArrayRef<IndexSet> sets, const Box &box,
                std::optional<Span> within = {}) const {
    std::optional<Span> all;
    for (const IndexSet &set : sets) {
      Span one = solve(set, box, /*forAllPoints=*/false);
      if (within)
        one = common(one, *within);
      auto exists = s.less(one.first, one.end);
      one = {s.select(exists, one.first, s.index(live.extent)),
             s.select(exists, one.end, s.index(0))};
      all = all ? hull(*all, one) : one;
    }
    return all ? *all : nothing();
  }

  /// The indices at which the whole box lies in `set`.
  Span covered(const IndexSet &set, const Box &box) const {
    return solve(set, box, /*forAllPoints=*/true);
  }

  /// Cuts a span to the indices below `size`, and widens it to whole units. An
  /// empty one gets a unit too, so that every result is started and finished.
  Span widened(Span span, Number size) const {
    Number first = roundDown(s.max(s.min(span.first, s.add(size, -1)), 0));
    Number end = roundUp(s.max(span.end, s.add(first, 1)));
    return {first, s.min(end, size)};
  }

  /// The whole units of `span` that lie in `outer`, which `widened` made. Even
  /// if there are none, the result lies within `outer` and does not run
  /// backward.
  Span narrowed(Span span, Span outer) const {
    Number first = s.min(roundUp(s.max(span.first, outer.first)), outer.end);
    Number end = s.select(s.less(span.end, outer.end),
                          roundDown(s.max(span.end, 0)), outer.end);
    return {first, s.max(end, first)};
  }

private:
  Number roundDown(Number a) const {
    return s.mul(s.div(a, live.unit), live.unit);
  }
  Number roundUp(Number a) const { return roundDown(s.add(a, live.unit - 1)); }

  /// A lower bound of `value` in the box if `isLeast`, and else an upper one.
  Number extremeOf(const Linear &value, const Box &box, bool isLeast) const {
    Number sum = s.index(value.constant);
    for (auto [variable, factor] : llvm::enumerate(value.coefficients())) {
      if (factor == 0)
        continue;
      bool takesLeast = (factor > 0) == isLeast;
      const auto *quotient = live.space.findQuotient(variable);
      Number term = quotient
                        ? s.div(extremeOf(quotient->dividend, box, takesLeast),
                                quotient->divisor)
                    : takesLeast ? box.at(variable).first
                                 : box.at(variable).second;
      sum = s.add(s.mul(term, factor), sum);
    }
    return sum;
  }

  /// Each bound is `factor * index + rest >= 0`, where the rest is taken at the
  /// corner of the box that makes it greatest, or least `forAllPoints`.
  Span solve(const IndexSet &set, const Box &box, bool forAllPoints) const {
    Span span = everything();
    for (const Linear &bound : set) {
      Number rest = extremeOf(bound.without(live.dim), box, forAllPoints);
      int64_t factor = bound.coefficientOf(live.dim);
      auto divided = [&](Number a) {
        return std::abs(factor) == 1 ? a : s.div(s.max(a, 0), std::abs(factor));
      };
      if (factor > 0)
        span.first =
            s.max(divided(s.sub(s.index(factor - 1), rest)), span.first);
      else if (factor < 0)
        span.end = s.min(divided(s.add(rest, -factor)), span.end);
      else
        span.end = s.select(s.less(rest, s.index(0)), s.index(0), span.end);
    }
    return span;
  }

  const Math &s;
  const Liveness &live;
};

} // namespace tpuc
