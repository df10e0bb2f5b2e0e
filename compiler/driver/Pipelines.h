#pragma once

#include "compiler/driver/Compiler.h"
#include "compiler/ir/Machine.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace tpuc {

/// A run of passes that takes a program from one stage to the next.
struct StagePipeline {
  /// The stage that it reaches. `tpuc --emit STAGE` stops after it, and
  /// `tpu-opt --to-STAGE` runs it.
  StringRef stage;
  StringRef summary;
  void (*addPasses)(OpPassManager &, const Options &);
};

/// All of them, in the order in which they run.
ArrayRef<StagePipeline> stagePipelines();

} // namespace tpuc
