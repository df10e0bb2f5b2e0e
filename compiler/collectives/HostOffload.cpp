#include "compiler/collectives/HostOffload.h"

#include "compiler/ir/Kernel.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc {

using kernel::Pattern;

bool isPlacement(Operation *op) {
  auto call = dyn_cast<stablehlo::CustomCallOp>(op);
  return call && call.getCallTargetName() == "annotate_device_placement" &&
         op->getNumOperands() == 1 &&
         op->getOperandTypes() == op->getResultTypes();
}

/// The kind of memory that an op asks for, or "".
static StringRef memoryOf(Operation *op) {
  auto all = op->getAttrOfType<DictionaryAttr>("mhlo.frontend_attributes");
  auto kind = all ? all.getAs<StringAttr>("_xla_buffer_placement") : nullptr;
  return kind ? kind.strref() : "";
}

/// Collects the placements that bring a tensor back. Returns false if anything
/// else reads it.
static bool findReturns(Value offloaded, SmallVectorImpl<Operation *> &found) {
  for (OpOperand &use : offloaded.getUses()) {
    Operation *user = use.getOwner();
    if (user->getBlock() != offloaded.getParentBlock())
      return false;
    if (isPlacement(user) && memoryOf(user) == "device")
      found.push_back(user);
    else if (!isa<stablehlo::OptimizationBarrierOp>(user) ||
             !findReturns(user->getResult(use.getOperandNumber()), found))
      return false;
  }
  return true;
}

static void replaceByExchange(Operation *placement, Pattern pattern) {
  OpBuilder builder(placement);
  Value source = placement->getOperand(0);
  Shape chips = llvm::to_vector<6>(llvm::seq(topologyOf(placement).chips()));
  auto exchange = builder.getAttr<kernel::ExchangeAttr>(
      pattern, builder.getDenseI64ArrayAttr(chips), 1, -1, -1,
      /*inRings=*/false, getElementTypeOrSelf(source), nullptr,
      /*continues=*/false);
  placement->replaceAllUsesWith(kernel::CollectiveOp::create(
      builder, placement->getLoc(), source.getType(), source, ValueRange(),
      exchange, stringifyPattern(pattern)));
  placement->erase();
}

static LogicalResult expandOffload(Operation *op) {
  auto type = isPlacement(op)
                  ? dyn_cast<RankedTensorType>(op->getResult(0).getType())
                  : nullptr;
  SmallVector<Operation *> returns;
  if (!type || !type.hasStaticShape() || !memoryOf(op).ends_with("_host") ||
      !findReturns(op->getResult(0), returns))
    return emitError(op->getLoc(), "unsupported placement in '")
           << memoryOf(op)
           << "'; a tensor may only wait in the host's memory until the same "
              "block brings it back";
  if (type.getNumElements() == 0)
    return success();
  for (Operation *back : returns)
    replaceByExchange(back, Pattern::FromHost);
  replaceByExchange(op, Pattern::ToHost);
  return success();
}

LogicalResult expandHostOffloads(ModuleOp module) {
  SmallVector<Operation *> offloads;
  module.walk([&](Operation *op) {
    if (!llvm::is_contained({"", "device"}, memoryOf(op)))
      offloads.push_back(op);
  });
  return success(llvm::all_of(
      offloads, [](Operation *op) { return succeeded(expandOffload(op)); }));
}

} // namespace tpuc
