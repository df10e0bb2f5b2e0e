#pragma once

/// Rough times by which layouts are compared. Whole tensors count as one block,
/// and are timed by the plans that code generation will use. The times are
/// those of one core, since `choose-blocks` may well run a kernel on one.

#include "compiler/codegen/VectorPlan.h"
#include "compiler/graph/OperandForms.h"

namespace tpuc {

/// The time of the units that can work side by side, and of separate kernels.
struct LayoutTime {
  double matrix = 0, vector = 0, transfers = 0, apart = 0;

  LayoutTime operator+(const LayoutTime &other) const {
    return {matrix + other.matrix, vector + other.vector,
            transfers + other.transfers, apart + other.apart};
  }
  /// The units never overlap perfectly, so the less busy ones count too.
  double cycles() const {
    return apart + std::lerp(std::max({matrix, vector, transfers}),
                             matrix + vector + transfers, 0.25);
  }
};

/// A form of an operand, and the time that it takes to make it.
struct TimedForm {
  OperandForm form;
  ElementType type;
  LayoutTime time;
  bool isAsGiven = false;
  /// Whether the copy is expected to share its reader's kernel, as one that
  /// unfolds all windows does. Its result then never moves.
  bool isFused = false;

  static TimedForm of(const Target &target, OperandForm form, Type element);
  static TimedForm asGiven(OpOperand &operand);
};

StridedOperand asOneBlock(const Target &target, const Access &access,
                          ElementType type, ArrayRef<int64_t> extents);

/// A dense tensor over `iterDims`, of which `innermost` come last.
Access denseAccess(ArrayRef<int64_t> extents, Shape iterDims,
                   ArrayRef<int64_t> innermost = {});

/// The time to move a block between HBM and VMEM, at HBM's rate or at that of
/// DMA's runs.
double transferCycles(const Target &target, const Access &access,
                      ElementType type, ArrayRef<int64_t> extents);
/// The time to write so many bytes to HBM, and to read them back.
double roundTripCycles(const Target &target, int64_t bytes);

double vectorCycles(const Target &target, ArrayRef<int64_t> extents,
                    const VectorWork &work);
/// The vector unit's time to copy a block from one layout into another.
double copyCycles(const Target &target, const Access &source,
                  const Access &dest, ElementType type,
                  ArrayRef<int64_t> extents);

} // namespace tpuc
