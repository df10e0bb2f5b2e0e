#pragma once

/// StableHLO runs a program as a grid of processes, replicas by partitions, and
/// its collectives count in one or both of those. Here the process with the
/// flattened id `replica * partitions + partition` is the chip of that number.

#include "compiler/ir/Machine.h"

namespace tpuc {

bool isCollective(Operation *op);

/// The counts that a module declares.
struct ProcessGrid {
  /// Takes them out of the module, and reports one that is invalid.
  static FailureOr<ProcessGrid> take(ModuleOp module);

  int64_t size() const { return replicas.value_or(1) * partitions.value_or(1); }

  std::optional<int64_t> replicas, partitions;
};

/// Rewrites the entry for a pod. Afterwards each collective lists its chips and
/// has no channel, `partition_id` is the chip's number, and `replica_id` is
/// gone.
///
/// The grid has one process, of which each chip then runs a copy, or one for
/// each chip. If it declares neither count, all numbers are those of chips.
LogicalResult numberByChips(func::FuncOp entry, ProcessGrid grid,
                            int64_t chips);

} // namespace tpuc
