#include "compiler/analysis/Fences.h"

#include "compiler/analysis/StridedLayout.h"
#include "compiler/ir/Attributes.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

Value originOf(Value tensor) {
  while (isa_and_nonnull<kernel::ViewOp, tensor::PadOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

bool isFencedBefore(Value tensor, Operation *reader) {
  bool isFenced = false;
  forEachUse(originOf(tensor), [&](OpOperand &use) {
    isFenced |= isa<kernel::FenceOp>(use.getOwner()) &&
                use.getOwner()->isBeforeInBlock(reader);
  });
  return isFenced;
}

bool hasFixedLayout(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    auto fence = dyn_cast<kernel::FenceOp>(user);
    return fence ? fence.getLayout().has_value() : user->hasAttr(attr::layout);
  });
}

Fences::Fences(ArrayRef<func::FuncOp> graphs) {
  for (func::FuncOp graph : graphs)
    for (auto fence : graph.getOps<kernel::FenceOp>())
      if (!fence.getLayout())
        byBlock[fence->getBlock()].push_back(fence);
}

Operation *Fences::firstAfter(Value value) const {
  auto found = byBlock.find(value.getParentBlock());
  if (found == byBlock.end())
    return nullptr;
  Operation *definition = value.getDefiningOp();
  const auto *next =
      llvm::partition_point(found->second, [&](Operation *fence) {
        return definition && fence->isBeforeInBlock(definition);
      });
  return next == found->second.end() ? nullptr : *next;
}

/// It looks from both ends, since a fence is near one of them. Asking for the
/// order of ops would number the whole block anew after each fusion.
bool Fences::standBetween(Operation *earlier, Operation *later) const {
  if (earlier == later || !byBlock.contains(earlier->getBlock()))
    return false;
  auto isFence = [](Operation *op) {
    auto fence = dyn_cast<kernel::FenceOp>(op);
    return fence && !fence.getLayout();
  };
  for (Operation *up = earlier->getNextNode(), *down = later->getPrevNode();
       up && down && up != later;
       up = up->getNextNode(), down = down->getPrevNode())
    if (isFence(up) || isFence(down))
      return true;
  return false;
}

} // namespace tpuc
