#pragma once

/// StableHLO runs a program as a grid of processes, replicas by partitions, and
/// its collectives count in one or both of those. Here the process with the
/// flattened id `replica * partitions + partition` is the chip of that number.

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The only custom call that is a collective is `ragged_all_to_all`.
bool isCollective(Operation *op);
/// The number of chips in each group of a collective, once `numberByChips` has
/// run. It is 1 for a permutation, which has no groups.
int64_t groupSizeOf(Operation *collective);

/// The numbers of replicas and of partitions that a module declares.
struct ProcessGrid {
  /// Reads the counts and removes them from the module. Reports an error if one
  /// is invalid.
  static FailureOr<ProcessGrid> take(ModuleOp module);

  int64_t size() const { return replicas.value_or(1) * partitions.value_or(1); }

  std::optional<int64_t> replicas, partitions;
};

/// Rewrites the entry to refer to chips instead of processes. Afterwards each
/// collective lists chips and has no channel, `partition_id` is the chip's
/// number, and no `replica_id` remains.
///
/// The grid must have either one process for each chip, or a single process, of
/// which every chip then runs a copy. If the module declares neither count, the
/// numbers in its collectives are taken to be chips.
LogicalResult numberByChips(func::FuncOp entry, ProcessGrid grid,
                            int64_t chips);

} // namespace tpuc
