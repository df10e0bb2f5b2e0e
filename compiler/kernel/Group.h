#pragma once

#include "compiler/dialects/Kernel.h"
#include "compiler/graph/Access.h"
#include "compiler/graph/Reductions.h"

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
  };

  Shape extents;
  SmallVector<DimKind> kinds;
  SmallVector<Buffer, 4> buffers;
  SmallVector<Member, 2> members;

  /// `ops` are regular and in program order. Fails if a value passes between
  /// two of them other than whole, element for element.
  static std::optional<Group> of(ArrayRef<linalg::GenericOp> ops);

  bool reduces(const Member &member, int64_t dim) const;
  /// The member that the kernel is named after.
  linalg::GenericOp anchor() const;
  /// Equal for groups that differ only in their tensors and constants.
  std::string signature() const;
};

/// How a group's dimensions are cut and walked.
struct Blocking {
  Shape sizes;
  /// All dimensions, outermost first. Accumulated ones come last, in order.
  Shape order;
};

/// The generics of a block by their `kernel.group` mark, in the order in which
/// the groups end. An unmarked generic is a group of its own.
SmallVector<SmallVector<linalg::GenericOp, 2>> collectGroups(Block &block);

} // namespace tpuc
