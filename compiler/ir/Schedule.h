#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The compiler's policy. The defaults give our fastest code, and `of` lists
/// where `--schedule xla` differs. These choices belong to the compiler, not to
/// the chip; the manual's page on validation gives the evidence for them.
struct Schedule {
  /// Whether a kernel may go over its blocks again with a reduction's result.
  /// Without this there is no one-pass softmax or normalization.
  bool makesSecondPasses = true;
  /// Whether attention is one kernel, which keeps its scores in VMEM.
  bool fusesAttention = true;
  /// Whether attention leaves out the blocks that a mask hides.
  bool skipsMaskedBlocks = true;
  bool hasDeepPipelines = true;
  /// How much of the VMEM budget the blocks may take.
  double budgetShare = 1;
  /// What the choice of blocks charges for each grid step, beyond its cost.
  double stepChargeNs = 0;
  /// Whether a program first copies its largest matrix operand into VMEM.
  bool preloadsOperand = false;
  /// Whether a convolution with few filters may have its taps as columns.
  bool foldsTaps = true;
  /// Whether a fused dimension may be sharded segment by segment.
  bool shardsSegments = true;
  /// Whether products and collectives may be cut into strips to overlap, and
  /// weights be gathered during the trip of a loop before the one that needs
  /// them.
  bool overlapsDependentWork = true;
  /// Whether tensors may stay in VMEM between kernels.
  bool usesVmemResidency = true;
  /// Whether blocks and prefetches follow estimates for the whole program.
  /// Otherwise each kernel takes the blocks that suit it.
  bool plansResidency = true;
  /// Whether prefetches may fill all the time in which a kernel computes.
  /// Otherwise they fill only that of its products at the peak rate.
  bool estimatesBusyTime = true;
  /// How many calls before its reader a prefetch may start. It takes VMEM from
  /// then on.
  size_t prefetchHosts = 12;
  /// Whether the kernels' own transfers go ahead of prefetches, which can then
  /// start as early as VMEM allows.
  bool prefetchesInBackground = false;
  /// Whether a gather or a scatter may become a view, work on blocks in VMEM,
  /// or compare indices. Otherwise indexed DMA moves each of its slices.
  bool rewritesIndexing = true;
  /// Whether tensors lie in HBM in padded tiles, on a chip that has those.
  bool tilesTensors = false;
  /// Whether elementwise work with several readers is done anew for each,
  /// if its inputs are no larger than its result.
  bool recomputesElements = false;
  /// Whether a product's kernel may hold a reduction of anything but the
  /// product's result.
  bool reducesBesideProducts = true;
  /// If positive, a ragged product has blocks of this size along every
  /// dimension, and computes a whole block of rows for each group that has
  /// some.
  int64_t raggedBlockSize = 0;
  /// Whether a separate op goes over a ragged product's result, to zero the
  /// rows that no group has.
  bool masksRaggedRows = false;
  /// Whether the program is a dump from a real TPU, whose fusions, layouts,
  /// memory spaces and order stand in for ours.
  bool obeysDump = false;

  /// From the attribute of the module around `op`.
  static Schedule of(Operation *op);
};

} // namespace tpuc
