#include "compiler/graph/SwappedPairs.h"

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/graph/Weights.h"

namespace tpuc {

/// The iteration dimension along which an access takes whole pairs of
/// neighbours, with the even elements at the even indices.
static std::optional<int64_t>
findPairedDim(const std::optional<Access> &access) {
  if (!access || !access->isPlain() || access->axes.empty() ||
      access->offset % 2 != 0)
    return std::nullopt;
  const Axis &last = access->axes.back();
  bool isPaired =
      last.stride == 1 && last.size % 2 == 0 &&
      llvm::all_of(ArrayRef(access->axes).drop_back(),
                   [](const Axis &axis) { return axis.stride % 2 == 0; });
  return isPaired ? std::optional(last.iterDim()) : std::nullopt;
}

/// Whether `base` is a view that reverses pairs of an argument's elements. It
/// does not count for a weight, which the load entry puts in order.
static bool reversesPairs(Value base) {
  auto [source, layout] = View::of(base);
  return isa<BlockArgument>(source) && !isWeight(source) &&
         isPacked(elementTypeOf(source.getType())) && !layout.shape.empty() &&
         layout.shape.back() == 2 && layout.strides.back() == -1;
}

/// The input of an elementwise op that has such a view, if exchanging its pairs
/// does nothing but exchange those of the result.
static OpOperand *findSwappedInput(linalg::GenericOp producer) {
  if (!isElementwise(producer) || producer.hasIndexSemantics())
    return nullptr;
  Shape extents(producer.getStaticLoopRanges());
  std::optional<int64_t> dim = findPairedDim(
      Access::of(View::of(producer.getResult(0)),
                 producer.getIndexingMapsArray().back(), extents));
  auto varying =
      llvm::filter_to_vector(usedInputsOf(producer), [&](OpOperand *input) {
        return dim && Access::of(*input)->uses(*dim);
      });
  bool isSwapped = varying.size() == 1 &&
                   findPairedDim(Access::of(*varying[0])) == dim &&
                   reversesPairs(View::of(varying[0]->get()).base);
  return isSwapped ? varying[0] : nullptr;
}

/// Exchanges neighbours along `dim`, by choosing between two shifted reads.
static Value swapPairs(OpBuilder &builder, Location location, Value tensor,
                       unsigned dim) {
  // linalg would take the extent from an operand that a bare index reads, so
  // both reads have an offset.
  Shape low(shapeOf(tensor).size()), high = low;
  low[dim] = 2;
  high[dim] = 1;
  Type element = getElementTypeOrSelf(tensor);
  Value padded = createPad(builder, location, tensor, low, high,
                           builder.getZeroAttr(element));
  GenericBuilder generic(builder, location, shapeOf(tensor));
  for (int64_t neighbour : {-1, 1}) {
    SmallVector<AffineExpr> indices(generic.identity().getResults());
    indices[dim] = indices[dim] + (low[dim] + neighbour);
    generic.addInput(padded, generic.mapOf(indices));
  }
  generic.addFreshOutput(element, generic.identity());
  auto body = [&](OpBuilder &inner, ValueRange x, ValueRange) {
    Scalars s(inner, location);
    Value index = s.make<arith::IndexCastOp>(inner.getI32Type(),
                                             s.create<linalg::IndexOp>(dim));
    return SmallVector<Value>{
        s.select(s.equals(s.both(index, s.like(index, 1)), 0), x[1], x[0])};
  };
  return generic.build(body).getResult(0);
}

static void trySwap(linalg::GenericOp generic, OpOperand &factor,
                    OpOperand &other) {
  std::optional<int64_t> summed = findPairedDim(Access::of(factor));
  auto producer =
      View::of(factor.get()).base.getDefiningOp<linalg::GenericOp>();
  OpOperand *input = summed && producer ? findSwappedInput(producer) : nullptr;
  if (!input || generic.getIndexingMapsArray().back().isFunctionOfDim(*summed))
    return;
  int64_t uses = 0;
  forEachUse(producer.getResult(0), [&](OpOperand &) { ++uses; });
  AffineMap map = generic.getMatchingIndexingMap(&other);
  std::optional<unsigned> dim =
      map.getResultPosition(getAffineDimExpr(*summed, map.getContext()));
  if (uses > 1 || !dim || !map.isProjectedPermutation())
    return;

  OpBuilder builder(producer);
  View read = View::of(input->get()), reversed = View::of(read.base);
  --reversed.layout.offset;
  reversed.layout.strides.back() = 1;
  Value plain =
      createView(builder, producer.getLoc(), reversed.base, reversed.layout);
  input->set(createView(builder, producer.getLoc(), plain, read.layout));
  builder.setInsertionPoint(generic);
  other.set(swapPairs(builder, generic.getLoc(), other.get(), *dim));
}

void swapPairsOfOtherFactor(linalg::GenericOp generic) {
  if (std::optional<Contraction> contraction = Contraction::ofMarked(generic)) {
    auto [a, b] = contraction->factors;
    trySwap(generic, *a.operand, *b.operand);
    trySwap(generic, *b.operand, *a.operand);
  }
}

} // namespace tpuc
