#include "compiler/import/stablehlo/FoldedTaps.h"

#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Storage.h"
#include "compiler/builders/GenericBuilder.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {
namespace {

using Dimension = FoldedTaps::Dimension;

/// Each phase is an op of its own.
constexpr int64_t mostPhases = 16;

/// The taps of one phase of a dimension's outputs. The output of period q meets
/// the first of them at input q - `low`.
struct Phase {
  int64_t firstTap, taps, low;

  Phase(const Dimension &dim, int64_t number)
      : firstTap(llvm::mod(dim.low - number, dim.period)),
        taps(ceilDiv(std::max<int64_t>(dim.taps - firstTap, 0), dim.period)),
        low((dim.low - number - firstTap) / dim.period) {}
};

int64_t productOver(ArrayRef<Dimension> dims, int64_t Dimension::*member) {
  return productOf(llvm::map_to_vector(dims, std::mem_fn(member)));
}

class FoldBuilder {
public:
  FoldBuilder(const FoldedTaps &fold, const Scalars &s)
      : fold(fold), dims(fold.dimensions), builder(s.builder),
        location(s.location), type(builder.getF32Type()) {
    // The planes are numbered as the product's iteration dimensions are: batch,
    // group, feature, taps and positions. Many features fill the lanes better
    // than a row of positions does.
    order = allDims(3 + 2 * dims.size());
    if (2 * fold.features >=
        targetOf(builder.getBlock()->getParentOp()).vector.lanes) {
      std::rotate(order.begin() + 3, order.begin() + 3 + dims.size(),
                  order.end());
      std::rotate(order.begin() + 1, order.begin() + 3, order.end());
    }
  }

  void multiply(const ProductPrecision &precision, Value input, Value filters) {
    Shape extents = {fold.batch, fold.groups, fold.features};
    llvm::append_range(extents, shapeOf(filters).drop_front(3));
    llvm::append_range(extents, shapeOf(input).drop_front(3));
    int64_t channel = std::ssize(extents);
    extents.push_back(fold.channels);
    Shape x = {0, 1, channel}, w = {1, 2, channel};
    for (int64_t dim = 0; dim < std::ssize(dims); ++dim) {
      w.push_back(3 + dim);
      x.push_back(3 + std::ssize(dims) + dim);
    }
    GenericBuilder generic(builder, location, extents);
    std::array factors = {generic.addInput(input, generic.mapOfDims(x)),
                          generic.addInput(filters, generic.mapOfDims(w))};
    generic.addOutput(zeros(pick(extents, order)), generic.mapOfDims(order));
    linalg::GenericOp product = generic.build(
        [&](OpBuilder &inner, ValueRange elements, ValueRange sums) {
          Scalars s(inner, location);
          Value a = precision.factor(s, 0, elements[factors[0]]);
          Value b = precision.factor(s, 1, elements[factors[1]]);
          return SmallVector<Value>{s.make<arith::AddFOp>(
              sums[0], s.make<arith::MulFOp>(s.castFloat(a, type),
                                             s.castFloat(b, type)))};
        });
    if (precision.passes)
      product->setAttr(attr::passes,
                       builder.getI64IntegerAttr(*precision.passes));
    planes = product.getResult(0);
  }

  /// The outputs that have these phases along the first dimensions, with those
  /// of each later dimension stacked after its periods.
  Value interleave(ArrayRef<Phase> phases = {}) {
    size_t dim = phases.size();
    if (dim == dims.size())
      return addPlanes(phases);
    SmallVector<Value> pieces;
    for (int64_t number = 0; number < dims[dim].period; ++number) {
      SmallVector<Phase> more(phases);
      more.emplace_back(dims[dim], number);
      pieces.push_back(interleave(more));
    }
    return createStack(builder, location, pieces, 3 + dim + 1);
  }

private:
  Value zeros(ArrayRef<int64_t> shape) {
    return createSplat(builder, location, shape, builder.getZeroAttr(type));
  }

  Value addPlanes(ArrayRef<Phase> phases) {
    size_t rank = 3 + dims.size();
    Shape extents = {fold.batch, fold.groups, fold.features};
    for (const Dimension &dim : dims)
      extents.push_back(ceilDiv(dim.outputs, dim.period));
    Value start = zeros(extents);

    auto indices = llvm::map_to_vector(allDims(order.size()), [&](int64_t dim) {
      return builder.getAffineDimExpr(dim);
    });
    Shape low(order.size()), high = low;
    for (auto [number, dim, phase] : llvm::enumerate(dims, phases)) {
      AffineExpr period = builder.getAffineDimExpr(3 + number);
      AffineExpr tap = builder.getAffineDimExpr(rank + number);
      size_t position = rank + number;
      low[position] = std::max<int64_t>(phase.low, 0);
      high[position] = std::max<int64_t>(extents[3 + number] +
                                             (phase.taps - 1) * dim.dilation -
                                             phase.low - dim.inputs,
                                         0);
      indices[3 + number] = tap * dim.period + phase.firstTap;
      indices[position] =
          period + tap * dim.dilation + (low[position] - phase.low);
      extents.push_back(phase.taps);
    }
    if (productOf(extents) == 0)
      return start;
    GenericBuilder generic(builder, location, extents);
    generic.addInput(createPad(builder, location, planes, pick(low, order),
                               pick(high, order), builder.getZeroAttr(type)),
                     generic.mapOf(pick(indices, order)));
    generic.addOutput(start, generic.firstDims(rank));
    auto add = [&](OpBuilder &inner, ValueRange terms, ValueRange sums) {
      return SmallVector<Value>{
          arith::AddFOp::create(inner, location, sums[0], terms[0])};
    };
    return generic.build(add).getResult(0);
  }

  const FoldedTaps &fold;
  ArrayRef<Dimension> dims;
  OpBuilder &builder;
  Location location;
  Type type;
  Shape order;
  Value planes;
};

} // namespace

bool FoldedTaps::pays(Operation *op) const {
  const Target &target = targetOf(op);
  tpusim::MatrixUnitSpec mxu(target);
  int64_t positions = batch * productOver(dimensions, &Dimension::inputs);
  int64_t taps = productOver(dimensions, &Dimension::taps);
  // With far fewer outputs than inputs, most planes would hardly be read.
  if (taps == 1 || productOver(dimensions, &Dimension::period) > mostPhases ||
      2 * batch * productOver(dimensions, &Dimension::outputs) < positions)
    return false;
  // The positions stay in the array, and the columns stream through it. Each
  // product has a kernel of its own, and usually a copy of its filters.
  auto productCycles = [&](int64_t depth, int64_t columns) {
    return real(mxu.cyclesOnCore({.rows = columns,
                                  .depth = depth,
                                  .columns = positions,
                                  .batches = groups,
                                  .transposed = true}) +
                2 * mxu.fillAndDrainCycles());
  };
  Shape periods =
      llvm::map_to_vector<6>(dimensions, std::mem_fn(&Dimension::period));
  double byPhase = 0;
  for (int64_t number = 0; number < productOf(periods); ++number) {
    int64_t depth = channels;
    for (auto [dim, phase] : llvm::zip(
             dimensions, delinearize(number, computeSuffixProduct(periods))))
      depth *= Phase(dim, phase).taps;
    byPhase += depth > 0 ? productCycles(depth, features) : 0;
  }
  // The planes are written and read once, and their sums are one more kernel.
  int64_t bytes = 4 * positions * groups * features * taps;
  double moving = isSmallBesideVmem(op, bytes / 2)
                      ? real(bytes / target.dma.bytesPerCycle)
                      : hbmBusyCycles(target, {1, bytes});
  return productCycles(channels, features * taps) + 2 * moving +
             2 * real(mxu.fillAndDrainCycles()) <
         byPhase;
}

Value FoldedTaps::build(const Scalars &s, const ProductPrecision &precision,
                        Value input, Value filters) const {
  FoldBuilder builder(*this, s);
  builder.multiply(precision, input, filters);
  return builder.interleave();
}

} // namespace tpuc
