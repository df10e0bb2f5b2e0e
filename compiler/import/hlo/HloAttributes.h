#pragma once

/// The attributes of HLO that say nothing about what a program computes, and
/// those that any instruction may have.

#include "compiler/import/hlo/HloModule.h"

namespace tpuc::hlo {

/// Refuses an attribute of the instruction that is neither `obeyed` nor known
/// to be harmless.
void checkAttributes(const Instruction &instruction,
                     const llvm::StringSet<> &obeyed);

/// Likewise for the attributes of the module and of its computations.
void checkAttributes(const Module &module);

/// The attributes by which StableHLO carries the instruction's sharding. They
/// are empty if it has none.
NamedAttrList shardingOf(MLIRContext &context, const Instruction &instruction);

/// The attributes of the StableHLO module: its processes and its meshes.
NamedAttrList describeProcesses(MLIRContext &context, const Module &module);

} // namespace tpuc::hlo
