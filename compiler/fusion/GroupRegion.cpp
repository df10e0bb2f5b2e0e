#include "compiler/fusion/GroupRegion.h"

#include "compiler/analysis/Fences.h"
#include "compiler/analysis/Updates.h"
#include "compiler/fusion/Group.h"

namespace tpuc {

using Ops = llvm::SmallSetVector<Operation *, 8>;

/// Gives `use` its own copies of the views and paddings through which it reads,
/// since ops outside the group may need the originals. Adds them to `inside`.
static void copyViews(OpOperand &use, Ops &inside) {
  Operation *original = use.get().getDefiningOp();
  if (!isa<kernel::ViewOp, tensor::PadOp>(original))
    return;
  Operation *copy = OpBuilder(use.getOwner()).clone(*original);
  use.set(copy->getResult(0));
  if (original->use_empty())
    original->erase();
  copyViews(copy->getOpOperand(0), inside);
  inside.insert(copy);
}

/// Views of a member's result may have stood before the group's place.
static void moveViewsAfter(Operation *source) {
  for (Operation *user : source->getUsers()) {
    if (isa<kernel::ViewOp, tensor::PadOp>(user) &&
        user->getBlock() == source->getBlock() &&
        user->isBeforeInBlock(source)) {
      user->moveAfter(source);
      moveViewsAfter(user);
    }
  }
}

void moveIntoGroup(ArrayRef<linalg::GenericOp> members, kernel::WorkAttr work) {
  Ops inside;
  auto isOutside = [&](OpOperand &use) {
    return !inside.contains(use.getOwner());
  };
  for (linalg::GenericOp member : members) {
    for (OpOperand &use : member->getOpOperands())
      if (inside.contains(originOf(use.get()).getDefiningOp()))
        copyViews(use, inside);
    inside.insert(member);
  }
  for (linalg::GenericOp member : members)
    for (OpResult result : member->getResults())
      if (kernel::UpdateOp update = updateTaking(result))
        inside.insert(update);

  SmallVector<Value> needed;
  for (Operation *op : inside)
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUses(), isOutside))
        needed.push_back(result);
  OpBuilder builder(members.back());
  auto group = kernel::GroupOp::create(builder, anchorOf(members).getLoc(),
                                       ValueRange(needed).getTypes(),
                                       /*blocking=*/nullptr, work);
  for (auto [before, after] : llvm::zip(needed, group.getResults()))
    before.replaceUsesWithIf(after, isOutside);
  builder.createBlock(&group.getBody());
  Operation *end = kernel::ReturnOp::create(builder, group.getLoc(), needed);
  for (Operation *op : inside)
    op->moveBefore(end);
  moveViewsAfter(group);
}

} // namespace tpuc
