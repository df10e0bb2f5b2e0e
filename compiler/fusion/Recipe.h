#pragma once

/// For computing a tensor again in the body of a loop or a branch.

#include "compiler/ir/Kernel.h"
#include "compiler/ir/Machine.h"

namespace tpuc {

/// The ops that compute some tensors again, and the tensors that they start
/// from.
struct Recipe {
  /// Follows `tensor` back for as long as `isRemade` says.
  void add(Value tensor, function_ref<bool(Value)> isRemade);

  /// Each comes after those that it needs.
  llvm::SetVector<Operation *> ops;
  llvm::SetVector<Value> sources;
};

/// The argument through which a body of `control` gets `tensor`, which is
/// captured if it was not already.
BlockArgument capture(kernel::ControlOp control, func::FuncOp body,
                      Value tensor);
void dropUnusedCaptures(kernel::ControlOp control);

} // namespace tpuc
