#include "compiler/fusion/LiveShare.h"

#include "compiler/codegen/Arithmetic.h"
#include "compiler/fusion/Spans.h"

#include <random>

namespace tpuc {
namespace {

constexpr int64_t sampledRows = 32;
/// Of a block's values of a symbol, this many are drawn.
constexpr int64_t drawnValues = 8;
constexpr double scalarCyclesPerBound = 12, scalarCyclesPerSpan = 30;

/// One row of the grid, with values for the symbols.
class SampledRow {
public:
  using Span = Spans<Integers>::Span;

  SampledRow(const Group &group, const Blocking &blocking, int64_t sample)
      : live(*group.live), spans(math, live), sample(sample),
        knowsSymbols(live.symbols.empty() || sample % 4 != 0) {
    // The samples go evenly along each dimension, in another order for each.
    int64_t shuffle = 1;
    for (auto [dim, extent] : llvm::enumerate(group.extents)) {
      int64_t size = blocking.sizes[dim];
      if (std::cmp_equal(dim, live.dim) ||
          !live.dependsOn(static_cast<int64_t>(dim)))
        continue;
      int64_t place = sample *
                      std::exchange(shuffle, shuffle * 13 % sampledRows) %
                      sampledRows;
      int64_t start =
          (2 * place + 1) * extent / (2 * sampledRows) / size * size;
      box[dim] = {start, std::min(start + size, extent) - 1};
    }
    for (int64_t dim : live.symbolDims())
      points *= blocking.sizes[dim];
  }

  /// These are for the box as it is now.
  Span span() {
    std::minstd_rand random(sample + 1);
    Span all = spans.nothing();
    for (int64_t point = 0; point < std::min(points, drawnValues); ++point) {
      for (const Symbol &symbol : live.symbols) {
        random.discard(1);
        int64_t value = static_cast<int64_t>(random()) % live.extent;
        box[symbol.variable] = {value, value};
      }
      all = spans.hull(
          all, spans.touching(
                   knowsSymbols ? live.sets : live.setsWithoutSymbols, box));
    }
    return spans.widened(all, live.extent);
  }
  /// The spans of the single sets, in order, for the symbols that `span` drew.
  SmallVector<Span> spansOfSets() const {
    SmallVector<Span> all;
    for (const IndexSet &set :
         knowsSymbols ? live.sets : live.setsWithoutSymbols)
      if (Span one = spans.touching(set, box); one.first < one.end)
        all.push_back(spans.widened(one, live.extent));
    std::ranges::sort(all, {}, &Span::first);
    return all;
  }
  int64_t plainWithin(Span outer) const {
    if (points > 1 || !knowsSymbols)
      return 0;
    Span plain = spans.narrowed(spans.covered(live.plain, box), outer);
    return plain.end - plain.first;
  }

  Spans<Integers>::Box box;
  /// How many values each symbol may have in the row's block.
  int64_t points = 1;

private:
  const Liveness &live;
  Integers math;
  Spans<Integers> spans;
  int64_t sample;
  bool knowsSymbols;
};

/// How many indices a slice computes in a row of steps of `size` that walks
/// `row`. In each step, it computes from the first index that lies in one of
/// `parts` to the last, and one unit if there is none.
int64_t computedOf(ArrayRef<SampledRow::Span> parts, SampledRow::Span row,
                   int64_t size, int64_t unit) {
  auto stepOf = [&](int64_t index) { return (index - row.first) / size; };
  int64_t computed = 0, touched = 0, end = 0;
  for (SampledRow::Span part : parts) {
    if (part.end <= end)
      continue;
    bool continues = touched > 0 && stepOf(part.first) <= stepOf(end - 1);
    computed += part.end - (continues ? end : part.first);
    touched += stepOf(part.end - 1) -
               (continues ? stepOf(end - 1) : stepOf(part.first) - 1);
    end = part.end;
  }
  int64_t missed = ceilDiv(row.end - row.first, size) - touched;
  return computed + std::max<int64_t>(missed, 0) * std::min(unit, size);
}

} // namespace

int64_t maskSlotsOf(const Target &target, const Group &group,
                    linalg::GenericOp member) {
  if (!group.live || !group.live->hasPlainBody(member))
    return 0;
  SmallVector<Operation *> plain = group.live->plainOpsOf(member);
  int64_t slots = 0;
  for (Operation &op : member.getBody()->without_terminator())
    if (!llvm::is_contained(plain, &op))
      slots += estimateSlots(target, &op).alu;
  return slots;
}

LiveShare LiveShares::of(const Blocking &blocking) const {
  if (blocking.liveDim < 0)
    return {};
  Shape key = {blocking.slicedDim, blocking.sliceSize, blocking.sliceCount()};
  for (auto [dim, size] : llvm::enumerate(blocking.sizes))
    if (group.live->dependsOn(static_cast<int64_t>(dim)))
      key.push_back(size);
  auto [entry, isNew] = known.try_emplace(key);
  if (isNew)
    entry->second = estimate(blocking);
  return entry->second;
}

LiveShare LiveShares::estimate(const Blocking &blocking) const {
  const Liveness &live = *group.live;
  int64_t size = blocking.sizes[live.dim], points = 1;
  double steps = 0, loaded = 0, computed = 0, plain = 0;
  for (int64_t sample = 0; sample < sampledRows; ++sample) {
    SampledRow row(group, blocking, sample);
    points = row.points;
    SampledRow::Span whole = row.span();
    steps += real(ceilDiv(whole.end - whole.first, size));
    loaded += real(whole.end - whole.first);

    bool slicesDiffer = blocking.isSliced() && points == 1 &&
                        row.box.contains(blocking.slicedDim);
    auto [start, last] = slicesDiffer ? row.box[blocking.slicedDim]
                                      : std::pair<int64_t, int64_t>();
    int64_t slices =
        slicesDiffer ? ceilDiv(last + 1 - start, blocking.sliceSize) : 1;
    for (int64_t slice = 0; slice < slices; ++slice) {
      if (int64_t at = start + slice * blocking.sliceSize; slicesDiffer)
        row.box[blocking.slicedDim] = {
            at, std::min(at + blocking.sliceSize - 1, last)};
      SampledRow::Span part = row.span();
      SmallVector<SampledRow::Span> parts = {part};
      if (slicesDiffer && live.sets.size() > 1)
        parts = row.spansOfSets();
      computed +=
          real(computedOf(parts, whole, size, live.unit)) / real(slices);
      plain += real(row.plainWithin(part)) / real(slices);
    }
  }

  double spanCycles = scalarCyclesPerSpan;
  for (const IndexSet &set : live.sets)
    spanCycles += scalarCyclesPerBound * real(std::ssize(set));
  // Each stage of each slice finds its own span, unless that would take a loop.
  int64_t stages =
      blocking.isSliced()
          ? std::ranges::max(group.stagesAlong(blocking.slicedDim)) + 1
          : 1;
  double spansPerStep = real(points * sampledRows) / steps +
                        (points > 1 ? 0 : real(stages * blocking.sliceCount()));
  // The cost model already allows for a shorter last block of the dimension.
  double meanBlock = real(live.extent) / real(ceilDiv(live.extent, size));
  return {steps / real(sampledRows * ceilDiv(live.extent, size)),
          loaded / steps / meanBlock, computed / steps / meanBlock,
          live.plainValues.empty() ? 0 : plain / computed,
          spansPerStep * spanCycles};
}

} // namespace tpuc
