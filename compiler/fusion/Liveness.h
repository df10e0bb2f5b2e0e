#pragma once

#include "compiler/analysis/Tracer.h"

namespace tpuc {

struct Group;

/// Which of a group's elements are live. The others are masked: they add
/// nothing to any reduction along `dim`, and nothing else keeps a trace of
/// them.
///
/// For any box of the other dimensions, the live elements lie within a *span*
/// of `dim`. Each row of the grid walks only its own span, and each slice
/// computes only its own. For causal attention, in two rows of two slices:
///
///                keys
///     row 0      M . . .        P   plain: computed without the mask
///                P M . .        M   computed with the mask
///     row 1      P P M .        .   not computed, and not loaded if it lies
///                P P P M            beyond the row's span
///
/// The sets' variables are the group's dimensions, and after those the symbols
/// and the quotients. No quotient in a set depends on `dim`.
struct Liveness {
  int64_t dim = 0, extent = 0;
  /// Spans start and end at its multiples, so that they fill whole tiles.
  int64_t unit = 1;
  IndexSpace space;
  /// Every live element lies in one of these.
  SmallVector<IndexSet> sets;

  SmallVector<Symbol> symbols;
  /// These stand in for `sets` where a symbol is out of range, or is unknown to
  /// a timing-only run.
  SmallVector<IndexSet> setsWithoutSymbols;

  /// Where the mask lets everything through, and for that part, what can
  /// replace some values of the members' bodies.
  IndexSet plain;
  DenseMap<Value, OpFoldResult> plainValues;

  /// If a finite mask value is taken to vanish, the member that finds each
  /// row's maximum, and the limits that this must obey within `checkedRows`.
  std::optional<size_t> checkedMaximum;
  IndexSet checkedRows;
  ScoreLimits limits;

  /// Returns nothing unless the group has a matrix product and an exponential,
  /// and some of its elements are found to be masked.
  static std::optional<Liveness> of(const Group &group);

  /// Whether the span varies along a dimension, if only through a symbol.
  bool dependsOn(int64_t dim) const;
  /// The dimensions along which the symbols vary.
  Shape symbolDims() const;
  /// Whether a member's body is shorter in the plain part, and if so, the ops
  /// that it still needs there, in order.
  bool hasPlainBody(linalg::GenericOp member) const;
  SmallVector<Operation *> plainOpsOf(linalg::GenericOp member) const;
  /// Equal for two groups whose blocks are live alike.
  std::string signature() const;
};

/// Fetching the symbols delays a kernel, which pays only if a dimension has at
/// least this many units to skip among.
constexpr int64_t leastUnitsForSymbols = 4;

/// Whether the group has a matrix product and an exponential, and the schedule
/// lets it skip.
bool maySkip(const Group &group);

/// Says why a group that looks like masked attention skips nothing.
void explainNoSkipping(kernel::GroupOp op, const Group &group);

/// The `unit` of spans on a chip.
int64_t spanUnitOf(const Target &target);

} // namespace tpuc
