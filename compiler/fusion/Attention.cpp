#include "compiler/fusion/Attention.h"

#include "compiler/analysis/Access.h"

namespace tpuc {

SmallVector<linalg::GenericOp, 2> findAttention(linalg::GenericOp first,
                                                size_t limit) {
  if (!first->hasAttr(attr::matrix))
    return {};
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
