#pragma once

#include "compiler/driver/Compiler.h"
#include "compiler/ir/Machine.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace tpuc {

class LayerFolding;

/// A run of passes that takes a program from one stage to the next.
struct StagePipeline {
  /// The stage that it reaches. `tpuc --emit STAGE` stops after it, and
  /// `tpu-opt --to-STAGE` runs it.
  StringRef stage;
  StringRef summary;
  /// The folding is null if all layers are compiled.
  void (*addPasses)(OpPassManager &, const Options &, LayerFolding *);
};

/// All of them, in the order in which they run.
ArrayRef<StagePipeline> stagePipelines();

} // namespace tpuc
