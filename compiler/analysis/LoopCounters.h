#pragma once

#include "compiler/ir/Kernel.h"
#include "compiler/ir/Machine.h"

namespace tpuc {

/// Answers questions about the values that follow from constants and from the
/// counters of loops alone, such as the offset of the layer that a trip works
/// on. The scalar unit can compute them ahead of time, even in a timing-only
/// run.
class LoopCounters {
public:
  explicit LoopCounters(func::FuncOp entry);

  /// The loop or branch that runs a graph, or null for the entry.
  kernel::ControlOp callerOf(Operation *graph) const {
    return callers.lookup(graph);
  }

  /// Whether `value` is such a value. It is a scalar, or a tensor of one
  /// element that `unbox-selectors` can turn into one.
  bool determine(Value value) const;

  /// What a scalar in a loop's body is on each trip, or nothing if that is
  /// unknown or there are very many trips.
  std::optional<Shape> valuesOf(Value scalar) const;
  /// Whether a scalar is always at least 0 and at most `most`.
  bool staysWithin(Value scalar, int64_t most) const;
  /// Whether two scalars of one graph are always equal.
  bool areEqual(Value a, Value b) const;

  /// For estimates: how many trips a loop makes, or a guess if that is unknown.
  /// It is 1 for a branch.
  static double likelyTripsOf(kernel::ControlOp control);

private:
  DenseMap<Operation *, kernel::ControlOp> callers;
};

/// If a gather takes one element of a vector that is computed from its indices
/// alone, as `arange` is, returns the generic that computes that vector.
linalg::GenericOp findComputedSource(kernel::GatherOp gather);

} // namespace tpuc
