#include "compiler/fusion/RaggedCost.h"

#include "compiler/analysis/Dimensions.h"
#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/MatrixPlan.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {

static constexpr int64_t rowDim = RaggedProduct::rowDim,
                         columnDim = RaggedProduct::columnDim,
                         depthDim = RaggedProduct::depthDim;

RaggedCost::RaggedCost(const Target &target, const RaggedProduct &product)
    : target(target), product(product) {
  int64_t length = product.extents[product.raggedDim] / product.spans;
  double filled = real(std::min(product.groups, length));
  auto sampleOf = [&](ArrayRef<double> multiples, double weight) {
    Sample sample = {{}, weight};
    for (double multiple : multiples)
      sample.groups.push_back(
          {real(product.spans) * filled / real(std::ssize(multiples)),
           std::clamp<int64_t>(std::llround(multiple * real(length) / filled),
                               1, length)});
    return sample;
  };
  // Routers are trained to be even, and miss that by a little or by a lot.
  samples = {sampleOf({0.96, 1.04}, 0.45),
             sampleOf({0.3, 0.7, 1.3, 1.7}, 0.4),
             {{{real(product.spans), length}}, 0.15}};
}

int64_t RaggedCost::vmemBytes(const Blocking &blocking) const {
  int64_t bytes = 0;
  for (const Operand *operand : product.operands())
    bytes += product.bufferCountOf(*operand, blocking) *
             VmemLayout(target, operand->blockShape(blocking.sizes),
                        elementTypeOf(operand->element))
                 .bytes;
  return bytes;
}

int64_t RaggedCost::smemBytes(const Blocking &blocking) const {
  return 8 * (product.spans * product.groups + 2) +
         4 * RaggedProduct::FieldCount * (product.mostPieces(blocking) + 2);
}

/// `strides` count elements.
static StridedOperand stridedBy(const RaggedProduct::Operand &operand,
                                Shape strides) {
  for (int64_t &stride : strides)
    stride *= elementBytesOf(operand.element);
  return {elementTypeOf(operand.element), strides};
}

static StridedOperand stridesOf(const RaggedProduct::Operand &operand,
                                ArrayRef<int64_t> sizes,
                                ArrayRef<int64_t> dims) {
  return stridedBy(operand, llvm::map_to_vector<6>(dims, [&](int64_t dim) {
                     return operand.strideAlong(dim, sizes);
                   }));
}

/// Times a vector loop that stores the last of `work.loads` instead.
static double loopCycles(const Target &target, ArrayRef<int64_t> extents,
                         VectorWork work, std::optional<AluOp> combiner) {
  work.stores = {work.loads.pop_back_val()};
  work.combiners = {combiner};
  std::optional<VectorPlan> plan = VectorPlan::choose(target, extents, work);
  return plan ? real(plan->cost.issueCycles + plan->cost.latencyCycles) : 0;
}

/// Times a vector loop over `dims`, which stores the last of `operands`.
double RaggedCost::vectorCycles(ArrayRef<const Operand *> operands,
                                ArrayRef<int64_t> sizes,
                                ArrayRef<int64_t> dims) const {
  VectorWork work;
  for (const Operand *operand : operands)
    work.loads.push_back(stridesOf(*operand, sizes, dims));
  return loopCycles(target, pick(sizes, dims), work,
                    dims.size() > 2 ? std::optional(AluOp::Add) : std::nullopt);
}

double RaggedCost::dequantizeCycles(ArrayRef<int64_t> sizes) const {
  VectorWork work;
  for (Operation &op : product.weightBody->front().without_terminator())
    work.aluSlots += estimateSlots(target, &op).alu;
  for (const Operand *operand : product.dequantized())
    work.loads.push_back(
        stridedBy(*operand, product.weightStrides(*operand, sizes)));
  return loopCycles(target, product.weightLoops(sizes), work, std::nullopt);
}

BlockTransfer RaggedCost::transferOf(const Operand &operand,
                                     ArrayRef<int64_t> sizes) const {
  SmallVector<Axis, 3> axes;
  const StridedLayout &layout = operand.view.layout;
  for (auto [stride, size] : llvm::zip(layout.strides, layout.shape))
    axes.push_back({stride, size});
  return *BlockTransfer::of(target, elementTypeOf(operand.element), Space::Hbm,
                            axes, operand.blockShape(sizes));
}

RaggedCost::Transfers::Transfers(const StepWork &work, double cores,
                                 double fill)
    : lhs(work.lhs.cycles(cores, fill)), rhs(0),
      result(work.result.cycles(cores, fill)) {
  for (const BlockTransfer &transfer : work.rhs)
    rhs += transfer.cycles(cores, fill);
}

const RaggedCost::StepWork &RaggedCost::workOf(const Shape &sizes) {
  auto [entry, isNew] = works.try_emplace(sizes);
  StepWork &work = entry->second;
  if (!isNew)
    return work;
  const Operand &rows = *product.multiplied()[0];
  const Operand &weights = *product.multiplied()[1];
  const Operand &sums = *product.multiplied()[2];
  Shape all = {rowDim, columnDim, depthDim};
  if (product.usesMxu) {
    MatrixPlan plan = MatrixPlan::choose(target, sizes,
                                         {stridesOf(rows, sizes, all),
                                          stridesOf(weights, sizes, all),
                                          stridesOf(sums, sizes, all)},
                                         product.passes);
    work.multiply = real(plan.cycles);
    work.issue = real(plan.scalarCycles);
  } else {
    work.multiply = vectorCycles(product.multiplied(), sizes, all);
  }
  if (product.weights)
    work.dequantize = dequantizeCycles(sizes);
  if (product.staged)
    work.stage = vectorCycles({&product.lhs, &rows}, sizes, {rowDim, depthDim});
  if (product.sums)
    work.narrow =
        vectorCycles({&sums, &product.result}, sizes, {rowDim, columnDim});
  work.lhs = transferOf(product.lhs, sizes);
  work.rhs = {transferOf(product.rhs, sizes)};
  for (const Operand &modifier : product.modifiers)
    work.rhs.push_back(transferOf(modifier, sizes));
  work.result = transferOf(product.result, sizes);
  return work;
}

/// Besides what any kernel's step does, the scalar unit reads the piece from
/// the table, once for the transfers and once for the body.
double RaggedCost::scalarCycles(const Blocking &blocking, Shape sizes) {
  double cycles =
      scalarCyclesPerStep +
      real(2 * RaggedProduct::FieldCount * target.scalar.smemCycles) +
      (product.weights ? scalarCyclesPerLoop : 0);
  for (const Operand *operand : product.operands())
    cycles += scalarCyclesPerBuffer *
              (product.bufferCountOf(*operand, blocking) > 2 ? 2 : 1);
  int64_t rows = sizes[rowDim];
  if (blocking.isSliced())
    sizes[rowDim] = std::min(blocking.sliceSize, rows);
  int64_t stages = 1 + (product.staged ? 1 : 0) + (product.sums ? 1 : 0);
  return cycles +
         real(ceilDiv(rows, sizes[rowDim])) *
             (workOf(sizes).issue + real(stages) * scalarCyclesPerLoop);
}

/// The time from the start of one step's computation to that of the next.
double RaggedCost::computeCycles(const Blocking &blocking, Shape sizes,
                                 bool narrows) {
  double drain = real(tpusim::MatrixUnitSpec(target).fillAndDrainCycles());
  int64_t rows = sizes[rowDim];
  int64_t slice =
      blocking.isSliced() ? std::min(blocking.sliceSize, rows) : rows;
  double matrix = 0, vector = 0, ofOneSlice = 0;
  for (auto [length, count] :
       {std::pair(slice, rows / slice), std::pair(rows % slice, int64_t{1})}) {
    if (length == 0)
      continue;
    sizes[rowDim] = length;
    const StepWork &work = workOf(sizes);
    double around = work.stage + (narrows ? work.narrow : 0);
    matrix += real(count) * work.multiply;
    vector += real(count) * around;
    ofOneSlice = std::max(ofOneSlice, work.multiply + around + drain);
  }
  // The vector unit works in order, so it cannot stage the next step's rows
  // before it has narrowed this step's last sums.
  if (product.staged && product.sums && narrows)
    return std::max(matrix, vector) * (1 - real(slice) / real(rows)) +
           ofOneSlice;
  bool overlapsSlice = !blocking.isSliced() || vector == 0;
  return std::max({matrix, vector, ofOneSlice / (overlapsSlice ? 2 : 1)});
}

/// The time for one group's steps on one core, while `cores` share the HBM.
/// Each step overlaps with the transfers of the blocks that change after it.
double RaggedCost::groupCycles(const Blocking &blocking, int64_t size,
                               double cores) {
  int64_t ragged = product.raggedDim;
  int64_t pieces = ceilDiv(size, blocking.sizes[ragged]);
  Shape sizes = blocking.sizes, counts;
  sizes[ragged] =
      std::min({roundUp(ceilDiv(size, pieces), product.granuleOf(target)),
                blocking.sizes[ragged], size});
  double fill = 1;
  for (int64_t dim : {rowDim, columnDim, depthDim}) {
    counts.push_back(dim == ragged ? pieces : blockCount(blocking, dim));
    int64_t extent = dim == ragged ? size : product.extents[dim];
    int64_t covered = counts.back() * sizes[dim];
    fill *= real(std::min(
                covered,
                roundUp(extent,
                        dim == rowDim
                            ? target.vector.sublanes
                            : tpusim::MatrixUnitSpec(target).alignment()))) /
            real(covered);
  }

  double dequantize = workOf(sizes).dequantize;
  double scalar = scalarCycles(blocking, sizes);
  const Transfers moved(workOf(sizes), cores, fill);
  double latency = real(target.dma.startupCycles) +
                   target.cyclesOfNs(target.hbm.latencyNs) +
                   real(tpusim::MatrixUnitSpec(target).fillAndDrainCycles());
  double total = 0, allCompute = 0, allTransfers = 0;
  auto addSteps = [&](double count, bool narrows, double transfers) {
    if (count == 0)
      return;
    // The vector unit can prepare the next weights meanwhile, unless it has to
    // narrow this step's sums first.
    double ofStep = computeCycles(blocking, sizes, narrows);
    ofStep = narrows && product.sums ? ofStep + dequantize
                                     : std::max(ofStep, dequantize);
    double compute = withScalarCycles(fill * ofStep, scalar);
    total +=
        count *
        std::max({compute, transfers,
                  (latency + transfers + compute) / (blocking.deep ? 3 : 2)});
    allCompute += count * compute;
    allTransfers += count * transfers;
  };

  // An input stays in VMEM while only the other's free dimension advances.
  double results = real(counts[rowDim] * counts[columnDim]);
  addSteps(results * real(counts[depthDim] - 1), false, moved.lhs + moved.rhs);
  double sparing = 0, spared = 0;
  if (ragged == rowDim && counts[depthDim] == 1) {
    bool keepsRows = blocking.order[0] == rowDim && counts[columnDim] > 1;
    sparing = results - real(counts[keepsRows ? rowDim : columnDim]);
    spared = keepsRows ? moved.lhs : moved.rhs;
  }
  addSteps(sparing, true, moved.all() - spared);
  addSteps(results - sparing, true, moved.all());
  // A third buffer lets a step with few transfers make up for one with many.
  double overlapped =
      blocking.deep ? std::midpoint(total, std::max(allCompute, allTransfers))
                    : total;
  // Steps of different lengths do not mesh, so each may expose the latency.
  return overlapped + results * real(counts[depthDim]) * latency;
}

double RaggedCost::cyclesFor(const Sample &sample, const Blocking &blocking) {
  // The cores take equal numbers of the result's blocks, in the grid's order.
  int64_t ragged = product.raggedDim;
  auto blocksOf = [&](const Groups &groups) {
    return real(blockCount(blocking, columnDim)) *
           (ragged == rowDim
                ? groups.count *
                      real(ceilDiv(groups.size, blocking.sizes[rowDim]))
                : real(blockCount(blocking, rowDim)) /
                      real(std::ssize(sample.groups)));
  };
  double blocks = 0;
  for (const Groups &groups : sample.groups)
    blocks += blocksOf(groups);
  double share =
      std::min(blocks, std::ceil(blocks / real(target.cores) - 1e-6));
  double cores = std::ceil(blocks / share - 1e-6);

  // If the pieces are outermost, one core may get all the longest.
  bool getsLongest = ragged == rowDim && (blocking.order[0] == rowDim ||
                                          blockCount(blocking, columnDim) == 1);
  double total = 0, left = share;
  for (const Groups &groups : llvm::reverse(sample.groups)) {
    double taken = getsLongest ? std::min(left, blocksOf(groups))
                               : blocksOf(groups) * share / blocks;
    left -= taken;
    if (taken > 0)
      total += taken / blocksOf(groups) * groups.count *
               groupCycles(blocking, groups.size, cores);
  }

  // The first loads and the last store overlap with nothing.
  Shape sizes = blocking.sizes;
  sizes[ragged] = std::min(sizes[ragged], sample.groups.back().size);
  return total + Transfers(workOf(sizes), cores, 1).all();
}

double RaggedCost::cycles(const Blocking &blocking) {
  // A quarter of SMEM stays free for spilled registers.
  if (vmemBytes(blocking) > target.kernelBudgetBytes() ||
      4 * smemBytes(blocking) > 3 * target.smemBytes())
    return std::numeric_limits<double>::infinity();
  // In a geometric mean, a loss of 10% counts alike for each sample.
  double mean = 1;
  for (const Sample &sample : samples)
    mean *= std::pow(cyclesFor(sample, blocking), sample.weight);
  return mean;
}

} // namespace tpuc
