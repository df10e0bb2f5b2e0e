#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/analysis/StridedLayout.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Passes.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {
#define GEN_PASS_DEF_WIDENFACTORS
#include "compiler/ir/Passes.h.inc"

namespace {

Value widenElement(const Scalars &s, Value element, ElementType from, Type to) {
  if (isFloat(from))
    return s.castFloat(element, to);
  if (isa<FloatType>(to))
    return isUnsigned(from) ? s.make<arith::UIToFPOp>(to, element)
                            : s.make<arith::SIToFPOp>(to, element);
  return isUnsigned(from) ? s.make<arith::ExtUIOp>(to, element)
                          : s.make<arith::ExtSIOp>(to, element);
}

/// Converts each element only once, even if `tensor` repeats it.
Value widen(const Scalars &s, Value tensor, ElementType from, Type to) {
  View view = View::of(tensor);
  bool repeats = productOf(shapeOf(tensor)) >= productOf(shapeOf(view.base));
  if (view.base != tensor && repeats)
    return createView(s.builder, s.location, widen(s, view.base, from, to),
                      view.layout);
  return createMap(s.builder, s.location, shapeOf(tensor), to, tensor,
                   [&](OpBuilder &inner, ValueRange x) {
                     return widenElement(Scalars(inner, s.location), x[0], from,
                                         to);
                   });
}

/// Computes a product of integers on an MXU that has only floats.
///
/// bf16 holds every 8-bit integer, and f32 every sum up to 2^24. So the sum is
/// cut into chunks that cannot exceed that. For int8 and k = 4096, there are 4
/// chunks c of 1024 terms j:
///
///   partial[c, m, n] += bf16(x[m, c, j]) * bf16(w[c, j, n])
///   result[m, n] += int32(partial[c, m, n])
class ProductInFloats {
public:
  ProductInFloats(linalg::GenericOp generic, const Contraction &contraction)
      : generic(generic), factors(contraction.factors), builder(generic),
        s(builder, generic.getLoc()), extents(generic.getStaticLoopRanges()) {}

  void run(int64_t tileDepth) {
    chooseChunks(tileDepth);
    Value partial = multiply();
    generic.getResult(0).replaceAllUsesWith(addChunks(partial));
    generic.erase();
  }

private:
  static int64_t largestMagnitudeOf(ElementType type) {
    int bits = infoOf(type).bits;
    return isUnsigned(type) ? (1 << bits) - 1 : 1 << (bits - 1);
  }

  /// Whether no factor reads a window along the iteration dimension.
  bool canCut(int64_t iterDim) {
    return llvm::all_of(factors, [&](const Contraction::Factor &factor) {
      auto indices = llvm::filter_to_vector(
          generic.getMatchingIndexingMap(factor.operand).getResults(),
          [&](AffineExpr index) { return index.isFunctionOfDim(iterDim); });
      return indices.size() == 1 && isa<AffineDimExpr>(indices[0]);
    });
  }

  /// The length of the chunks, of at most `most`, that take the least work. A
  /// length that does not divide the extent needs padding, so it is the last
  /// resort.
  static int64_t chunkLengthOf(int64_t extent, int64_t most,
                               int64_t tileDepth) {
    auto workOf = [&](int64_t length) {
      return extent / length * (ceilDiv(length, tileDepth) + 1);
    };
    int64_t best = 0;
    for (int64_t length = most; length > most / 4; --length)
      if (extent % length == 0 && (best == 0 || workOf(length) < workOf(best)))
        best = length;
    return best > 0 ? best : most;
  }

  /// Keeps the longest summed dimensions whole while the sum stays exact, cuts
  /// the next one, and leaves the others to the second sum.
  void chooseChunks(int64_t tileDepth) {
    int64_t terms = (1 << 24) / largestMagnitudeOf(factors[0].type) /
                    largestMagnitudeOf(factors[1].type);
    SmallVector<unsigned> summed;
    generic.getReductionDims(summed);
    llvm::stable_sort(summed, [&](unsigned a, unsigned b) {
      return extents[a] > extents[b];
    });
    for (int64_t iterDim : summed) {
      int64_t extent = extents[iterDim];
      if (extent <= terms) {
        terms /= extent;
      } else if (terms > 1 && canCut(iterDim)) {
        cutDim = iterDim;
        extents[iterDim] =
            chunkLengthOf(extent, std::exchange(terms, 1), tileDepth);
        chunkDims.push_back(std::ssize(extents));
        extents.push_back(ceilDiv(extent, extents[iterDim]));
      } else {
        chunkDims.push_back(iterDim);
      }
    }
  }

  /// Adds a factor as bf16. Its cut dimension is padded, and split in two.
  size_t addFactor(GenericBuilder &product, const Contraction::Factor &factor) {
    Value tensor = factor.operand->get();
    AffineMap map = generic.getMatchingIndexingMap(factor.operand);
    SmallVector<AffineExpr> indices(map.getResults());
    Shape shape(shapeOf(tensor));
    if (cutDim >= 0) {
      unsigned dim =
          map.getResultPosition(builder.getAffineDimExpr(cutDim)).value_or(0);
      Shape low(shape.size()), high(shape.size());
      high[dim] = extents.back() * extents[cutDim] - shape[dim];
      if (high[dim] > 0)
        tensor = createPad(builder, s.location, tensor, low, high,
                           builder.getZeroAttr(getElementTypeOrSelf(tensor)));
      shape[dim] = extents[cutDim];
      shape.insert(shape.begin() + dim, extents.back());
      indices.insert(indices.begin() + dim,
                     builder.getAffineDimExpr(extents.size() - 1));
    }
    tensor = widen(s, tensor, factor.type, builder.getBF16Type());
    return product.addInput(createReshape(builder, s.location, tensor, shape),
                            product.mapOf(indices));
  }

  Value multiply() {
    GenericBuilder product(builder, s.location, extents);
    auto positions =
        llvm::map_to_vector(factors, [&](const Contraction::Factor &factor) {
          return addFactor(product, factor);
        });
    Shape resultDims = chunkDims;
    AffineMap resultMap = generic.getIndexingMapsArray().back();
    for (unsigned dim = 0; dim < resultMap.getNumResults(); ++dim)
      resultDims.push_back(resultMap.getDimPosition(dim));
    product.addOutput(createSplat(builder, s.location,
                                  pick(extents, resultDims),
                                  builder.getF32FloatAttr(0)),
                      product.mapOfDims(resultDims));
    linalg::GenericOp made =
        product.build([&](OpBuilder &inner, ValueRange x, ValueRange sums) {
          Scalars in(inner, s.location);
          Value a = in.castFloat(x[positions[0]], inner.getF32Type());
          Value b = in.castFloat(x[positions[1]], inner.getF32Type());
          return SmallVector<Value>{
              in.make<arith::AddFOp>(sums[0], in.make<arith::MulFOp>(a, b))};
        });
    copyMarks(generic, made);
    return made.getResult(0);
  }

  Value addChunks(Value partial) {
    Value start = generic.getOutputs()[0];
    auto add = [&](OpBuilder &inner, Value total, Value chunk) {
      Scalars in(inner, s.location);
      return in.add(total, in.make<arith::FPToSIOp>(total.getType(), chunk));
    };
    if (chunkDims.empty())
      return createMap(builder, s.location, shapeOf(start),
                       builder.getI32Type(), {start, partial},
                       [&](OpBuilder &inner, ValueRange x) {
                         return add(inner, x[0], x[1]);
                       });
    GenericBuilder sum(builder, s.location, shapeOf(partial));
    sum.addInput(partial, sum.identity());
    sum.addOutput(start, sum.identity().getMinorSubMap(shapeOf(start).size()));
    return sum
        .build([&](OpBuilder &inner, ValueRange x, ValueRange totals) {
          return SmallVector<Value>{add(inner, totals[0], x[0])};
        })
        .getResult(0);
  }

  linalg::GenericOp generic;
  std::array<Contraction::Factor, 2> factors;
  OpBuilder builder;
  Scalars s;
  /// If a dimension is cut, a new last one counts its chunks.
  Shape extents;
  int64_t cutDim = -1;
  /// The iteration dimensions that the second sum runs over.
  Shape chunkDims;
};

void widenFactors(linalg::GenericOp generic, const Contraction &contraction,
                  const tpusim::MatrixUnitSpec &mxu) {
  auto [a, b] = contraction.factors;
  if (mxu.supports(a.type, b.type))
    return;
  explain(generic, "types",
          Twine("a product of ") + nameOf(a.type) + " and " + nameOf(b.type) +
              " is widened first, because the MXU does not take these types");
  if (!isFloat(a.type) && !mxu.supports(ElementType::I8))
    return ProductInFloats(generic, contraction).run(mxu.tileDepth());

  // The body widens each factor further, with an op that takes any width.
  OpBuilder builder(generic);
  for (auto [operand, type] : contraction.factors) {
    if (isFloat(type) ? mxu.supports(type) : !isPacked(type))
      continue;
    Type wider =
        isFloat(type) ? Type(builder.getBF16Type()) : builder.getI8Type();
    operand->set(
        widen(Scalars(builder, generic.getLoc()), operand->get(), type, wider));
    generic.getMatchingBlockArgument(operand).setType(wider);
  }
}

struct WidenFactors : impl::WidenFactorsBase<WidenFactors> {
  void runOnEntry(func::FuncOp entry) override {
    tpusim::MatrixUnitSpec mxu(targetOf(entry));
    for (func::FuncOp graph : graphsAndStretchesOf(entry))
      for (auto generic : llvm::to_vector(graph.getOps<linalg::GenericOp>()))
        if (std::optional<Contraction> contraction =
                Contraction::ofMarked(generic))
          widenFactors(generic, *contraction, mxu);
  }
};

} // namespace
} // namespace tpuc
