#include "compiler/analysis/Access.h"
#include "compiler/analysis/BodySlice.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/builders/Scalars.h"
#include "compiler/codegen/MatrixPlan.h"
#include "compiler/ir/Passes.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {
#define GEN_PASS_DEF_ISOLATECONTRACTIONS
#include "compiler/ir/Passes.h.inc"

namespace {

/// A factor of a product that is a function of one input's element.
struct Factor {
  OpOperand *input = nullptr;
  Value value; ///< Before any final widening.
  bool isUnsigned = false;
};

std::optional<Factor> factorOf(linalg::GenericOp generic, Value value) {
  Factor factor = {nullptr, value};
  Operation *last = value.getDefiningOp();
  if (isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(last))
    factor = {nullptr, last->getOperand(0), isa<arith::ExtUIOp>(last)};
  BodySlice slice(generic, factor.value);
  if (slice.operands.size() != 1 || slice.readsResult() ||
      llvm::any_of(slice.ops, [](Operation *op) {
        return isa<linalg::IndexOp>(op) || op->getNumRegions() > 0;
      }))
    return std::nullopt;
  factor.input = slice.operands.front();
  return factor;
}

/// Depthwise convolutions and batches of dot products would use one row or
/// column of the array for each channel, and batches of tiny products would
/// wait for the scalar unit to issue them. The vector unit does these faster.
bool suitsMxu(const Target &target, linalg::GenericOp generic,
              const std::array<Factor, 2> &factors) {
  std::optional<Access> a = Access::of(*factors[0].input);
  std::optional<Access> b = Access::of(*factors[1].input);
  if (!a || !b || factors[0].input == factors[1].input)
    return false;
  Shape extents(generic.getStaticLoopRanges());
  int64_t batches = 1, depth = 1;
  std::array<int64_t, 2> own = {1, 1};
  for (auto [iterDim, kind] :
       llvm::enumerate(generic.getIteratorTypesArray())) {
    auto l = static_cast<int64_t>(iterDim);
    if (kind == utils::IteratorType::reduction) {
      depth *= extents[l];
    } else if (a->uses(l) || b->uses(l)) {
      (a->uses(l) == b->uses(l) ? batches : own[b->uses(l)]) *= extents[l];
    }
  }
  // Unfolding windows for one column takes as long as multiplying them.
  if (batches > 1 && (own[0] * own[1] == 1 || (!a->isPlain() && own[1] == 1) ||
                      (!b->isPlain() && own[0] == 1)))
    return false;
  // The vector unit's lanes are seldom full here, so it must win clearly: it
  // is taken to need two cycles for each register of products.
  tpusim::MatrixUnitSpec mxu(target);
  int64_t tiles = batches * ceilDiv(depth, mxu.tileDepth()) *
                  ceilDiv(std::ranges::max(own), mxu.tileWidth());
  int64_t registers =
      productOf(extents) / (target.vector.sublanes * target.vector.lanes);
  return (batches == 1 && own[0] * own[1] == 1) ||
         tiles * MatrixPlan::issueCyclesPerTile <
             2 * registers + target.launchCycles;
}

class SumRewriter {
public:
  SumRewriter(linalg::GenericOp generic, const Combiner &sum)
      : generic(generic), sum(sum), builder(generic),
        location(generic.getLoc()), type(sum.value.getType()),
        wide(isa<FloatType>(type) ? Type(builder.getF32Type())
                                  : builder.getI32Type()),
        rebuilt(builder, location, generic.getStaticLoopRanges()) {}

  void run(const Target &target) {
    std::optional<std::array<Factor, 2>> factors = findFactors();
    bool isMatrix =
        factors && suitsMxu(target, generic, *factors) &&
        llvm::all_of(*factors, [&](const Factor &factor) {
          return isa<FloatType>(type) ||
                 (isa<IntegerType>(factor.value.getType()) &&
                  tpusim::contains(tpusim::types::matrix,
                                   elementTypeOf(factor.value.getType())));
        });
    if (isMatrix)
      rebuildAsContraction(*factors);
    else if (isa<FloatType>(type) && type != wide)
      rebuildWidened();
  }

private:
  std::optional<std::array<Factor, 2>> findFactors() const {
    Operation *product = sum.value.getDefiningOp();
    if (!isa_and_nonnull<arith::MulFOp, arith::MulIOp>(product) ||
        type.isIndex() || type.getIntOrFloatBitWidth() > 32)
      return std::nullopt;
    std::optional<Factor> a = factorOf(generic, product->getOperand(0));
    std::optional<Factor> b = factorOf(generic, product->getOperand(1));
    return a && b ? std::optional(std::array{*a, *b}) : std::nullopt;
  }

  Value widen(OpBuilder &inner, Value value, bool isUnsigned = false) const {
    Scalars s(inner, location);
    if (value.getType() == wide)
      return value;
    if (isa<FloatType>(wide))
      return s.make<arith::ExtFOp>(wide, value);
    return isUnsigned ? s.make<arith::ExtUIOp>(wide, value)
                      : s.make<arith::ExtSIOp>(wide, value);
  }

  Value addTo(OpBuilder &inner, Value total, Value term) const {
    Scalars s(inner, location);
    return isa<FloatType>(wide) ? s.make<arith::AddFOp>(total, term)
                                : s.add(total, term);
  }

  /// Returns the factor as a tensor. Unless it is the input itself, a separate
  /// generic computes it.
  Value tensorOf(const Factor &factor) {
    Value input = factor.input->get();
    if (isa<BlockArgument>(factor.value))
      return input;
    BodySlice slice(generic, factor.value);
    return createMap(builder, location, shapeOf(input), factor.value.getType(),
                     input, [&](OpBuilder &inner, ValueRange x) {
                       return slice.clone(inner, x).lookup(factor.value);
                     });
  }

  void rebuildAsContraction(const std::array<Factor, 2> &factors) {
    auto inputs = llvm::map_to_vector(factors, [&](const Factor &factor) {
      return rebuilt.addInput(tensorOf(factor),
                              generic.getMatchingIndexingMap(factor.input));
    });
    generic->setAttr(attr::matrix, builder.getUnitAttr());
    finish([&](OpBuilder &inner, ValueRange elements, ValueRange totals) {
      Scalars s(inner, location);
      Value a = widen(inner, elements[inputs[0]], factors[0].isUnsigned);
      Value b = widen(inner, elements[inputs[1]], factors[1].isUnsigned);
      Value product =
          isa<FloatType>(wide) ? s.make<arith::MulFOp>(a, b) : s.mul(a, b);
      return SmallVector<Value>{addTo(inner, totals[0], product)};
    });
  }

  void rebuildWidened() {
    auto inputs =
        llvm::map_to_vector(generic.getDpsInputOperands(), [&](OpOperand *in) {
          return rebuilt.addInput(in->get(),
                                  generic.getMatchingIndexingMap(in));
        });
    generic.getBody()->getTerminator()->setOperand(0, sum.value);
    sum.operation->erase();
    finish([&](OpBuilder &inner, ValueRange elements, ValueRange totals) {
      Value term = cloneBody(inner, generic, pick(elements, inputs)).front();
      // A product is exact in f32, as it would be on the MXU.
      auto product = term.getDefiningOp<arith::MulFOp>();
      term = product ? arith::MulFOp::create(inner, location,
                                             widen(inner, product.getLhs()),
                                             widen(inner, product.getRhs()))
                     : widen(inner, term);
      return SmallVector<Value>{addTo(inner, totals[0], term)};
    });
  }

  /// Builds the sum with a wide accumulator, and narrows its result.
  void finish(GenericBuilder::Body body) {
    OpOperand *init = generic.getDpsInitOperand(0);
    ArrayRef<int64_t> shape = shapeOf(init->get());
    Value start = init->get();
    if (auto splat = dyn_cast_or_null<FloatAttr>(findSplat(start)))
      start = createSplat(builder, location, shape,
                          builder.getFloatAttr(wide, splat.getValueAsDouble()));
    else if (auto integer = dyn_cast_or_null<IntegerAttr>(findSplat(start)))
      start = createSplat(builder, location, shape,
                          builder.getIntegerAttr(wide, integer.getInt()));
    else if (type != wide)
      start = createMap(
          builder, location, shape, wide, start,
          [&](OpBuilder &inner, ValueRange x) { return widen(inner, x[0]); });
    rebuilt.addOutput(start, generic.getMatchingIndexingMap(init));
    linalg::GenericOp wideSum = rebuilt.build(body);
    copyMarks(generic, wideSum);

    Value result = wideSum.getResult(0);
    if (type != wide)
      result = createMap(builder, location, shape, type, result,
                         [&](OpBuilder &inner, ValueRange x) {
                           Scalars s(inner, location);
                           return isa<FloatType>(type)
                                      ? s.make<arith::TruncFOp>(type, x[0])
                                      : s.make<arith::TruncIOp>(type, x[0]);
                         });
    generic.getResult(0).replaceAllUsesWith(result);
    generic.erase();
  }

  linalg::GenericOp generic;
  Combiner sum;
  OpBuilder builder;
  Location location;
  Type type, wide;
  GenericBuilder rebuilt;
};

struct IsolateContractions
    : impl::IsolateContractionsBase<IsolateContractions> {
  void runOnEntry(func::FuncOp entry) override {
    for (func::FuncOp graph : graphsAndStretchesOf(entry)) {
      for (auto generic : llvm::to_vector(graph.getOps<linalg::GenericOp>())) {
        if (generic.getNumResults() != 1 ||
            generic.getNumReductionLoops() == 0 || !isRegular(generic))
          continue;
        std::optional<Combiner> sum = Combiner::of(generic, 0);
        if (sum && sum->op == AluOp::Add)
          SumRewriter(generic, *sum).run(targetOf(entry));
      }
      for (auto generic : graph.getOps<linalg::GenericOp>())
        eraseDeadOps(*generic.getBody());
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc
