/// Finds out why a kernel that looks like attention skips nothing, by tracing
/// its scores again.

#include "compiler/analysis/Dimensions.h"
#include "compiler/fusion/Group.h"
#include "compiler/ir/Explanations.h"

#include <fmt/format.h>

namespace tpuc {
namespace {

/// The scores, in the body of the member that finds their maximum or else
/// subtracts from them.
std::pair<const Group::Member *, Value> findScores(const Group &group) {
  for (const Group::Member &member : group.members) {
    if (member.usesMxu())
      continue;
    linalg::GenericOp op = member.op;
    if (auto combiner = Combiner::of(op, 0);
        combiner && isa<arith::MaximumFOp>(combiner->operation))
      return {&member, combiner->value};
    for (auto power : op.getBody()->getOps<math::ExpOp>())
      if (auto shifted = power.getOperand().getDefiningOp<arith::SubFOp>())
        return {&member, shifted.getLhs()};
  }
  return {};
}

/// The longest dimension that the scores have and that a product sums along.
int64_t keyCountOf(const Group &group, const Group::Member &scores) {
  int64_t count = 0;
  for (int64_t dim : scores.dims())
    for (const Group::Member &member : group.members)
      if (group.reduces(member, dim))
        count = std::max(count, group.extents[dim]);
  return count;
}

std::string findCause(const Group &group, const Group::Member &member,
                      Value scores) {
  if (group.live)
    return "the cost model expects no gain";
  linalg::GenericOp op = member.op;
  int64_t keys = keyCountOf(group, member), unit = spanUnitOf(targetOf(op));
  if (keys <= unit)
    return fmt::format("keys are skipped in units of {}, and it has only {}",
                       unit, keys);

  Shape extents(op.getStaticLoopRanges());
  Shape rows = dimsOf(op.getIndexingMapsArray().back());
  Tracer fixed(extents), varying(extents);
  auto isAvailable = [](Value) { return true; };
  varying.allowSymbols(rows, isAvailable);
  Cases cases = varying.valueIn(op, varying.ownIndex(), scores);
  auto hides = [](const Case &next) {
    return next.isCertain && isMaskValue(next.fact.real);
  };
  auto has = [&](Fact::Kind kind) {
    return llvm::any_of(
        cases, [&](const Case &next) { return next.fact.kind == kind; });
  };
  bool hasData = !llvm::all_of(cases, std::mem_fn(&Case::isCertain));
  if (llvm::none_of(cases, hides)) {
    if (hasData)
      return "its mask is data, or is not built from comparisons of indices "
             "and positions";
    if (has(Fact::Kind::Real))
      return "its mask value is above -2^25, so it is only a penalty";
    if (has(Fact::Kind::Unknown))
      return "what it adds to its scores is data, or is a penalty above -2^25";
    return "it has no mask";
  }
  if (keys < leastUnitsForSymbols * unit &&
      llvm::none_of(fixed.valueIn(op, fixed.ownIndex(), scores), hides))
    return fmt::format("its mask depends on positions, which pay only from {} "
                       "keys on, and it has {}",
                       leastUnitsForSymbols * unit, keys);
  bool isFinite = llvm::any_of(cases, [&](const Case &next) {
    return hides(next) && std::isfinite(next.fact.real);
  });
  if (isFinite && (hasData || has(Fact::Kind::Unknown)))
    return "its mask value is finite, and data may mask a whole row, in which "
           "every key then counts; mask with -inf";
  if (isFinite && op.getNumReductionLoops() == 0)
    return "its mask value is finite, and what it subtracts from its scores is "
           "not known to be their maximum; mask with -inf";
  return "the keys that its mask hides do not form ranges, or their weights "
         "are not zero in every sum";
}

} // namespace

void explainNoSkipping(kernel::GroupOp op, const Group &group) {
  if (!wantsExplanations(op) || !maySkip(group) ||
      llvm::count_if(group.members, std::mem_fn(&Group::Member::usesMxu)) < 2)
    return;
  auto [member, scores] = findScores(group);
  if (member)
    explain(op, "skipping",
            "'" + op.getLabel() +
                "' skips no blocks: " + findCause(group, *member, scores));
}

} // namespace tpuc
