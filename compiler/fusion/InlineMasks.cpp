/// A mask that depends on indices alone is often built once for a whole model,
/// as a tensor with an element for each query and key. Kernels that skip masked
/// blocks need the mask only near its edge, and there a comparison of indices
/// is far cheaper than writing and reading that tensor. If the mask also takes
/// in data, such as which keys are padding, the kernel reads only that data.

#include "compiler/analysis/Access.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/fusion/Liveness.h"
#include "compiler/fusion/Scores.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {
#define GEN_PASS_DEF_INLINEMASKS
#include "compiler/ir/Passes.h.inc"

namespace {

/// In a mask of fewer units than this, most of what is live lies near the edge.
constexpr int64_t leastUnits = 4;

Value constantOf(const Scalars &s, int64_t value) {
  return s.constant(s.builder.getI32IntegerAttr(static_cast<int32_t>(value)));
}

/// Adds to `sum` the terms of `value` whose coefficients have the `sign`,
/// without that sign.
Value addTerms(const Scalars &s, const IndexSpace &space, const Linear &value,
               int64_t sign, Value sum) {
  for (auto [variable, factor] : llvm::enumerate(value.coefficients())) {
    if (factor * sign <= 0)
      continue;
    Value term;
    if (const auto *quotient = space.findQuotient(variable)) {
      const Linear &dividend = quotient->dividend;
      term = s.div(s.sub(addTerms(s, space, dividend, 1,
                                  constantOf(s, dividend.constant)),
                         addTerms(s, space, dividend, -1, constantOf(s, 0))),
                   quotient->divisor);
    } else {
      term = s.make<arith::IndexCastOp>(sum.getType(),
                                        s.create<linalg::IndexOp>(variable));
    }
    sum = s.add(s.mul(term, factor * sign), sum);
  }
  return sum;
}

Value buildMembership(const Scalars &s, const IndexSpace &space,
                      const IndexSet &set) {
  Value holds = s.boolean(true);
  for (const Linear &bound : set) {
    Value left = addTerms(s, space, bound, 1, constantOf(s, bound.constant));
    Value right = addTerms(s, space, bound, -1, constantOf(s, 0));
    holds = s.both(
        s.make<arith::CmpIOp>(arith::CmpIPredicate::sge, left, right), holds);
  }
  return holds;
}

/// Tests for every case but those with the commonest value.
Value buildElement(const Scalars &s, const IndexSpace &space,
                   const Cases &cases, Type type) {
  Fact otherwise =
      std::ranges::max(cases, {}, [&](const Case &candidate) {
        return std::pair(std::ranges::count(cases, candidate.fact, &Case::fact),
                         candidate.fact.isZero());
      }).fact;
  Value element = s.constant(otherwise.asConstant(type));
  for (const Case &next : cases)
    if (next.fact != otherwise)
      element = s.select(buildMembership(s, space, next.where),
                         s.constant(next.fact.asConstant(type)), element);
  return element;
}

/// Whether every partial sum of the value's terms fits 32 bits.
bool fits32Bits(const IndexSpace &space, const Linear &value) {
  int64_t magnitude = std::abs(value.constant);
  for (auto [variable, factor] : llvm::enumerate(value.coefficients())) {
    magnitude +=
        std::abs(factor) * space.boundsOf(Linear::variable(variable)).most;
    const auto *quotient = space.findQuotient(variable);
    if (quotient && factor != 0 && !fits32Bits(space, quotient->dividend))
      return false;
  }
  return magnitude <= INT32_MAX;
}

/// Whether the cases give each element a constant.
bool isFixed(const IndexSpace &space, const Cases &cases, Type type) {
  return llvm::all_of(cases, [&](const Case &next) {
    return next.isCertain && next.fact.asConstant(type) &&
           llvm::all_of(next.where, [&](const Linear &bound) {
             return fits32Bits(space, bound);
           });
  });
}

/// Whether a bound relates two indices, of which one is long.
bool isLargeMask(const IndexSpace &space, const Cases &cases,
                 ArrayRef<int64_t> extents, int64_t unit) {
  return llvm::any_of(cases, [&](const Case &next) {
    return llvm::any_of(next.where, [&](const Linear &bound) {
      Shape related;
      for (auto [dim, extent] : llvm::enumerate(extents))
        if (space.dependsOn(bound, dim))
          related.push_back(extent);
      return related.size() > 1 &&
             std::ranges::max(related) >= leastUnits * unit;
    });
  });
}

/// Builds the generic behind `input` again, over the reader's iteration
/// dimensions. Returns null if the copy might read more than the mask itself.
linalg::GenericOp copyForReader(OpBuilder &builder, OpOperand &input,
                                ArrayRef<int64_t> extents) {
  Access access = *Access::of(input);
  auto source = access.base.getDefiningOp<linalg::GenericOp>();
  if (!source || !access.isPlain() || !isElementwise(source) ||
      source.hasIndexSemantics() ||
      source.getNumDpsInputs() != std::ssize(usedInputsOf(source)))
    return {};
  SmallVector<View> views;
  for (OpOperand *its : usedInputsOf(source)) {
    std::optional<View> view =
        viewThroughResult(access.layoutOver(extents), *its);
    if (!view || (!findSplat(view->base) &&
                  byteSizeOf(view->base) > byteSizeOf(access.base)))
      return {};
    views.push_back(*view);
  }
  auto tensors = llvm::map_to_vector(views, [&](const View &view) {
    return createView(builder, source.getLoc(), view.base, view.layout);
  });
  return createMap(builder, source.getLoc(), extents,
                   getElementTypeOrSelf(access.base), tensors,
                   [&](OpBuilder &inner, ValueRange x) {
                     return cloneBody(inner, source, x).front();
                   })
      .getDefiningOp<linalg::GenericOp>();
}

void inlineMasksOf(linalg::GenericOp reader, const Scores &scores,
                   BandedMatrices &matrices) {
  Shape extents(reader.getStaticLoopRanges());
  for (OpOperand *input : usedInputsOf(reader)) {
    if (llvm::is_contained(scores.producers,
                           View::of(input->get()).base.getDefiningOp()))
      continue;
    Value element = reader.getMatchingBlockArgument(input);
    Tracer tracer(extents, &matrices);
    const IndexSpace &space = tracer.rules.space;
    Cases cases = tracer.valueIn(reader, tracer.ownIndex(), element);
    if (!isLargeMask(space, cases, extents, spanUnitOf(targetOf(reader))))
      continue;
    OpBuilder builder(reader);
    linalg::GenericOp mask;
    if (Type type = element.getType(); isFixed(space, cases, type)) {
      Location location = input->get().getLoc();
      mask = createMap(builder, location, extents, type, {},
                       [&](OpBuilder &inner, ValueRange) {
                         return buildElement(Scalars(inner, location), space,
                                             cases, type);
                       })
                 .getDefiningOp<linalg::GenericOp>();
      eraseDeadOps(*mask.getBody());
    } else if ((mask = copyForReader(builder, *input, extents))) {
      inlineMasksOf(mask, scores, matrices);
    } else {
      continue;
    }
    input->set(mask.getResult(0));
    SmallVector<AffineMap> maps = reader.getIndexingMapsArray();
    maps[input->getOperandNumber()] =
        builder.getMultiDimIdentityMap(extents.size());
    reader.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
  }
}

struct InlineMasks : impl::InlineMasksBase<InlineMasks> {
  void runOnEntry(func::FuncOp entry) override {
    if (!Schedule::of(entry).skipsMaskedBlocks)
      return;
    BandedMatrices matrices;
    for (func::FuncOp graph : graphsOf(entry)) {
      for (const Scores &scores : Scores::allIn(graph))
        for (linalg::GenericOp reader : scores.producers)
          if (scores.escapes.empty() && !reader->hasAttr(attr::matrix))
            inlineMasksOf(reader, scores, matrices);
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc
