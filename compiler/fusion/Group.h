#pragma once

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/fusion/Liveness.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

/// The members of a fusion group, expressed over one set of dimensions.
///
/// Each generic has iteration dimensions of its own. Where one member reads
/// what another wrote, the two that walk the same elements become one dimension
/// of the group. For a dense layer:
///
///   y[m, n] += x[m, k] * w[k, n]        iteration dimensions m, n, k
///   z[i, j] = max(y[i, j] + b[j], 0)    iteration dimensions i, j
///
/// Reading y ties i to m and j to n, so the group has three dimensions. m and n
/// are parallel. k is accumulated: y stays in VMEM while the grid goes along k,
/// and the second member, the epilogue, runs on the last of those grid steps.
/// Only x, w, b and z move between HBM and VMEM.
///
/// A dimension is split where a reshape lies between two members, and two
/// dimensions are merged where they are contiguous in every tensor.
struct Group {
  /// The grid walks the kinds in this order, the first outermost.
  enum class DimKind {
    Parallel, ///< Its blocks are independent.
    /// A reduction in the epilogue, as when a product's rows are summed. Its
    /// blocks follow each other, with all accumulated ones inside each.
    Folded,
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
    /// Whether only members of one loop use it, so that it needs no VMEM.
    bool staysInRegisters = false;

    /// The input whose block this one is a part of, or -1. The two then have
    /// the same access.
    int64_t owner = -1;
    /// For each axis, how far into the block its elements start. It is empty
    /// unless the block is shared.
    Shape shifts;

    bool isMoved() const { return result ? stored : owner < 0; }
    bool hasOwnBlock() const { return !staysInRegisters && owner < 0; }
  };

  struct Member {
    linalg::GenericOp op;
    /// For each of the op's iteration dimensions, the dimensions of the group
    /// that make it up, outermost first.
    SmallVector<Shape> groupDims;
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

  /// Consecutive members that run together, as one matrix product or one vector
  /// loop over the blocks. They have the same dimensions and use the same unit,
  /// and either all or none of them are in the epilogue.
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
    /// If the maximum is needed outside the group, the buffer that is stored.
    /// The members use another, in which the maximum is never -inf.
    int64_t stored = -1;
  };

  Shape extents;
  SmallVector<DimKind> kinds;
  SmallVector<Buffer, 4> buffers;
  SmallVector<Member, 2> members;
  SmallVector<Loop, 2> loops;
  std::optional<RunningMax> runningMax;
  /// Absent unless a mask hides some of its elements.
  std::optional<Liveness> live;

  /// `ops` are regular and in program order. Fails if a value passes between
  /// two of them other than whole, element for element.
  static std::optional<Group> of(ArrayRef<linalg::GenericOp> ops);

  ArrayRef<Member> membersOf(const Loop &loop) const {
    return ArrayRef(members).slice(loop.first, loop.count);
  }
  /// The last member can stand for its whole loop, since they are all alike.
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
  /// For each loop, its stage in the pipeline of slices along `dim`. That is
  /// how often its inputs have changed between the two units on their way, or
  /// -1 if the loop does not run along `dim`.
  Shape stagesAlong(int64_t dim) const;
  /// The accumulated dimensions, in the order in which the grid must walk them.
  Shape accumulatedDims() const;
  /// Equal for groups that differ only in their tensors and constants.
  std::string signature() const;
};

/// The member that does the most work, after which the kernel is named.
linalg::GenericOp anchorOf(ArrayRef<linalg::GenericOp> members);

} // namespace tpuc
