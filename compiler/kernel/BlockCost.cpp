#include "compiler/kernel/BlockCost.h"

#include "compiler/body/Arithmetic.h"

namespace tpuc {

static constexpr double never = std::numeric_limits<double>::infinity();
/// What the scalar unit spends, about, on one grid step.
static constexpr double scalarCyclesPerBuffer = 14;
static constexpr double scalarCyclesPerStep = 30;

static double real(int64_t count) { return static_cast<double>(count); }

Shape blockShapeOf(const Group::Buffer &buffer, ArrayRef<int64_t> sizes) {
  return llvm::map_to_vector<6>(
      buffer.access.axes, [&](const Axis &axis) { return axis.span(sizes); });
}

int64_t bufferCountOf(const Group &group, size_t index,
                      ArrayRef<int64_t> sizes) {
  const Group::Buffer &buffer = group.buffers[index];
  if (!buffer.isMoved() && !buffer.result.getOwner()->hasAttr(attr::matrix))
    return 1;
  for (const Axis &axis : buffer.access.axes)
    for (Axis::Term term : axis.terms)
      if (sizes[term.loop] < group.extents[term.loop])
        return 2;
  return 1;
}

BlockCost::BlockCost(const Target &target, const Group &group)
    : target(target), group(group), alignments(group.extents.size(), 1) {
  for (const Group::Member &member : group.members)
    works.push_back(summarize(member));

  auto require = [&](const Group::Buffer &buffer, size_t fromEnd,
                     int64_t unit) {
    ArrayRef<Axis> axes = buffer.access.axes;
    if (fromEnd < axes.size() && axes[axes.size() - 1 - fromEnd].plain) {
      int64_t &alignment = alignments[axes[axes.size() - 1 - fromEnd].loop()];
      alignment = std::max(alignment, unit);
    }
  };
  for (const Group::Buffer &buffer : group.buffers) {
    require(buffer, 0, target.vector.lanes);
    require(buffer, 1, target.vector.sublanes);
  }
  for (auto [member, work] : llvm::zip(group.members, works))
    if (work.contraction)
      for (int64_t buffer :
           llvm::concat<const int64_t>(work.loadBuffers, member.resultBuffers))
        require(group.buffers[buffer], 0, target.mxu.size);
}

BlockCost::MemberWork BlockCost::summarize(const Group::Member &member) const {
  linalg::GenericOp op = member.op;
  MemberWork work = {member.dims(), Contraction::ofMarked(op),
                     precisionPassesOf(op)};
  if (work.contraction) {
    for (const Contraction::Factor &factor : work.contraction->factors)
      work.loadBuffers.push_back(
          member.operandBuffers[factor.operand->getOperandNumber()]);
    return work;
  }

  for (int64_t buffer :
       ArrayRef(member.operandBuffers).take_front(op.getNumDpsInputs()))
    if (buffer >= 0)
      work.loadBuffers.push_back(buffer);
  bool ordered = reducesInOrder(op);
  for (auto [loop, dim] : llvm::enumerate(work.dims))
    if (ordered && group.reduces(member, dim))
      work.vector.orderedLoops.push_back(static_cast<int64_t>(loop));
  for (unsigned result = 0; result < op.getNumResults(); ++result) {
    std::optional<Combiner> combiner =
        ordered ? std::nullopt : Combiner::of(op, result);
    work.vector.combiners.push_back(combiner ? std::optional(combiner->op)
                                             : std::nullopt);
    work.vector.aluSlots -= combiner ? 1 : 0; // Counted with the store.
  }
  for (Operation &step : op.getBody()->without_terminator()) {
    tpusim::UnlistedSlots slots = estimateSlots(&step);
    work.vector.aluSlots += slots.alu;
    work.vector.eupSlots += slots.eup;
  }
  return work;
}

int64_t BlockCost::vmemBytes(ArrayRef<int64_t> sizes) const {
  int64_t bytes = 0;
  for (auto [index, buffer] : llvm::enumerate(group.buffers))
    bytes += bufferCountOf(group, index, sizes) *
             VmemLayout(target, blockShapeOf(buffer, sizes),
                        elementBytesOf(buffer.element))
                 .bytes;
  return bytes;
}

/// An ordered reduction may be cut in one dimension, inside dimensions that
/// advance one at a time.
bool BlockCost::keepsOrder(ArrayRef<int64_t> sizes) const {
  for (const MemberWork &work : works) {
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
  StridedOperand operand = {elementTypeOf(buffer.element), Shape(dims.size())};
  VmemLayout layout(target, blockShapeOf(buffer, sizes),
                    byteSizeOf(operand.type));
  for (auto [axis, stride] : llvm::zip(buffer.access.axes, layout.strides))
    for (Axis::Term term : axis.terms)
      operand.strides[llvm::find(dims, term.loop) - dims.begin()] +=
          term.coefficient * stride;
  return operand;
}

std::optional<BlockCost::StepTime>
BlockCost::timeMember(size_t member, ArrayRef<int64_t> sizes) const {
  const MemberWork &work = works[member];
  Shape extents = llvm::map_to_vector<6>(
      work.dims, [&](int64_t dim) { return sizes[dim]; });
  auto operandsOf = [&](ArrayRef<int64_t> buffers) {
    SmallVector<StridedOperand> operands;
    for (int64_t buffer : buffers)
      operands.push_back(operandOf(buffer, work.dims, sizes));
    return operands;
  };
  double fill = fillOf(work.dims, sizes);
  SmallVector<StridedOperand> loads = operandsOf(work.loadBuffers);
  SmallVector<StridedOperand> stores =
      operandsOf(group.members[member].resultBuffers);
  if (work.contraction) {
    loads.push_back(stores[0]);
    MatrixPlan plan = MatrixPlan::choose(target, extents, loads, work.passes);
    return StepTime{fill * real(plan.cycles), 0, real(3 * target.mxu.size)};
  }

  VectorWork vector = work.vector;
  vector.loads = std::move(loads);
  vector.stores = std::move(stores);
  std::optional<VectorPlan> plan = VectorPlan::choose(target, extents, vector);
  if (!plan)
    return std::nullopt;
  return StepTime{0, fill * real(plan->cost.issueCycles),
                  real(plan->cost.latencyCycles + 2 * vector.aluSlots)};
}

std::optional<double> BlockCost::transferCycles(const Group::Buffer &buffer,
                                                ArrayRef<int64_t> sizes,
                                                double cores) const {
  tpusim::Transfer transfer;
  transfer.type = elementTypeOf(buffer.element);
  transfer.source.space = Space::Hbm;
  int64_t bytes = byteSizeOf(transfer.type);
  Shape shape = blockShapeOf(buffer, sizes);
  Shape dims;
  for (auto [axis, extent, stride] :
       llvm::zip(buffer.access.axes, shape,
                 VmemLayout(target, shape, bytes).strides)) {
    if (axis.plain && extent == 1)
      continue;
    if (transfer.shape.size() == tpusim::maxRank)
      return std::nullopt;
    transfer.shape.append(std::min(extent, axis.size));
    transfer.source.strides.append(axis.stride * bytes);
    transfer.dest.strides.append(stride);
    if (axis.plain)
      dims.push_back(axis.loop());
  }
  tpusim::TransferCost cost = costOf(target, transfer);
  double fill = fillOf(dims, sizes);
  return std::max(cores * fill * hbmBusyCycles(target, cost.hbm),
                  fill * real(cost.engine.issueCycles) +
                      real(target.dma.startupCycles) /
                          real(target.dma.engines));
}

double BlockCost::cycles(const Blocking &blocking) const {
  ArrayRef<int64_t> sizes = blocking.sizes;
  if (vmemBytes(sizes) > target.kernelBudgetBytes() || !keepsOrder(sizes))
    return never;
  Shape grid; // The dimensions that are cut, outermost first.
  double accumulationSteps = 1, parallelSteps = 1;
  for (int64_t dim : blocking.order) {
    if (sizes[dim] == group.extents[dim])
      continue;
    grid.push_back(dim);
    (group.kinds[dim] == Group::DimKind::Accumulated ? accumulationSteps
                                                     : parallelSteps) *=
        real(ceilDiv(group.extents[dim], sizes[dim]));
  }
  double share = std::ceil(parallelSteps / real(target.cores));
  double cores = std::ceil(parallelSteps / share);

  StepTime mean;
  double lastStep = 0;
  bool matrixWaitsForVector = false;
  for (size_t i = 0; i < works.size(); ++i) {
    std::optional<StepTime> time = timeMember(i, sizes);
    if (!time)
      return never;
    double often = group.members[i].isEpilogue ? 1 / accumulationSteps : 1;
    matrixWaitsForVector |= time->matrix > 0 && mean.vector > 0;
    mean.matrix += often * time->matrix;
    mean.vector += often * time->vector;
    mean.latency += often * time->latency;
    lastStep += time->matrix + time->vector + time->latency;
  }
  double compute =
      std::max({matrixWaitsForVector || mean.matrix == 0
                    ? mean.matrix + mean.vector + mean.latency
                    : std::max(mean.matrix, mean.vector),
                scalarCyclesPerStep +
                    scalarCyclesPerBuffer * real(std::ssize(group.buffers))});

  // moving[level] is what DMA does when that level of the grid advances.
  SmallVector<double> moving(grid.size());
  double movingAll = 0;
  for (const Group::Buffer &buffer : group.buffers) {
    if (!buffer.isMoved())
      continue;
    std::optional<double> time = transferCycles(buffer, sizes, cores);
    if (!time)
      return never;
    movingAll += *time;
    bool changes = false;
    for (size_t level = grid.size(); level-- > 0;) {
      changes |= buffer.access.uses(grid[level]);
      moving[level] += changes ? *time : 0;
    }
  }

  // The first loads, the last step and the last stores overlap with nothing.
  // Between them, two buffers hide one step's transfers behind another step.
  double dmaLatency =
      target.cyclesOfNs(target.hbm.latencyNs) + real(target.dma.startupCycles);
  double between = 0;
  double outerSteps = 1;
  for (auto [dim, transfers] : llvm::zip(grid, moving)) {
    double steps = real(ceilDiv(group.extents[dim], sizes[dim]));
    between +=
        outerSteps * (steps - 1) *
        std::max({compute, transfers,
                  (dmaLatency + transfers + compute + mean.latency) / 2});
    outerSteps *= steps;
  }
  // That was one core doing all the steps; the slowest does only its share.
  if (outerSteps > 1)
    between *= (share * accumulationSteps - 1) / (outerSteps - 1);
  return 2 * dmaLatency + movingAll + lastStep + between;
}

} // namespace tpuc
