/// A mask that depends on indices alone is often built once for a whole model,
/// as a tensor with an element for each query and key. Kernels that skip masked
/// blocks need the mask only near its edge, and there a comparison of indices
/// is far cheaper than writing and reading that tensor.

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

Value buildMembership(const Scalars &s, const IndexSet &set) {
  Type type = s.builder.getI32Type();
  Value holds = s.boolean(true);
  for (const Linear &bound : set) {
    // The positive terms go on the left, and the negative ones on the right.
    std::array<Value, 2> sides = {
        s.constant(s.builder.getIntegerAttr(type, bound.constant)),
        s.constant(s.builder.getIntegerAttr(type, 0))};
    for (auto [dim, factor] : llvm::enumerate(bound.coefficients())) {
      if (factor == 0)
        continue;
      Value index =
          s.make<arith::IndexCastOp>(type, s.create<linalg::IndexOp>(dim));
      Value &side = sides[factor < 0];
      side = s.add(s.mul(index, std::abs(factor)), side);
    }
    holds = s.both(
        s.make<arith::CmpIOp>(arith::CmpIPredicate::sge, sides[0], sides[1]),
        holds);
  }
  return holds;
}

/// Tests for every case but those with the commonest value.
Value buildElement(const Scalars &s, const Cases &cases, Type type) {
  Fact otherwise =
      std::ranges::max(cases, {}, [&](const Case &candidate) {
        return std::pair(std::ranges::count(cases, candidate.fact, &Case::fact),
                         candidate.fact.isZero());
      }).fact;
  Value element = s.constant(otherwise.asConstant(type));
  for (const Case &next : cases)
    if (next.fact != otherwise)
      element = s.select(buildMembership(s, next.where),
                         s.constant(next.fact.asConstant(type)), element);
  return element;
}

/// Whether the cases give each element of a large matrix a constant, by bounds
/// whose terms fit 32 bits.
bool isLargeFixedMask(const Cases &cases, Type type, ArrayRef<int64_t> extents,
                      int64_t unit) {
  bool isLarge = false;
  for (const Case &next : cases) {
    if (!next.isCertain || !next.fact.asConstant(type))
      return false;
    for (const Linear &bound : next.where) {
      int64_t magnitude = std::abs(bound.constant), terms = 0, longest = 0;
      for (auto [factor, extent] : llvm::zip(bound.coefficients(), extents)) {
        magnitude += std::abs(factor) * extent;
        terms += factor != 0;
        longest = std::max(longest, factor != 0 ? extent : 0);
      }
      if (magnitude > INT32_MAX)
        return false;
      isLarge |= terms > 1 && longest >= leastUnits * unit;
    }
  }
  return isLarge;
}

void inlineMasksOf(linalg::GenericOp reader, const Scores &scores,
                   BandedMatrices &matrices) {
  Shape extents(reader.getStaticLoopRanges());
  SmallVector<Linear> index;
  for (auto [dim, extent] : llvm::enumerate(extents))
    index.push_back(extent > 1 ? Linear::variable(dim) : 0);
  for (OpOperand *input : usedInputsOf(reader)) {
    if (llvm::is_contained(scores.producers,
                           View::of(input->get()).base.getDefiningOp()))
      continue;
    Value element = reader.getMatchingBlockArgument(input);
    Cases cases = Tracer(extents, &matrices).valueIn(reader, index, element);
    if (!isLargeFixedMask(cases, element.getType(), extents,
                          spanUnitOf(targetOf(reader))))
      continue;
    OpBuilder builder(reader);
    Location location = input->get().getLoc();
    GenericBuilder mask(builder, location, extents);
    mask.addFreshOutput(element.getType(), mask.identity());
    linalg::GenericOp built =
        mask.build([&](OpBuilder &inner, ValueRange, ValueRange) {
          return SmallVector<Value>{
              buildElement(Scalars(inner, location), cases, element.getType())};
        });
    eraseDeadOps(*built.getBody());
    input->set(built.getResult(0));
    SmallVector<AffineMap> maps = reader.getIndexingMapsArray();
    maps[input->getOperandNumber()] = mask.identity();
    reader.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
  }
}

struct InlineMasks : impl::InlineMasksBase<InlineMasks> {
  void runOnEntry(func::FuncOp entry) override {
    if (!Schedule::of(entry).skipsMaskedBlocks)
      return;
    BandedMatrices matrices;
    for (func::FuncOp graph : graphsOf(entry)) {
      for (auto generic : llvm::to_vector(graph.getOps<linalg::GenericOp>())) {
        std::optional<Scores> scores = Scores::of(generic);
        if (!scores || scores->escapes || scores->producers.front() != generic)
          continue;
        for (linalg::GenericOp reader : scores->producers)
          if (!reader->hasAttr(attr::matrix))
            inlineMasksOf(reader, *scores, matrices);
      }
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc
