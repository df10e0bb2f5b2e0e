#pragma once

#include "compiler/body/VectorPlan.h"
#include "compiler/kernel/Group.h"

namespace tpuc {

/// The shape of a buffer's block.
Shape blockShapeOf(const Group::Buffer &buffer, ArrayRef<int64_t> sizes);

/// 2 if the block moves, or is an accumulator of the MXU, and its position ever
/// changes; else 1.
int64_t bufferCountOf(const Group &group, size_t buffer,
                      ArrayRef<int64_t> sizes);

/// Estimates a group's time under a blocking, from the costs in sim/arch. It
/// only ranks choices: reported cycles always come from the simulator.
class BlockCost {
public:
  BlockCost(const Target &target, const Group &group);

  int64_t vmemBytes(ArrayRef<int64_t> sizes) const;
  /// Infinite if the blocks are beyond the instructions or the VMEM budget.
  double cycles(const Blocking &blocking) const;

  /// The multiple that a dimension's block should be, to waste no lanes.
  int64_t alignmentOf(int64_t dim) const { return alignments[dim]; }

private:
  struct MemberWork {
    Shape dims;
    std::optional<Contraction> contraction;
    int64_t passes = 1;
    /// Without strides, which depend on the blocks.
    VectorWork vector;
    Shape loadBuffers;
  };

  /// Of one grid step, with full blocks.
  struct StepTime {
    double matrix = 0, vector = 0, latency = 0;
  };

  MemberWork summarize(const Group::Member &member) const;
  bool keepsOrder(ArrayRef<int64_t> sizes) const;
  double fillOf(ArrayRef<int64_t> dims, ArrayRef<int64_t> sizes) const;
  StridedOperand operandOf(int64_t buffer, ArrayRef<int64_t> dims,
                           ArrayRef<int64_t> sizes) const;
  std::optional<StepTime> timeMember(size_t member,
                                     ArrayRef<int64_t> sizes) const;
  std::optional<double> transferCycles(const Group::Buffer &buffer,
                                       ArrayRef<int64_t> sizes,
                                       double cores) const;

  const Target &target;
  const Group &group;
  SmallVector<MemberWork, 2> works;
  Shape alignments;
};

} // namespace tpuc
