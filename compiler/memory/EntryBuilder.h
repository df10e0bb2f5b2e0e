#pragma once

#include "compiler/memory/Placement.h"

namespace tpuc {

struct MemoryPlan {
  const Target &target;
  SymbolTable &kernels;
  const Placement &placement;
  const DenseMap<Value, StringAttr> &buffers;
  const StoredLayouts &layouts;
  StringAttr scratch;
};

/// Puts a function `name` before `graph`, which runs the placement's ops:
/// launches, prefetches, and the scalar code of loops and branches.
void buildEntry(const MemoryPlan &plan, func::FuncOp graph, StringRef name);

} // namespace tpuc
