#pragma once

#include "compiler/analysis/Updates.h"
#include "compiler/ir/Attributes.h"

namespace tpuc {

/// Whether a whole tensor of the entry function is known once the program is
/// loaded. A generic's result counts only after `mark-weight-work`.
inline bool isWeight(Value base) {
  if (auto argument = dyn_cast<BlockArgument>(base))
    return cast<func::FuncOp>(argument.getOwner()->getParentOp())
               .getArgAttr(argument.getArgNumber(), attr::weight) &&
           !isDonated(base);
  Operation *producer = base.getDefiningOp();
  return isa<arith::ConstantOp>(producer) || producer->hasAttr(attr::atLoad);
}

} // namespace tpuc
