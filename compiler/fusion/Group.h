#pragma once

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

/// Generics that share one kernel, expressed over one set of dimensions. Loops
/// that walk the same elements of a shared value become one dimension, and
/// dimensions that are contiguous everywhere are merged.
struct Group {
  enum class DimKind {
    Parallel,    ///< Its blocks are independent.
    Accumulated, ///< A reduction whose blocks are consecutive grid steps.
    Whole,       ///< Must not be cut.
  };

  /// A tensor's block in VMEM. The access runs over the group's dimensions.
  struct Buffer {
    Access access;
    Type element;
    /// The result that the group computes into it; null for an input.
    OpResult result;
    /// Whether a result is needed outside the group.
    bool stored = false;
    /// The update, if any, into whose destination the result goes directly.
    kernel::UpdateOp update;
    /// Whether the whole tensor is likely to lie in VMEM too.
    bool isResident = false;
    /// Whether it only passes between the members of one loop.
    bool staysInRegisters = false;

    bool isMoved() const { return !result || stored; }
  };

  struct Member {
    linalg::GenericOp op;
    /// The dimensions of each loop, outermost first.
    SmallVector<Shape> dimsOfLoop;
    /// For each operand, the buffer that it reads; -1 if it is unused or an
    /// initial value that is a constant.
    Shape operandBuffers;
    Shape resultBuffers;
    /// Whether it needs an accumulated result, and so runs on the last step.
    bool isEpilogue = false;

    Shape dims() const;
    ArrayRef<int64_t> inputBuffers() const {
      return ArrayRef(operandBuffers).drop_back(resultBuffers.size());
    }
    bool usesMxu() const { return op->hasAttr(attr::matrix); }
  };

  /// Consecutive members that make one pass over the blocks together.
  struct Loop {
    size_t first = 0, count = 0;
    /// The buffers of its inputs and of its results, as far as they are in
    /// VMEM.
    Shape loads, stores;
  };

  /// A softmax whose keys are accumulated. Its weights are taken relative to
  /// the maximum so far, and the sums over them are rescaled whenever that
  /// rises.
  struct RunningMax {
    size_t member;
    /// The buffers of the sums, and a scratch buffer shaped like the maximum.
    Shape sums;
    int64_t correction = -1;
  };

  Shape extents;
  SmallVector<DimKind> kinds;
  SmallVector<Buffer, 4> buffers;
  SmallVector<Member, 2> members;
  SmallVector<Loop, 2> loops;
  std::optional<RunningMax> runningMax;

  /// `ops` are regular and in program order. Fails if a value passes between
  /// two of them other than whole, element for element.
  static std::optional<Group> of(ArrayRef<linalg::GenericOp> ops);

  ArrayRef<Member> membersOf(const Loop &loop) const {
    return ArrayRef(members).slice(loop.first, loop.count);
  }
  /// All members of a loop have its dimensions, its unit and its turn.
  const Member &lastOf(const Loop &loop) const {
    return membersOf(loop).back();
  }
  bool raisesMaximum(const Loop &loop) const {
    return runningMax && &lastOf(loop) == &members[runningMax->member];
  }

  bool reduces(const Member &member, int64_t dim) const;
  /// Whether slices along `dim` would give both the MXUs and the vector unit
  /// work that is independent from slice to slice.
  bool canSlice(int64_t dim) const;
  /// For each loop, how often its inputs have passed between those two units
  /// on their way; -1 if it lacks `dim`.
  Shape stagesAlong(int64_t dim) const;
  /// In the order in which they must be walked.
  Shape accumulatedDims() const;
  /// Equal for groups that differ only in their tensors and constants.
  std::string signature() const;
};

/// The member that a kernel is named after.
linalg::GenericOp anchorOf(ArrayRef<linalg::GenericOp> members);

/// The generics of all graphs by their `kernel.group` mark, in the order in
/// which the groups end. An unmarked generic is a group of its own.
SmallVector<SmallVector<linalg::GenericOp, 2>>
collectGroups(func::FuncOp entry);

} // namespace tpuc
