#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The choices in which `--schedule xla` differs from our fastest code. They
/// belong to the compiler, not the chip: docs/validation.md gives the evidence.
struct Schedule {
  /// Whether a kernel may go over its blocks again with a reduction's result.
  /// Without this there is no blockwise attention, and no one-pass softmax.
  bool makesSecondPasses = true;
  bool hasDeepPipelines = true;
  /// How much of the VMEM budget the blocks may take.
  double budgetShare = 1;
  /// What the choice of blocks charges for each grid step, beyond its cost.
  double stepChargeNs = 0;
  /// Whether a program first copies its largest matrix operand into VMEM.
  bool preloadsOperand = false;

  /// From the mark on the module around `op`.
  static Schedule of(Operation *op) {
    if (!op->getParentOfType<ModuleOp>()->hasAttr(attr::xlaSchedule))
      return {};
    return {.makesSecondPasses = false,
            .hasDeepPipelines = false,
            .budgetShare = 0.75,
            .stepChargeNs = 500,
            .preloadsOperand = true};
  }
};

} // namespace tpuc
