#pragma once

#include "compiler/codegen/VectorPlan.h"
#include "compiler/fusion/LiveShare.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {

/// The shape of a buffer's block.
Shape blockShapeOf(const Group::Buffer &buffer, ArrayRef<int64_t> sizes);

/// How many copies of a block VMEM holds. There are several where that lets
/// DMA, or the MXUs, work on another grid step's block, and none if it stays in
/// registers.
int64_t bufferCountOf(const Group &group, size_t buffer,
                      const Blocking &blocking);

/// Estimates a group's time under a blocking, from the costs in sim/cost. It
/// only ranks choices: reported cycles always come from the simulator.
class BlockCost {
public:
  BlockCost(const Target &target, const Group &group);

  int64_t budgetBytes() const {
    return static_cast<int64_t>(
        schedule.budgetShare * static_cast<double>(target.kernelBudgetBytes()));
  }
  int64_t vmemBytes(const Blocking &blocking) const;
  /// Infinite if the blocks are beyond the instructions or the VMEM budget.
  double cycles(const Blocking &blocking) const;

  /// The multiple that a dimension's block should be, to waste no lanes.
  int64_t alignmentOf(int64_t dim) const { return alignments[dim]; }

private:
  struct LoopWork {
    Shape dims;
    std::optional<Contraction> contraction;
    int64_t passes = 1;
    /// Its operands are filled in later, since their strides depend on the
    /// blocks.
    VectorWork vector;
    Shape loadBuffers;
    /// The slots that the plain part of the live dimension does without.
    int64_t maskSlots = 0;
  };

  /// The cycles that one loop takes on each unit, for a full block or slice.
  struct UnitTime {
    double matrix = 0, vector = 0, latency = 0, scalar = 0;

    double total() const { return matrix + vector + latency; }
    void add(const UnitTime &other, double share) {
      matrix += share * other.matrix;
      vector += share * other.vector;
      latency += share * other.latency;
    }
  };
  /// The cycles of a grid step. It takes `steady` while it overlaps with its
  /// neighbours, and `alone` if it is the last.
  struct GridStepTime {
    double steady = 0, alone = 0, latency = 0;
  };

  LoopWork summarize(const Group::Loop &loop) const;
  bool keepsOrder(ArrayRef<int64_t> sizes) const;
  double fillOf(ArrayRef<int64_t> dims, ArrayRef<int64_t> sizes) const;
  StridedOperand operandOf(int64_t buffer, ArrayRef<int64_t> dims,
                           ArrayRef<int64_t> sizes) const;
  std::optional<UnitTime> timeLoop(size_t number,
                                   const Blocking &blocking) const;
  UnitTime timeRescaling(const Group::RunningMax &running,
                         const Blocking &blocking) const;
  /// `epilogueShare` of the steps run the epilogue.
  GridStepTime timeWhole(ArrayRef<UnitTime> times, double epilogueShare,
                         bool deep) const;
  GridStepTime timeSliced(ArrayRef<UnitTime> times, double epilogueShare,
                          const Blocking &blocking) const;
  std::optional<double> transferCycles(const Group::Buffer &buffer,
                                       ArrayRef<int64_t> sizes,
                                       double cores) const;

  const Target &target;
  const Group &group;
  Schedule schedule;
  SmallVector<LoopWork, 2> works;
  Shape alignments;
  LiveShares liveShares{group};
};

} // namespace tpuc
