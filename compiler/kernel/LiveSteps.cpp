#include "compiler/kernel/LiveSteps.h"

#include "compiler/builders/GenericBuilder.h"
#include "compiler/ir/Tpu.h"

namespace tpuc {

LiveSteps::LiveSteps(const Group &group, const Blocking &blocking)
    : group(group), blocking(blocking),
      live(blocking.liveDim < 0 ? nullptr : &*group.live) {}

void LiveSteps::addTo(KernelBuilder &kernel) {
  if (!live)
    return;
  for (const Symbol &symbol : live->symbols) {
    if (!symbol.tensor)
      continue;
    StridedLayout layout = {symbol.arguments[0].constant};
    for (auto [extent, stride] :
         llvm::zip(group.extents, symbol.arguments[0].coefficients())) {
      if (stride != 0) {
        layout.shape.push_back(extent);
        layout.strides.push_back(stride);
      }
    }
    operands[symbol.variable] = kernel.addPrefetched({symbol.tensor, layout});
  }
  kernel.setSpans([this](const GridStep &row) {
    const Scalars &s = row.scalars;
    Span span = Spans(s, *live).widened(spanOf(row), s.index(live->extent));
    return std::array{span.first, span.end};
  });
}

bool LiveSteps::needsLoop() const {
  return llvm::any_of(live->symbolDims(),
                      [&](int64_t dim) { return blocking.sizes[dim] > 1; });
}

/// Adds the symbols' values to a box that is one point along their dimensions.
/// Returns whether they are all in range. A timing-only run that lacks one
/// takes it to be out of range, and so skips only what is masked whatever its
/// value.
Value LiveSteps::addSymbols(const GridStep &step, Box &box) const {
  const Scalars &s = step.scalars;
  Type indexType = s.builder.getIndexType();
  auto convert = [&](Value value, Type type) {
    return value.getType() == type ? value
                                   : s.make<arith::IndexCastOp>(type, value);
  };
  Value areInRange = s.boolean(true);
  for (const Symbol &symbol : live->symbols) {
    Value value;
    if (symbol.tensor) {
      SmallVector<Value> index;
      for (auto [dim, stride] :
           llvm::enumerate(symbol.arguments[0].coefficients()))
        if (stride != 0)
          index.push_back(box.at(dim).first);
      value = s.create<kernel::LoadOrAssumeOp>(
          getElementTypeOrSelf(symbol.tensor),
          step.prefetched(operands.at(symbol.variable)), index,
          s.index(2 * Symbol::maxMagnitude), s.index(0), s.index(1),
          "attention reads every key that its positions or lengths might "
          "leave unmasked");
    } else {
      Operation *op = symbol.op->clone();
      for (auto [operand, argument] :
           llvm::zip(op->getOpOperands(), symbol.arguments)) {
        Value sum = s.index(argument.constant);
        for (auto [variable, factor] : llvm::enumerate(argument.coefficients()))
          if (factor != 0)
            sum = s.add(s.mul(box.at(variable).first, factor), sum);
        operand.set(convert(sum, operand.get().getType()));
      }
      value = s.builder.insert(op)->getResult(0);
    }
    value = convert(value, indexType);
    box[symbol.variable] = {value, value};
    areInRange =
        s.both(s.make<arith::CmpIOp>(arith::CmpIPredicate::ule,
                                     s.add(value, Symbol::maxMagnitude),
                                     s.index(2 * Symbol::maxMagnitude)),
               areInRange);
  }
  return areInRange;
}

LiveSteps::Span LiveSteps::spanOf(const GridStep &step, const IndexSet *covered,
                                  std::optional<Span> within) const {
  const Scalars &s = step.scalars;
  Box box;
  for (int64_t dim = 0; dim < std::ssize(group.extents); ++dim) {
    if (dim == live->dim || !live->dependsOn(dim))
      continue;
    Value start = step.start(dim);
    box[dim] = {start, s.add(start, s.add(s.valueOf(step.size(dim)), -1))};
  }
  return spanAtPoints(step, covered, within, box, live->symbolDims());
}

/// Loops over the box along `dimsLeft`, since symbols vary along those, and
/// combines the spans of all those points.
LiveSteps::Span LiveSteps::spanAtPoints(const GridStep &step,
                                        const IndexSet *covered,
                                        std::optional<Span> within, Box box,
                                        ArrayRef<int64_t> dimsLeft) const {
  const Scalars &s = step.scalars;
  Spans spans(s, *live);
  if (dimsLeft.empty()) {
    Value areInRange = addSymbols(step, box);
    Span exact = covered ? spans.covered(*covered, box)
                         : spans.touching(live->sets, box, within);
    Span other = covered ? spans.nothing()
                         : spans.touching(live->setsWithoutSymbols, box);
    return {s.select(areInRange, exact.first, other.first),
            s.select(areInRange, exact.end, other.end)};
  }
  int64_t dim = dimsLeft.front();
  if (step.fullSize(dim) == 1)
    return spanAtPoints(step, covered, within, box, dimsLeft.drop_front());
  auto [first, last] = box.at(dim);
  Span start = covered ? spans.everything() : spans.nothing();
  auto loop = s.create<scf::ForOp>(
      first, s.add(last, 1), s.index(1), ValueRange{start.first, start.end},
      [&](OpBuilder &, Location, Value at, ValueRange soFar) {
        box[dim] = {at, at};
        Span one =
            spanAtPoints(step, covered, within, box, dimsLeft.drop_front());
        Span all = covered ? spans.common({soFar[0], soFar[1]}, one)
                           : spans.hull({soFar[0], soFar[1]}, one);
        s.create<scf::YieldOp>(ValueRange{all.first, all.end});
      });
  return {loop.getResult(0), loop.getResult(1)};
}

LiveSteps::GridStep LiveSteps::narrowed(const GridStep &step) const {
  if (!live || needsLoop() || !live->dependsOn(blocking.slicedDim))
    return step;
  const Scalars &s = step.scalars;
  Value start = step.start(live->dim);
  // Where several sets leave a gap between them, as the first keys and a window
  // do, only those that reach into this step count.
  std::optional<Span> within;
  if (live->sets.size() > 1)
    within = {start, s.add(start, s.valueOf(step.size(live->dim)))};
  Span span = spanOf(step, /*covered=*/nullptr, within);
  span = Spans(s, *live).widened(
      {s.sub(span.first, start), s.sub(span.end, start)},
      s.valueOf(step.size(live->dim)));
  return step.part(live->dim, span.first, span.end);
}

void LiveSteps::forEachPart(
    const GridStep &step, const Group::Loop &loop,
    function_ref<void(const GridStep &, bool isPlain)> build) const {
  auto hasMask = [&](const Group::Member &member) {
    return live->hasPlainBody(member.op);
  };
  if (!live || needsLoop() || llvm::none_of(group.membersOf(loop), hasMask))
    return build(step, /*isPlain=*/false);

  const Scalars &s = step.scalars;
  Value start = step.start(live->dim), zero = s.index(0),
        size = s.valueOf(step.size(live->dim));
  Span plain = spanOf(step, &live->plain);
  // Without a lower bound, nothing lies before the plain part.
  bool startsPlain = llvm::none_of(live->plain, [&](const Linear &bound) {
    return bound.coefficientOf(live->dim) > 0;
  });
  plain = Spans(s, *live).narrowed(
      {startsPlain ? zero : s.sub(plain.first, start), s.sub(plain.end, start)},
      {zero, size});
  auto buildBetween = [&](Value first, Value end, bool isPlain) {
    s.when(s.less(first, end),
           [&] { build(step.part(live->dim, first, end), isPlain); });
  };
  if (!startsPlain)
    buildBetween(zero, plain.first, /*isPlain=*/false);
  buildBetween(plain.first, plain.end, /*isPlain=*/true);
  buildBetween(plain.end, size, /*isPlain=*/false);
}

SmallVector<Value>
LiveSteps::clonePlainBody(OpBuilder &builder, linalg::GenericOp member,
                          ValueRange arguments,
                          function_ref<Value(unsigned)> indexOf) const {
  if (!live->hasPlainBody(member))
    return cloneBody(builder, member, arguments, indexOf);
  IRMapping mapping;
  for (auto [argument, element] :
       llvm::zip(member.getBody()->getArguments(), arguments))
    if (element)
      mapping.map(argument, element);
  SmallVector<Operation *> needed = live->plainOpsOf(member);
  for (Operation &op : member.getBody()->without_terminator()) {
    OpFoldResult replacement = op.getNumResults() == 1
                                   ? live->plainValues.lookup(op.getResult(0))
                                   : nullptr;
    if (auto other = dyn_cast_if_present<Value>(replacement))
      mapping.map(op.getResult(0), mapping.lookupOrDefault(other));
    else if (replacement)
      mapping.map(op.getResult(0),
                  Scalars(builder, op.getLoc())
                      .constant(cast<TypedAttr>(cast<Attribute>(replacement))));
    else if (!llvm::is_contained(needed, &op))
      continue;
    else if (auto index = dyn_cast<linalg::IndexOp>(op))
      mapping.map(index.getResult(), indexOf(index.getDim()));
    else
      builder.clone(op, mapping);
  }
  return llvm::map_to_vector(
      member.getBody()->back().getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

bool LiveSteps::limitsMaximumOf(const Group::Loop &loop) const {
  return live && live->checkedMaximum &&
         *live->checkedMaximum - loop.first < loop.count;
}

Value LiveSteps::mustCheck(const GridStep &step) const {
  const Scalars &s = step.scalars;
  Span rows = spanOf(step, &live->checkedRows);
  return s.both(s.less(rows.first, rows.end),
                step.isLast(group.accumulatedDims()));
}

void LiveSteps::check(const Scalars &s, Value maximum) const {
  auto compare = [&](arith::CmpFPredicate predicate, double limit) {
    return s.make<arith::CmpFOp>(predicate, maximum, s.like(maximum, limit));
  };
  using enum arith::CmpFPredicate;
  // An infinite score makes its row NaN, whether or not blocks are skipped.
  Value isBeyond =
      s.either(compare(OLE, live->limits.least),
               s.both(compare(OGE, live->limits.most),
                      compare(OLT, std::numeric_limits<double>::infinity())));
  s.create<tpu::CheckOp>(
      s.make<arith::IndexCastUIOp>(s.builder.getIndexType(), isBeyond),
      s.index(1), scoresBeyondMask, ValueRange());
}

} // namespace tpuc
