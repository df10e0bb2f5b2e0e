#include "compiler/Passes.h"
#include "compiler/kernel/BlockSearch.h"

namespace tpuc {
#define GEN_PASS_DEF_CHOOSEBLOCKS
#include "compiler/Passes.h.inc"

namespace {

struct ChooseBlocks : impl::ChooseBlocksBase<ChooseBlocks> {
  void runOnOperation() override {
    func::FuncOp entry = entryOf(getOperation());
    std::optional<Target> target = targetOf(getOperation());
    if (!entry || !target)
      return signalPassFailure();
    BlockSearch search(*target);
    Builder builder(&getContext());
    for (ArrayRef<linalg::GenericOp> members : collectGroups(entry.front())) {
      linalg::GenericOp last = members.back();
      if (last->hasAttr(attr::blocks) || !llvm::all_of(members, isRegular))
        continue;
      std::optional<Group> group = Group::of(members);
      if (!group) {
        last.emitOpError("cannot share a kernel with the rest of its group");
        return signalPassFailure();
      }
      const BlockSearch::Result &best = search.best(*group);
      if (!best.fits()) {
        emitError(last.getLoc(), "the smallest blocks need ")
            << best.vmemBytes << " bytes of VMEM, but a kernel may use "
            << target->kernelBudgetBytes()
            << "; raise vmem.mib or vmem.kernel_budget_mib";
        return signalPassFailure();
      }
      last->setAttr(attr::blocks,
                    builder.getDenseI64ArrayAttr(best.blocking.sizes));
      last->setAttr(attr::order,
                    builder.getDenseI64ArrayAttr(best.blocking.order));
    }
  }
};

} // namespace
} // namespace tpuc
