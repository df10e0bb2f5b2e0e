#pragma once

#include "compiler/ir/Upstream.h"
#include "sim/target/Topology.h"

#include "compiler/ir/KernelEnums.h.inc"

namespace tpuc::kernel {

/// What a `#kernel.machine` attribute holds.
struct Machine {
  tpusim::Target target;
  tpusim::Topology topology;
};

// NOLINTNEXTLINE(readability-identifier-naming): LLVM's hashing looks for it.
inline llvm::hash_code hash_value(const std::shared_ptr<const Machine> &held) {
  return llvm::hash_value(held.get());
}

} // namespace tpuc::kernel

#define GET_ATTRDEF_CLASSES
#include "compiler/ir/KernelAttrs.h.inc"

#include "compiler/ir/KernelDialect.h.inc"

#define GET_OP_CLASSES
#include "compiler/ir/KernelOps.h.inc"

namespace tpuc::kernel {

/// For a result of a fusion group, the value inside the group that it stands
/// for. Any other tensor is returned as it is.
mlir::Value lookIntoGroup(mlir::Value tensor);

/// The kernel.span in a kernel's positions, or null.
SpanOp spanOf(FuncOp function);

} // namespace tpuc::kernel
