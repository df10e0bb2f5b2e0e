#pragma once

#include "compiler/codegen/VectorPlan.h"
#include "compiler/fusion/ByNumbers.h"
#include "compiler/fusion/LiveShare.h"
#include "compiler/fusion/StepCosts.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {

/// The shape of a buffer's block.
Shape blockShapeOf(const Group::Buffer &buffer, ArrayRef<int64_t> sizes);

/// How many copies of a block VMEM holds. There are several where that lets
/// DMA, or the MXUs, work on another grid step's block, and none if it stays in
/// registers.
int64_t bufferCountOf(const Group &group, size_t buffer,
                      const Blocking &blocking);

/// What the plans for loops have come to. Most of a search's time would go into
/// those, and they recur: in blockings that differ elsewhere, and in groups
/// that share members. All users must have the same MXUs and vector unit.
struct LoopPlans {
  struct Time {
    bool isPossible = false;
    tpusim::Cycle issueCycles = 0, latencyCycles = 0, scalarCycles = 0;
  };

  /// A number for each kind of loop, apart from its extents.
  ByNumbers<int64_t> kinds;
  ByNumbers<Time> times;
};

/// Estimates a group's time under a blocking, from the costs in sim/cost. It
/// only ranks choices: reported cycles always come from the simulator.
class BlockCost {
public:
  /// Without `plans`, it keeps its own.
  BlockCost(const Target &target, const Group &group,
            std::shared_ptr<LoopPlans> plans = std::make_shared<LoopPlans>());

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
    int64_t kind = 0;
    bool raisesMaximum = false;
  };

  /// What is asked of a buffer for every blocking.
  struct BufferFacts {
    ElementType type;
    /// For each dimension, whether the access runs along it.
    SmallVector<bool, 8> uses;
    Shape plainDims;
    bool isWrittenByMxu = false, isReadByMxu = false;

    int64_t countOf(const Group::Buffer &buffer, const Blocking &blocking,
                    ArrayRef<int64_t> grid) const;
    static BufferFacts of(const Group &group, size_t index);
  };
  friend int64_t bufferCountOf(const Group &, size_t, const Blocking &);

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
  int64_t kindOf(const Group::Loop &loop, const LoopWork &work) const;
  LoopPlans::Time plan(size_t number, ArrayRef<int64_t> sizes,
                       ArrayRef<int64_t> extents, ArrayRef<int64_t> varying,
                       int64_t aluSlots) const;
  bool keepsOrder(ArrayRef<int64_t> sizes) const;
  double fillOf(ArrayRef<int64_t> dims, ArrayRef<int64_t> sizes) const;
  StridedOperand operandOf(int64_t buffer, ArrayRef<int64_t> dims,
                           ArrayRef<int64_t> sizes) const;
  std::optional<UnitTime> timeLoop(size_t number, const Blocking &blocking,
                                   const LiveShare &live) const;
  UnitTime timeRescaling(const Group::RunningMax &running,
                         const Blocking &blocking) const;
  /// `epilogueShare` of the steps run the epilogue.
  GridStepTime timeWhole(ArrayRef<UnitTime> times, double epilogueShare,
                         bool deep) const;
  GridStepTime timeSliced(ArrayRef<UnitTime> times, double epilogueShare,
                          const Blocking &blocking) const;
  std::optional<double> transferCycles(size_t index, ArrayRef<int64_t> sizes,
                                       double cores) const;

  const Target &target;
  const Group &group;
  Schedule schedule;
  SmallVector<LoopWork, 2> works;
  SmallVector<BufferFacts> facts;
  Shape alignments, accumulatedDims;
  /// For each dimension that slices run along.
  mutable std::map<int64_t, Shape> stagesByDim;
  std::shared_ptr<LoopPlans> plans;
  mutable ByNumbers<std::optional<BlockTransfer>> transfers;
  LiveShares liveShares{group};
};

} // namespace tpuc
