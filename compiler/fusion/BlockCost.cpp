#include "compiler/fusion/BlockCost.h"

#include "compiler/analysis/BlockAxes.h"
#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/MatrixPlan.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {

static constexpr double never = std::numeric_limits<double>::infinity();

Shape blockShapeOf(const Group::Buffer &buffer, ArrayRef<int64_t> sizes) {
  return blockShapeOf(buffer.access, sizes);
}

BlockCost::BufferFacts BlockCost::BufferFacts::of(const Group &group,
                                                  size_t index) {
  const Group::Buffer &buffer = group.buffers[index];
  BufferFacts facts = {elementTypeOf(buffer.element)};
  for (int64_t dim = 0; dim < std::ssize(group.extents); ++dim)
    facts.uses.push_back(buffer.access.uses(dim));
  for (const Axis &axis : buffer.access.axes)
    if (axis.plain)
      facts.plainDims.push_back(axis.iterDim());
  for (const Group::Member &member : group.members) {
    if (!member.usesMxu())
      continue;
    facts.isWrittenByMxu |= llvm::is_contained(member.resultBuffers, index);
    facts.isReadByMxu |= llvm::is_contained(member.operandBuffers, index);
  }
  return facts;
}

int64_t BlockCost::BufferFacts::countOf(const Group::Buffer &buffer,
                                        const Blocking &blocking,
                                        ArrayRef<int64_t> grid) const {
  if (!buffer.hasOwnBlock())
    return 0;
  if (llvm::none_of(grid, [&](int64_t dim) { return uses[dim]; }))
    return 1;
  if (buffer.isMoved())
    return blocking.deep && uses[grid.back()] ? 3 : 2;
  return !blocking.isSliced() &&
                 (isWrittenByMxu || (blocking.deep && isReadByMxu))
             ? 2
             : 1;
}

int64_t bufferCountOf(const Group &group, size_t index,
                      const Blocking &blocking) {
  return BlockCost::BufferFacts::of(group, index)
      .countOf(group.buffers[index], blocking,
               blocking.gridDims(group.extents));
}

BlockCost::BlockCost(const Target &target, const Group &group,
                     std::shared_ptr<LoopPlans> plans)
    : target(target), group(group), schedule(Schedule::of(group.members[0].op)),
      alignments(group.extents.size(), 1),
      accumulatedDims(group.accumulatedDims()), plans(std::move(plans)) {
  for (size_t index = 0; index < group.buffers.size(); ++index)
    facts.push_back(BufferFacts::of(group, index));
  for (const Group::Loop &loop : group.loops) {
    LoopWork &work = works.emplace_back(summarize(loop));
    work.kind = kindOf(loop, work);
    work.raisesMaximum = group.runningMax && group.raisesMaximum(loop);
  }

  auto require = [&](const Group::Buffer &buffer, size_t fromEnd,
                     int64_t unit) {
    ArrayRef<Axis> axes = buffer.access.axes;
    if (fromEnd < axes.size() && axes[axes.size() - 1 - fromEnd].plain) {
      int64_t &alignment =
          alignments[axes[axes.size() - 1 - fromEnd].iterDim()];
      alignment = std::max(alignment, unit);
    }
  };
  for (const Group::Buffer &buffer : group.buffers) {
    require(buffer, 0, target.vector.lanes);
    // The lanes may lie along the axis before a short one.
    bool endsShort = !buffer.access.axes.empty() &&
                     4 * buffer.access.axes.back().size <= target.vector.lanes;
    require(buffer, 1,
            endsShort ? target.vector.lanes : target.vector.sublanes);
  }
  for (auto [loop, work] : llvm::zip(group.loops, works))
    if (work.contraction)
      for (int64_t buffer :
           llvm::concat<const int64_t>(loop.loads, loop.stores))
        require(group.buffers[buffer], 0,
                tpusim::MatrixUnitSpec(target).alignment());
}

BlockCost::LoopWork BlockCost::summarize(const Group::Loop &loop) const {
  const Group::Member &last = group.lastOf(loop);
  LoopWork work = {last.dims(), Contraction::ofMarked(last.op),
                   precisionPassesOf(last.op)};
  if (work.contraction) {
    for (const Contraction::Factor &factor : work.contraction->factors)
      work.loadBuffers.push_back(
          last.operandBuffers[factor.operand->getOperandNumber()]);
    return work;
  }

  work.loadBuffers = loop.loads;
  bool ordered = reducesInOrder(last.op);
  for (auto [position, dim] : llvm::enumerate(work.dims))
    if (ordered && group.reduces(last, dim))
      work.vector.orderedLoops.push_back(static_cast<int64_t>(position));
  for (const Group::Member &member : group.membersOf(loop)) {
    linalg::GenericOp op = member.op;
    op.walk([&](linalg::IndexOp index) {
      for (int64_t dim : member.groupDims[index.getDim()])
        work.vector.indexedLoops.push_back(llvm::find(work.dims, dim) -
                                           work.dims.begin());
    });
    for (auto [result, buffer] : llvm::enumerate(member.resultBuffers)) {
      if (group.buffers[buffer].staysInRegisters)
        continue;
      std::optional<Combiner> combiner =
          ordered ? std::nullopt : Combiner::of(op, result);
      work.vector.combiners.push_back(combiner ? std::optional(combiner->op)
                                               : std::nullopt);
      work.vector.aluSlots -= combiner ? 1 : 0; // Counted with the store.
    }
    for (Operation &scalar : op.getBody()->without_terminator()) {
      tpusim::UnlistedSlots slots = estimateSlots(target, &scalar);
      work.vector.aluSlots += slots.alu;
      work.vector.eupSlots += slots.eup;
    }
    work.maskSlots += maskSlotsOf(target, group, op);
  }
  return work;
}

/// It lists all that `plan` reads, beyond its arguments.
int64_t BlockCost::kindOf(const Group::Loop &loop, const LoopWork &work) const {
  SmallVector<int64_t, 128> words = {
      work.contraction.has_value(), work.passes,
      work.vector.eupSlots,         std::ssize(work.dims),
      std::ssize(work.loadBuffers), std::ssize(loop.stores)};
  for (const Shape *loops :
       {&work.vector.orderedLoops, &work.vector.indexedLoops}) {
    words.push_back(std::ssize(*loops));
    llvm::append_range(words, *loops);
  }
  for (int64_t buffer :
       llvm::concat<const int64_t>(work.loadBuffers, loop.stores)) {
    ArrayRef<Axis> axes = group.buffers[buffer].access.axes;
    words.append({static_cast<int64_t>(facts[buffer].type), std::ssize(axes)});
    for (const Axis &axis : axes) {
      words.append({axis.size, axis.start, axis.plain, axis.halo,
                    std::ssize(axis.terms)});
      for (Axis::Term term : axis.terms)
        words.append({llvm::find(work.dims, term.iterDim) - work.dims.begin(),
                      term.coefficient});
    }
  }
  for (std::optional<AluOp> combiner : work.vector.combiners)
    words.push_back(combiner ? static_cast<int64_t>(*combiner) : -1);
  return plans->kinds.get(
      words, [&] { return static_cast<int64_t>(plans->kinds.size()); });
}

int64_t BlockCost::vmemBytes(const Blocking &blocking) const {
  Shape grid = blocking.gridDims(group.extents);
  int64_t bytes = 0;
  for (auto [buffer, own] : llvm::zip(group.buffers, facts))
    if (int64_t count = own.countOf(buffer, blocking, grid); count > 0)
      bytes += count * VmemLayout(target, blockShapeOf(buffer, blocking.sizes),
                                  own.type)
                           .bytes;
  return bytes;
}

/// Whether a reduction whose order matters still meets its elements in order.
/// That fails if a dimension is cut into blocks inside one whose blocks hold
/// more than one element.
bool BlockCost::keepsOrder(ArrayRef<int64_t> sizes) const {
  for (const LoopWork &work : works) {
    bool advancesInBlocks = false;
    for (int64_t loop : work.vector.orderedLoops) {
      int64_t dim = work.dims[loop];
      if (advancesInBlocks && sizes[dim] < group.extents[dim])
        return false;
      advancesInBlocks |= sizes[dim] > 1;
    }
  }
  return true;
}

/// The mean share of a block that is real work, given smaller last blocks.
double BlockCost::fillOf(ArrayRef<int64_t> dims,
                         ArrayRef<int64_t> sizes) const {
  double fill = 1;
  for (int64_t dim : dims) {
    int64_t covered = roundUp(group.extents[dim], sizes[dim]);
    fill *=
        real(std::min(covered, roundUp(group.extents[dim], alignments[dim]))) /
        real(covered);
  }
  return fill;
}

StridedOperand BlockCost::operandOf(int64_t index, ArrayRef<int64_t> dims,
                                    ArrayRef<int64_t> sizes) const {
  const Group::Buffer &buffer = group.buffers[index];
  ElementType type = facts[index].type;
  return {type,
          stridesInBlock(target, buffer.access, byteSizeOf(type), sizes, dims)};
}

LoopPlans::Time BlockCost::plan(size_t number, ArrayRef<int64_t> sizes,
                                ArrayRef<int64_t> extents,
                                ArrayRef<int64_t> varying,
                                int64_t aluSlots) const {
  const LoopWork &work = works[number];
  auto operandsOf = [&](ArrayRef<int64_t> buffers) {
    SmallVector<StridedOperand> operands;
    for (int64_t buffer : buffers)
      operands.push_back(operandOf(buffer, work.dims, sizes));
    return operands;
  };
  SmallVector<StridedOperand> loads = operandsOf(work.loadBuffers);
  SmallVector<StridedOperand> stores = operandsOf(group.loops[number].stores);
  if (work.contraction) {
    loads.push_back(stores[0]);
    MatrixPlan plan =
        MatrixPlan::choose(target, extents, loads, work.passes, varying);
    return {true, plan.cycles,
            tpusim::MatrixUnitSpec(target).fillAndDrainCycles(),
            plan.scalarCycles};
  }

  VectorWork vector = work.vector;
  vector.loads = std::move(loads);
  vector.stores = std::move(stores);
  vector.varyingLoops = Shape(varying);
  vector.aluSlots = aluSlots;
  std::optional<VectorPlan> plan = VectorPlan::choose(target, extents, vector);
  if (!plan)
    return {};
  return {true, plan->cost.issueCycles, plan->cost.latencyCycles + 2 * aluSlots,
          plan->scalarCycles};
}

std::optional<BlockCost::UnitTime>
BlockCost::timeLoop(size_t number, const Blocking &blocking,
                    const LiveShare &live) const {
  const LoopWork &work = works[number];
  ArrayRef<int64_t> sizes = blocking.sizes;
  int64_t aluSlots =
      work.vector.aluSlots - std::llround(live.plain * real(work.maskSlots));
  Shape extents, varying;
  SmallVector<int64_t, 24> key = {work.kind, aluSlots};
  for (auto [loop, dim] : llvm::enumerate(work.dims)) {
    int64_t extent =
        dim == blocking.slicedDim ? blocking.sliceSize : sizes[dim];
    extents.push_back(extent);
    bool varies = group.extents[dim] % extent != 0 ||
                  (extent != sizes[dim] && sizes[dim] % extent != 0) ||
                  dim == blocking.liveDim;
    if (varies)
      varying.push_back(static_cast<int64_t>(loop));
    key.push_back(sizes[dim]);
    key.push_back(varies ? -extent : extent);
  }
  const LoopPlans::Time &planned = plans->times.get(
      key, [&] { return plan(number, sizes, extents, varying, aluSlots); });
  if (!planned.isPossible)
    return std::nullopt;
  double fill =
      fillOf(work.dims, sizes) *
      (llvm::is_contained(work.dims, blocking.liveDim) ? live.computed : 1);
  if (work.contraction)
    return UnitTime{fill * real(planned.issueCycles), 0,
                    real(planned.latencyCycles),
                    fill * real(planned.scalarCycles) + scalarCyclesPerLoop};
  UnitTime time = {0, fill * real(planned.issueCycles),
                   real(planned.latencyCycles),
                   scalarCyclesPerLoop + real(planned.scalarCycles)};
  if (work.raisesMaximum && llvm::any_of(accumulatedDims, [&](int64_t dim) {
        return sizes[dim] < group.extents[dim];
      }))
    time.add(timeRescaling(*group.runningMax, blocking), 1);
  return time;
}

BlockCost::UnitTime BlockCost::timeRescaling(const Group::RunningMax &running,
                                             const Blocking &blocking) const {
  const Target::Vector &unit = target.vector;
  Shape sizes = blocking.sizes;
  if (blocking.isSliced())
    sizes[blocking.slicedDim] = blocking.sliceSize;
  UnitTime time = {.latency = real(unit.eupLatencyCycles)};
  for (int64_t buffer : llvm::concat<const int64_t>(
           running.sums, Shape(2, running.correction))) {
    time.vector +=
        real(ceilDiv(productOf(blockShapeOf(group.buffers[buffer], sizes)),
                     unit.sublanes * unit.lanes));
    time.latency += real(2 * unit.memoryLatencyCycles + unit.aluLatencyCycles);
  }
  return time;
}

/// Times a grid step that is not sliced. The MXUs can start on the next step
/// while the vector unit finishes this one, unless their operands come from the
/// vector unit. A deep pipeline lifts that limit, unless the vector unit also
/// needs the MXUs' results. Where the units cannot overlap, their times add up.
BlockCost::GridStepTime BlockCost::timeWhole(ArrayRef<UnitTime> times,
                                             double epilogueShare,
                                             bool deep) const {
  UnitTime mean;
  double alone = 0, vectorWaits = 0;
  bool matrixWaits = false;
  for (auto [loop, time] : llvm::zip(group.loops, times)) {
    double share = group.lastOf(loop).isEpilogue ? epilogueShare : 1;
    matrixWaits |= time.matrix > 0 && mean.vector > 0;
    if (time.vector > 0 && mean.matrix > 0)
      vectorWaits = std::max(vectorWaits, share);
    mean.add(time, share);
    alone += time.total();
  }
  double serialShare = mean.matrix == 0 ? 1
                       : !matrixWaits   ? 0
                       : deep           ? vectorWaits
                                        : 1;
  double overlapped = std::max({mean.matrix, mean.vector, mean.total() / 2});
  return {std::lerp(overlapped, mean.total(), serialShare), alone,
          mean.latency};
}

BlockCost::GridStepTime BlockCost::timeSliced(ArrayRef<UnitTime> times,
                                              double epilogueShare,
                                              const Blocking &blocking) const {
  Shape &stages = stagesByDim[blocking.slicedDim];
  if (stages.empty())
    stages = group.stagesAlong(blocking.slicedDim);
  double slices = real(blocking.sliceCount());
  auto timeOf = [&](bool withEpilogue) {
    double before = 0, matrix = 0, vector = 0, drain = 0;
    for (auto [loop, time, stage] : llvm::zip(group.loops, times, stages)) {
      const Group::Member &member = group.lastOf(loop);
      if (member.isEpilogue && !withEpilogue)
        continue;
      if (stage < 0) {
        before += time.total();
      } else if (member.usesMxu()) {
        matrix += time.matrix;
        drain += time.latency;
      } else {
        vector += time.total();
      }
    }
    double busy = before + slices * std::max(matrix, vector);
    double filling = std::min(matrix, vector) + drain;
    // A slice's buffers are free again only when it has passed every stage. Two
    // stages overlap from step to step as well, which more cannot do in order.
    double steady = std::ranges::max(stages) > 1 || before > 0
                        ? busy + filling
                        : std::max(busy, matrix + vector + drain);
    return GridStepTime{steady, busy + filling, drain};
  };
  GridStepTime last = timeOf(/*withEpilogue=*/true);
  last.steady = std::lerp(timeOf(/*withEpilogue=*/false).steady, last.steady,
                          epilogueShare);
  return last;
}

std::optional<double> BlockCost::transferCycles(size_t index,
                                                ArrayRef<int64_t> sizes,
                                                double cores) const {
  const Group::Buffer &buffer = group.buffers[index];
  Shape key = blockShapeOf(buffer, sizes);
  key.push_back(static_cast<int64_t>(index));
  const std::optional<BlockTransfer> &transfer = transfers.get(key, [&] {
    return BlockTransfer::of(target, facts[index].type,
                             buffer.isResident ? Space::Vmem : Space::Hbm,
                             buffer.access.axes, ArrayRef(key).drop_back());
  });
  if (!transfer)
    return std::nullopt;
  return transfer->cycles(cores, fillOf(facts[index].plainDims, sizes));
}

double BlockCost::cycles(const Blocking &blocking) const {
  ArrayRef<int64_t> sizes = blocking.sizes;
  if (vmemBytes(blocking) > budgetBytes() || !keepsOrder(sizes) ||
      (blocking.deep && !schedule.hasDeepPipelines))
    return never;
  Shape grid = blocking.gridDims(group.extents);
  LiveShare live = liveShares.of(blocking);
  auto stepsAlong = [&](int64_t dim) {
    return real(ceilDiv(group.extents[dim], sizes[dim])) *
           (dim == blocking.liveDim ? live.steps : 1);
  };
  double accumulationSteps = 1, parallelSteps = 1, foldedSteps = 1;
  for (int64_t dim : grid)
    (group.kinds[dim] == Group::DimKind::Parallel ? parallelSteps
     : group.kinds[dim] == Group::DimKind::Folded ? foldedSteps
                                                  : accumulationSteps) *=
        stepsAlong(dim);
  double share = std::ceil(parallelSteps / real(target.cores));
  double cores = std::ceil(parallelSteps / share);
  share *= foldedSteps;
  // Cores that share out the rows of a causal mask get unequal parts of it.
  if (blocking.liveDim >= 0 && group.live->dependsOn(grid.front()))
    share *= 2 - 1 / cores;

  SmallVector<UnitTime> times;
  for (size_t loop = 0; loop < works.size(); ++loop) {
    std::optional<UnitTime> time = timeLoop(loop, blocking, live);
    if (!time)
      return never;
    times.push_back(*time);
  }
  GridStepTime step =
      blocking.isSliced()
          ? timeSliced(times, 1 / accumulationSteps, blocking)
          : timeWhole(times, 1 / accumulationSteps, blocking.deep);
  double scalar = scalarCyclesPerStep + live.scalarCycles;
  for (const Group::Buffer &buffer : group.buffers)
    scalar +=
        scalarCyclesPerBuffer * (blocking.deep && buffer.isMoved() ? 2 : 1);
  for (const UnitTime &time : times)
    scalar += time.scalar * real(blocking.sliceCount());
  double compute = withScalarCycles(step.steady, scalar);

  // moving[level] is what DMA does when that level of the grid advances.
  SmallVector<double> moving(grid.size());
  SmallVector<std::array<bool, 2>> readsAndWritesHbm(grid.size());
  double movingAll = 0;
  for (auto [index, buffer] : llvm::enumerate(group.buffers)) {
    if (!buffer.isMoved())
      continue;
    ArrayRef<bool> uses = facts[index].uses;
    std::optional<double> time = transferCycles(index, sizes, cores);
    if (!time)
      return never;
    *time *= blocking.liveDim >= 0 && uses[blocking.liveDim] ? live.loaded : 1;
    movingAll += *time;
    bool changes = false;
    for (size_t level = grid.size(); level-- > 0;) {
      changes |= uses[grid[level]];
      moving[level] += changes ? *time : 0;
      readsAndWritesHbm[level][buffer.stored] |= changes && !buffer.isResident;
    }
  }
  for (auto [time, directions] : llvm::zip(moving, readsAndWritesHbm))
    time += directions[0] && directions[1] ? hbmTurningCycles(target, time) : 0;

  // The first loads, the last step and the last stores overlap with nothing.
  // Between them, spare buffers hide a step's transfers behind other steps.
  auto latencyOf = [&](bool ofResults) {
    bool reachesHbm = llvm::any_of(group.buffers, [&](const Group::Buffer &b) {
      return b.isMoved() && !b.isResident && ofResults == !!b.result;
    });
    return real(target.dma.startupCycles) +
           (reachesHbm ? target.cyclesOfNs(target.hbm.latencyNs) : 0);
  };
  double loadLatency = latencyOf(false), storeLatency = latencyOf(true);
  double dmaLatency = std::max(loadLatency, storeLatency);
  double between = 0;
  double outerSteps = 1;
  for (auto [dim, moved] : llvm::zip(grid, moving)) {
    double steps = stepsAlong(dim);
    between += outerSteps * (steps - 1) *
               std::max({compute, moved,
                         (dmaLatency + moved + compute + step.latency) /
                             (blocking.deep && dim == grid.back() ? 3 : 2)});
    outerSteps *= steps;
  }
  // That was one core doing all the steps; the slowest does only its share.
  if (outerSteps > 1)
    between *= (share * accumulationSteps - 1) / (outerSteps - 1);
  return loadLatency + storeLatency + movingAll + step.alone + between +
         share * accumulationSteps * target.cyclesOfNs(schedule.stepChargeNs);
}

} // namespace tpuc
