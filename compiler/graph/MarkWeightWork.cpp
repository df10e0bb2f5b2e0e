#include "compiler/analysis/Access.h"
#include "compiler/analysis/Fences.h"
#include "compiler/analysis/Updates.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/graph/Weights.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_MARKWEIGHTWORK
#include "compiler/ir/Passes.h.inc"

namespace {

/// By how much a result may be larger than its inputs. This allows for padding,
/// and for widening a small tensor.
constexpr int64_t allowedGrowthBytes = 16 << 10;

bool canRunAtLoad(linalg::GenericOp generic) {
  llvm::SmallSetVector<Value, 4> weights;
  for (OpOperand &operand : generic->getOpOperands()) {
    if (!isUsed(generic, operand) ||
        (generic.isDpsInit(&operand) && findSplat(operand.get())))
      continue;
    std::optional<Access> access = Access::of(operand);
    if (!access || !isWeight(access->base) ||
        isFencedBefore(access->base, generic))
      return false;
    weights.insert(access->base);
  }

  // A result of the load entry has to last for all launches, so its users must
  // not overwrite it or return it.
  bool isOnlyRead = true;
  int64_t growthBytes = 0;
  for (Value result : generic.getResults()) {
    growthBytes += byteSizeOf(result);
    forEachUse(result, [&](OpOperand &use) {
      auto user = dyn_cast<linalg::GenericOp>(use.getOwner());
      isOnlyRead &=
          isa<kernel::GatherOp, kernel::RaggedProductOp, kernel::ScanOp,
              kernel::SortOp, kernel::TakeOp, kernel::FenceOp>(
              use.getOwner()) ||
          (isa<kernel::ControlOp, kernel::CallOp>(use.getOwner()) &&
           !overwrites(use)) ||
          (user && user.isDpsInput(&use));
    });
  }
  for (Value weight : weights)
    growthBytes -= byteSizeOf(weight);
  return !weights.empty() && isOnlyRead && growthBytes <= allowedGrowthBytes;
}

struct MarkWeightWork : impl::MarkWeightWorkBase<MarkWeightWork> {
  void runOnEntry(func::FuncOp entry) override {
    for (auto generic : entry.getOps<linalg::GenericOp>())
      if (isRegular(generic) && canRunAtLoad(generic))
        generic->setAttr(attr::atLoad, UnitAttr::get(&getContext()));
  }
};

} // namespace
} // namespace tpuc
