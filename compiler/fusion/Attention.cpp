#include "compiler/fusion/Attention.h"

#include "compiler/analysis/Access.h"
#include "compiler/fusion/Scores.h"

namespace tpuc {

/// The producers and reducers of the scores, and the generics between them that
/// need their results.
static SmallVector<linalg::GenericOp, 2> gather(const Scores &scores) {
  DenseSet<Operation *> taken;
  taken.insert_range(scores.producers);
  taken.insert_range(scores.reducers);
  auto isTaken = [&](Value tensor) {
    return taken.contains(View::of(tensor).base.getDefiningOp());
  };
  SmallVector<linalg::GenericOp, 2> members;
  linalg::GenericOp last = scores.reducers.back();
  for (Operation *op = scores.producers.front(); op != last->getNextNode();
       op = op->getNextNode()) {
    auto generic = dyn_cast<linalg::GenericOp>(op);
    if (generic &&
        (taken.contains(op) ||
         (llvm::any_of(op->getOperands(), isTaken) && isRegular(generic)))) {
      taken.insert(op);
      members.push_back(generic);
    }
  }
  return members;
}

SmallVector<linalg::GenericOp, 2> findAttention(linalg::GenericOp first,
                                                size_t limit) {
  if (!first->hasAttr(attr::matrix))
    return {};
  if (std::optional<Scores> scores = Scores::of(first);
      scores && scores->areWorthRecomputing())
    if (auto members = gather(*scores); members.size() <= limit)
      return members;

  SmallVector<linalg::GenericOp, 2> members;
  llvm::SmallSetVector<Operation *, 8> readers;
  bool exponentiates = false, reduces = false;
  for (linalg::GenericOp op = first;
       op && isRegular(op) && members.size() < limit;) {
    members.push_back(op);
    if (op != first && op->hasAttr(attr::matrix))
      return exponentiates && reduces ? members : decltype(members)();
    exponentiates |= !op.getBody()->getOps<math::ExpOp>().empty();
    reduces |= op != first && op.getNumReductionLoops() > 0;
    for (Value result : op.getResults())
      forEachUse(result, [&](OpOperand &use) {
        readers.insert(op->getBlock()->findAncestorOpInBlock(*use.getOwner()));
      });
    if (readers.empty())
      break;
    Operation *next = std::ranges::min(readers, [](Operation *a, Operation *b) {
      return a->isBeforeInBlock(b);
    });
    readers.remove(next);
    op = dyn_cast<linalg::GenericOp>(next);
  }
  return {};
}

} // namespace tpuc
