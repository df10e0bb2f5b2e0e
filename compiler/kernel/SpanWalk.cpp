#include "compiler/kernel/SpanWalk.h"

#include "compiler/ir/Passes.h"

namespace tpuc {

SpanWalk::SpanWalk(const Scalars &s, kernel::FuncOp function,
                   kernel::SpanOp span, ValueRange prefetched)
    : s(s), span(span), prefetched(prefetched), grid(function.getGrid()) {
  int64_t onChip = targetOf(function).cores;
  int64_t cores = function.getCores() > 0 ? function.getCores() : onChip;
  size_t parallel = function.getParallelDims();
  int64_t share = ceilDiv(productOf(grid.take_front(parallel)), cores) *
                  productOf(grid.drop_back().drop_front(parallel));
  Value core = onChip == 1 ? s.index(0)
                           : s.make<tpu::IdentifyOp>(s.builder.getIndexType(),
                                                     tpusim::Identity::Core);
  firstRow = s.mul(core, share);
  rows = s.min(s.sub(s.index(productOf(grid.drop_back())), firstRow), share);
}

SmallVector<Value> SpanWalk::startOfRow(Value row) const {
  Value number = s.add(firstRow, row);
  SmallVector<Value> place;
  ArrayRef<int64_t> outer = grid.drop_back();
  for (auto [dim, steps] : llvm::enumerate(outer))
    place.push_back(
        s.rem(s.div(number, productOf(outer.drop_front(dim + 1))), steps));
  place.push_back(s.index(0));

  SmallVector<Value> arguments = place;
  llvm::append_range(arguments, prefetched);
  kernel::SpanOp op = span;
  SmallVector<Value> ends = inlineRegion(s.builder, op.getBody(), arguments);
  int64_t step = op.getStepAttr().getInt();
  place.append({ends[0], ends[1],
                s.div(s.add(s.sub(ends[1], ends[0]), step - 1), step), row});
  return place;
}

SmallVector<Value> SpanWalk::next(ArrayRef<Value> place) const {
  SmallVector<Value> following(place);
  Value &step = following[grid.size() - 1];
  step = s.add(step, 1);
  return s
      .create<scf::IfOp>(
          s.less(step, stepsInRow(place)),
          [&](OpBuilder &, Location) { s.create<scf::YieldOp>(following); },
          [&](OpBuilder &, Location) {
            s.create<scf::YieldOp>(startOfRow(s.add(place.back(), 1)));
          })
      .getResults();
}

Value SpanWalk::stepsAfter(ArrayRef<Value> place) const {
  return s.add(s.add(s.sub(stepsInRow(place), place[grid.size() - 1]),
                     s.sub(rows, place.back())),
               -2);
}

} // namespace tpuc
