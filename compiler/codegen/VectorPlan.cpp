#include "compiler/codegen/VectorPlan.h"

namespace tpuc {

using tpusim::Opcode;

static tpusim::Cost costOfPlan(const Target &target, const VectorPlan &plan,
                               ArrayRef<int64_t> extents,
                               const VectorWork &work) {
  auto arranged = [&](ArrayRef<int64_t> byLoop, int64_t forUnit) {
    tpusim::Dims dims;
    for (int64_t loop : plan.loops)
      dims.append(loop < 0 ? forUnit : byLoop[loop]);
    return dims;
  };
  tpusim::VectorLoop loop = {arranged(extents, 1)};
  loop.body.reserve(work.loads.size() + work.stores.size());
  for (const StridedOperand &load : work.loads)
    loop.body.push_back({.opcode = Opcode::VectorLoad,
                         .alu = {AluOp::Mov, load.type},
                         .strides = arranged(load.strides, 0)});
  for (auto [store, combiner] : llvm::zip(work.stores, work.combiners))
    loop.body.push_back(
        {.opcode = combiner ? Opcode::VectorReduce : Opcode::VectorStore,
         .alu = {combiner.value_or(AluOp::Mov), store.type},
         .sources = {tpusim::Operand::vector(0)},
         .strides = arranged(store.strides, 0)});
  return costOf(target, loop, {work.aluSlots, work.eupSlots});
}

std::optional<VectorPlan> VectorPlan::choose(const Target &target,
                                             ArrayRef<int64_t> extents,
                                             const VectorWork &work) {
  Shape walked, free, contiguous;
  for (int64_t loop = 0; loop < std::ssize(extents); ++loop) {
    if (extents[loop] == 1)
      continue;
    walked.push_back(loop);
    if (llvm::is_contained(work.orderedLoops, loop))
      continue;
    free.push_back(loop);
    if (llvm::any_of(
            llvm::concat<const StridedOperand>(work.loads, work.stores),
            [&](const StridedOperand &operand) {
              return operand.strides[loop] == byteSizeOf(operand.type);
            }))
      contiguous.push_back(loop);
  }

  std::optional<VectorPlan> best;
  auto consider = [&](int64_t sublane, int64_t lane) {
    VectorPlan plan;
    llvm::copy_if(walked, std::back_inserter(plan.loops), [&](int64_t loop) {
      return loop != sublane && loop != lane;
    });
    if (sublane >= 0 || !plan.loops.empty())
      plan.loops.push_back(sublane);
    plan.loops.push_back(lane);
    if (plan.loops.size() > tpusim::maxRank)
      return;
    plan.cost = costOfPlan(target, plan, extents, work);
    if (!best || plan.cost.issueCycles < best->cost.issueCycles)
      best = plan;
  };
  if (free.size() < 2)
    consider(-1, free.empty() ? -1 : free[0]);
  for (int64_t lane : llvm::reverse(contiguous.empty() ? free : contiguous))
    for (int64_t sublane : llvm::reverse(free))
      if (sublane != lane)
        consider(sublane, lane);
  return best;
}

} // namespace tpuc
