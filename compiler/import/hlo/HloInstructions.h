#pragma once

#include "compiler/import/hlo/HloModule.h"

namespace tpuc::hlo {

/// What the instructions of one computation are translated into.
struct Translation {
  const Module &module;
  OpBuilder &builder;
  /// Gives the function of the computation that a field names.
  function_ref<func::FuncOp(Text)> functionOf;
  std::map<const Instruction *, Value> values;
};

/// Builds the StableHLO for an instruction that is no parameter.
Value translate(Translation &translation, const Instruction &instruction,
                Location location);

} // namespace tpuc::hlo
