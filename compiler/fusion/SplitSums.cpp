/// A sum that adds its terms one after another loses digits in proportion to
/// its length, and stops growing once a term is below half a unit of the total.
/// Here a long sum becomes partial sums of short runs, and a sum of those:
///
///   y[j] = sum(i) x[i, j]    becomes    p[q, j] = sum(r) x[q * run + r, j]
///                                       y[j]    = sum(q) p[q, j]

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/fusion/Attention.h"
#include "compiler/ir/Passes.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {
#define GEN_PASS_DEF_SPLITSUMS
#include "compiler/ir/Passes.h.inc"

namespace {

/// A sum with a longer chain of dependent additions than `longest` is split,
/// into chains no longer than `partial`.
struct Chains {
  int64_t longest, partial;
};
constexpr Chains onVectorUnit = {512, 64};
/// Later stages have little data, so short chains cost them little.
constexpr Chains inLaterStages = {128, 64};
/// A link is a whole tile's depth there, and partial results may be large.
constexpr Chains onMxu = {4096, 512};
/// Neighbours in memory lie on the lanes, and `v.reduce` folds those as a tree.
/// Up to this many count as one link of the chain.
constexpr int64_t foldedNeighbours = 256;

bool isFloatSum(linalg::GenericOp generic) {
  return generic.getNumReductionLoops() > 0 && isRegular(generic) &&
         llvm::all_of(llvm::seq<unsigned>(generic.getNumResults()),
                      [&](unsigned i) {
                        return Combiner::of(generic, i).has_value();
                      }) &&
         llvm::any_of(generic.getBody()->back().getOperands(), [](Value next) {
           return next.getDefiningOp<arith::AddFOp>();
         });
}

/// Where a sum is cut: each partial sum takes `run` trips of `iterDim`, and one
/// trip of each of `outerDims`.
struct Cut {
  int64_t iterDim, run;
  Shape outerDims;
  /// One more dimension that is left to sum, or -1. It stays innermost.
  int64_t deferredDim = -1;
};

/// Runs that divide the iteration dimension are preferred, since a rest would
/// be a second reader of the terms, which then could not stay in VMEM.
int64_t chooseRun(int64_t extent, int64_t wanted, int64_t most) {
  for (int64_t run = wanted; run > wanted / 8; --run)
    if (extent % run == 0)
      return run;
  for (int64_t run = wanted; run <= most; ++run)
    if (extent % run == 0)
      return run;
  return wanted;
}

/// The iteration dimensions of a sum, innermost first, and how many terms are
/// added up apart before they join the chain.
struct Order {
  Shape iterDims;
  int64_t termsPerLink = 1;
  /// A short run of neighbours that is better summed last, or -1. Until then it
  /// is one with the neighbouring results, and they fill the lanes together.
  int64_t deferredDim = -1;
};

/// The largest input decides the order.
Order orderOnVectorUnit(const Target &target, linalg::GenericOp sum,
                        Shape iterDims) {
  Shape extents(sum.getStaticLoopRanges()), strides(extents.size());
  int64_t largest = 0;
  for (OpOperand *input : usedInputsOf(sum)) {
    Shape own = Access::of(*input)->layoutOver(extents).strides;
    int64_t elements = 1;
    for (auto [iterDim, stride] : llvm::enumerate(own)) {
      stride = std::abs(stride);
      elements *= stride == 0 ? 1 : extents[iterDim];
    }
    if (elements > largest)
      std::tie(largest, strides) = std::pair(elements, own);
  }
  std::ranges::stable_sort(iterDims, {}, [&](int64_t l) { return strides[l]; });
  int64_t neighbours = 1;
  for (int64_t iterDim : iterDims)
    if (strides[iterDim] == neighbours)
      neighbours *= extents[iterDim];
  if (neighbours == 1 || 4 * neighbours > target.vector.lanes)
    return {iterDims, std::min(neighbours, foldedNeighbours)};
  // So few neighbours may not lie on the lanes.
  int64_t first = iterDims.front();
  if (neighbours != extents[first] ||
      productOf(pick(extents, iterDims)) < onVectorUnit.partial * neighbours)
    return {iterDims};
  return {Shape(llvm::drop_begin(iterDims)), 1, first};
}

/// Only an iteration dimension that both factors run along can be the depth of
/// the array.
Order orderOnMxu(const Target &target, linalg::GenericOp sum, Shape iterDims) {
  auto isDepth = [&](int64_t iterDim) {
    return llvm::all_of(usedInputsOf(sum), [&](OpOperand *input) {
      return Access::of(*input)->plainAxisOf(iterDim) != nullptr;
    });
  };
  std::ranges::stable_partition(iterDims, isDepth);
  int64_t depth = 1;
  for (int64_t iterDim : llvm::make_filter_range(iterDims, isDepth))
    depth *= sum.getStaticLoopRanges()[iterDim];
  return {iterDims,
          std::min(depth, tpusim::MatrixUnitSpec(target).tileDepth())};
}

std::optional<Cut> findCut(const Target &target, linalg::GenericOp sum,
                           Chains chains) {
  Shape extents(sum.getStaticLoopRanges()), iterDims;
  AffineMap resultMap = sum.getIndexingMapsArray().back();
  int64_t terms = 1;
  for (int64_t iterDim = std::ssize(extents) - 1; iterDim >= 0; --iterDim) {
    if (!resultMap.isFunctionOfDim(iterDim) && extents[iterDim] > 1) {
      iterDims.push_back(iterDim);
      terms *= extents[iterDim];
    }
  }
  bool isMatrix = sum->hasAttr(attr::matrix);
  chains = isMatrix ? onMxu : chains;
  const Order order = isMatrix ? orderOnMxu(target, sum, iterDims)
                               : orderOnVectorUnit(target, sum, iterDims);
  bool defers = order.deferredDim >= 0;
  if (terms <= chains.longest * order.termsPerLink && !defers)
    return std::nullopt;

  int64_t room = chains.partial * order.termsPerLink;
  const int64_t *iterDim = order.iterDims.begin();
  for (; extents[*iterDim] <= room && iterDim + 1 != order.iterDims.end();
       ++iterDim)
    room /= extents[*iterDim];
  int64_t extent = extents[*iterDim];
  Cut cut = {*iterDim,
             chooseRun(extent, std::min(room, extent),
                       room * (chains.longest / chains.partial)),
             Shape(iterDim + 1, order.iterDims.end())};
  cut.deferredDim = order.deferredDim;
  return cut;
}

/// A copy of a generic in which one iteration dimension covers `runs` times
/// `run` of its indices from `start` on. That iteration dimension goes over one
/// run, and a new last iteration dimension over the runs.
class Resliced {
public:
  Resliced(linalg::GenericOp source, int64_t iterDim, int64_t start,
           int64_t runs, int64_t run)
      : extents(extentsOf(source, iterDim, runs, run)), builder(source),
        generic(builder, source.getLoc(), extents), source(source),
        iterDim(iterDim), start(start), run(run) {}

  /// Call this once the outputs are added to `generic`. Small inputs are
  /// repeated along `laneDim`, so that it can share the lanes with its
  /// neighbour.
  linalg::GenericOp build(int64_t laneDim = -1) {
    DenseMap<OpOperand *, size_t> positions;
    for (OpOperand *input : usedInputsOf(source))
      positions[input] = addInput(*input, laneDim);
    linalg::GenericOp copy = generic.build(
        [&](OpBuilder &inner, ValueRange inputs, ValueRange outputs) {
          auto arguments = llvm::map_to_vector(
              source.getDpsInputOperands(), [&](OpOperand *input) {
                return positions.contains(input) ? inputs[positions[input]]
                                                 : Value();
              });
          llvm::append_range(arguments, outputs);
          return cloneBody(inner, source, arguments, [&](unsigned number) {
            Scalars s(inner, source.getLoc());
            Value index = s.make<linalg::IndexOp>(number);
            if (number != iterDim)
              return index;
            Value runNumber = s.make<linalg::IndexOp>(extents.size() - 1);
            return s.add(s.add(s.mul(runNumber, run), index), start);
          });
        });
    copyMarks(source, copy);
    return copy;
  }

  Shape extents;
  OpBuilder builder;
  GenericBuilder generic;

private:
  static Shape extentsOf(linalg::GenericOp source, int64_t iterDim,
                         int64_t runs, int64_t run) {
    Shape extents(source.getStaticLoopRanges());
    extents[iterDim] = run;
    extents.push_back(runs);
    return extents;
  }

  /// A window keeps its tensor, and gets a new map. Any other input becomes a
  /// view with a dimension for each iteration dimension, which other generics
  /// can share.
  size_t addInput(OpOperand &input, int64_t laneDim) {
    Access access = *Access::of(input);
    if (!access.isPlain()) {
      AffineExpr index = builder.getAffineDimExpr(iterDim);
      return generic.addInput(
          input.get(), source.getMatchingIndexingMap(&input).replace(
                           index,
                           builder.getAffineDimExpr(extents.size() - 1) * run +
                               index + start,
                           extents.size(), 0));
    }
    StridedLayout all = access.layoutOver(source.getStaticLoopRanges());
    all.strides.push_back(all.strides[iterDim] * run);
    StridedLayout layout = {all.offset + all.strides[iterDim] * start};
    Shape iterDims;
    for (auto [number, stride] : llvm::enumerate(all.strides)) {
      if (stride == 0)
        continue;
      iterDims.push_back(static_cast<int64_t>(number));
      layout.shape.push_back(extents[number]);
      layout.strides.push_back(stride);
    }
    bool repeats =
        laneDim >= 0 && !iterDims.empty() && !access.uses(laneDim) &&
        productOf(layout.shape) * extents[laneDim] * onVectorUnit.partial <=
            productOf(extents);
    if (repeats) {
      iterDims.push_back(laneDim);
      layout.shape.push_back(extents[laneDim]);
      layout.strides.push_back(0);
    }
    Value view = createView(builder, source.getLoc(), access.base, layout);
    return generic.addInput(repeats ? createCopy(builder, source.getLoc(), view)
                                    : view,
                            generic.mapOfDims(iterDims));
  }

  linalg::GenericOp source;
  int64_t iterDim, start, run;
};

/// Builds the partial sums of all whole runs, and returns the sum of those.
linalg::GenericOp sumInStages(linalg::GenericOp sum, const Cut &cut,
                              int64_t runs) {
  Resliced first(sum, cut.iterDim, 0, runs, cut.run);
  Location location = sum.getLoc();
  auto combinerOf = [&](size_t i) { return Combiner::of(sum, i)->operation; };

  // A partial result has the iteration dimensions that are left to sum as its
  // first dimensions.
  Shape left(llvm::reverse(cut.outerDims));
  left.push_back(std::ssize(first.extents) - 1);
  SmallVector<Shape> partialDims;
  for (OpResult result : sum->getResults()) {
    Shape &iterDims = partialDims.emplace_back(left);
    llvm::append_range(iterDims,
                       dimsOf(sum.getIndexingMapMatchingResult(result)));
    if (cut.deferredDim >= 0)
      iterDims.push_back(cut.deferredDim);
    AffineMap map = first.generic.mapOfDims(iterDims);
    first.generic.addOutput(
        createSplat(
            first.builder, location,
            applyPermutationMap<int64_t>(map, first.extents),
            *arith::getNeutralElement(combinerOf(result.getResultNumber()))),
        map);
  }
  linalg::GenericOp partial = first.build(cut.deferredDim);

  GenericBuilder second(first.builder, location, shapeOf(partial.getResult(0)));
  for (auto [part, init, iterDims] :
       llvm::zip(partial.getResults(), sum.getOutputs(), partialDims)) {
    auto dims = llvm::map_to_vector(iterDims, [&](int64_t iterDim) -> int64_t {
      return llvm::find(partialDims[0], iterDim) - partialDims[0].begin();
    });
    second.addInput(part, second.mapOfDims(dims));
    second.addOutput(init, second.mapOfDims(ArrayRef(dims).slice(
                               left.size(), shapeOf(init).size())));
  }
  return second.build(
      [&](OpBuilder &inner, ValueRange parts, ValueRange totals) {
        SmallVector<Value> next;
        for (auto [i, part, total] : llvm::enumerate(parts, totals)) {
          Operation *combined = inner.clone(*combinerOf(i));
          combined->setOperands({total, part});
          next.push_back(combined->getResult(0));
        }
        return next;
      });
}

void splitIfLong(const Target &target, linalg::GenericOp sum, Chains chains) {
  std::optional<Cut> cut = findCut(target, sum, chains);
  if (!cut)
    return;
  int64_t extent = sum.getStaticLoopRanges()[cut->iterDim];
  SmallVector<linalg::GenericOp, 2> stages = {
      sumInStages(sum, *cut, extent / cut->run)};
  if (int64_t rest = extent % cut->run; rest > 0) {
    Resliced last(sum, cut->iterDim, extent - rest, 1, rest);
    for (auto [result, total] :
         llvm::zip(sum->getResults(), stages[0].getResults()))
      last.generic.addOutput(
          total, last.generic.mapOfDims(
                     dimsOf(sum.getIndexingMapMatchingResult(result))));
    stages.push_back(last.build());
  }
  replaceOp(sum, stages.back().getResults());
  for (linalg::GenericOp stage : stages)
    splitIfLong(target, stage, inLaterStages);
}

struct SplitSums : impl::SplitSumsBase<SplitSums> {
  void runOnEntry(func::FuncOp entry) override {
    for (func::FuncOp graph : graphsOf(entry)) {
      // Attention's sum is rescaled as its maximum rises, so it must stay one.
      DenseSet<Operation *> inAttention;
      SmallVector<linalg::GenericOp> sums;
      for (auto generic : graph.getOps<linalg::GenericOp>()) {
        inAttention.insert_range(findAttention(generic, maxGroupMembers));
        if (!inAttention.contains(generic) && isFloatSum(generic))
          sums.push_back(generic);
      }
      for (linalg::GenericOp sum : sums)
        splitIfLong(targetOf(entry), sum, onVectorUnit);
    }
  }
};

} // namespace
} // namespace tpuc
