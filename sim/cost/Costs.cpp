#include "sim/cost/Costs.h"

#include "sim/cost/MatrixUnitSpec.h"

#include <cmath>
#include <span>
#include <utility>

namespace tpusim {

Cost costOf(const Target &target, const WeightLoad &load) {
  return MatrixUnitSpec(target).costOf(load);
}

Cost costOf(const Target &target, const Matmul &matmul) {
  return MatrixUnitSpec(target).costOf(matmul);
}

int64_t aluSlotsOf(const Target::Vector &unit, const TypedAluOp &op) {
  using enum ElementType;
  const AluOpInfo &info = infoOf(op.op);
  if (op.op == AluOp::Cvt && op.type == BF16 && isFloat(op.from))
    return unit.bf16CvtSlots;
  if (op.op == AluOp::Erf || op.op == AluOp::Erfc)
    return unit.erfSlots + info.aluSlots;
  if (op.op == AluOp::Shuffle)
    return unit.shuffleSlots;
  bool divides = op.op == AluOp::Div || op.op == AluOp::Rem;
  int64_t slots = divides && !isFloat(op.type) ? 16 : info.aluSlots;
  if (isWide(op.operandType(info.arity - 1)) || isWide(op.resultType()))
    slots *= divides || op.op == AluOp::Mul ? 4 : 2;
  return slots;
}

Cycle scalarCyclesOf(const Target &target, AluOp op) {
  const AluOpInfo &info = infoOf(op);
  bool slow = info.eupSlots > 0 || info.aluSlots > 1;
  return slow ? target.scalar.slowOpCycles : 1;
}

namespace {

/// Times a loop as a software-pipelined VLIW schedule: the busiest kind of slot
/// sets the rate, and the longest chain of dependences the latency.
class VectorSchedule {
public:
  VectorSchedule(const Target &target, const VectorLoop &loop,
                 UnlistedSlots unlisted)
      : unit(target.vector), shape(loop.shape), tripsAlong(loop.shape),
        laneDim(shape.size() - 1), sublaneDim(shape.size() - 2) {
    if (sublaneDim >= 0) {
      tripsAlong[sublaneDim] = ceilDiv(shape[sublaneDim], unit.sublanes);
      tripsAlong[laneDim] = ceilDiv(shape[laneDim], unit.lanes);
    } else if (laneDim == 0) {
      tripsAlong[0] = ceilDiv(shape[0], unit.sublanes * unit.lanes);
    }
    trips = tripsAlong.product();
    aluSlots = trips * unlisted.alu;
    eupSlots = trips * unlisted.eup;
    for (const VectorOp &op : loop.body)
      schedule(op);
  }

  Cost cost() const {
    if (trips == 0)
      return {};
    std::array slots = {ceilDiv(aluSlots, unit.alus),
                        ceilDiv(eupSlots, unit.eups),
                        ceilDiv(xluSlots * unit.xluIssueCycles, unit.xlus),
                        ceilDiv(loadBitsPerLane, 32 * unit.loadSlots),
                        ceilDiv(storeBitsPerLane, 32 * unit.storeSlots)};
    Cycle issue =
        std::max({std::ranges::max(slots), ceilDiv(trips, unit.tripsPerCycle),
                  (dependentPlanes - 1) * latency});
    return {issue, latency, readBytes, writeBytes, slots};
  }

private:
  void schedule(const VectorOp &op) {
    Cycle ready = 0;
    unsigned dims = 0;
    for (int i = 0; i < op.sourceCount(); ++i) {
      if (op.sources[i].kind == Operand::Vector) {
        ready = std::max(ready, readyAt[op.sources[i].value]);
        dims |= indexDims[op.sources[i].value];
      }
    }

    switch (op.opcode) {
    case Opcode::VectorLoad:
      indexDims[op.dest] = allDims;
      readyAt[op.dest] = access(op, trips, loadBitsPerLane, readBytes);
      return;
    case Opcode::VectorStore:
      ready += access(op, trips, storeBitsPerLane, writeBytes);
      noteRevisits(op);
      break;
    case Opcode::VectorReduce:
      ready += reduce(op);
      break;
    case Opcode::VectorCheck:
      return;
    case Opcode::VectorIota:
      indexDims[op.dest] =
          shape.size() > 1 ? 1U << op.sources[0].value : allDims;
      readyAt[op.dest] = compute({AluOp::Add, ElementType::I32},
                                 tripsAlongAll(indexDims[op.dest]));
      return;
    default:
      indexDims[op.dest] = dims == 0 ? allDims : dims;
      readyAt[op.dest] =
          ready + compute(op.alu, tripsAlongAll(indexDims[op.dest]));
      return;
    }
    latency = std::max(latency, ready);
  }

  int64_t tripsAlongAll(unsigned dims) const {
    int64_t count = std::min<int64_t>(trips, 1);
    for (int dim = 0; dim < shape.size(); ++dim)
      count *= (dims >> dim & 1) != 0 ? tripsAlong[dim] : 1;
    return count;
  }

  /// `compute`, `access` and `reduce` add up the slots that an operation takes
  /// over all its registers, and return its latency.
  Cycle compute(const TypedAluOp &op, int64_t count) {
    int64_t slots = aluSlotsOf(unit, op), eups = infoOf(op.op).eupSlots;
    aluSlots += slots * count;
    eupSlots += eups * count;
    return slots * unit.aluLatencyCycles + eups * unit.eupLatencyCycles;
  }

  Cycle access(const VectorOp &op, int64_t count, int64_t &bitsPerLane,
               int64_t &vmemBytes) {
    int64_t bytes = byteSizeOf(op.alu.type);
    Cycle cycles = unit.memoryLatencyCycles;
    if (bytes < 4)
      cycles += compute({AluOp::Cvt, op.alu.type, registerTypeOf(op.alu.type)},
                        count);

    // Lanes that are not adjacent in VMEM are rearranged by the XLU: from one
    // register if they are transposed, else from each that the stride spans.
    int64_t spanned = 1;
    int64_t laneStride = strideAlong(op, laneDim);
    if (laneStride != 0 && laneStride != bytes) {
      if (strideAlong(op, sublaneDim) != bytes)
        spanned = std::min(ceilDiv(std::abs(laneStride), bytes),
                           std::min(unit.lanes, shape[laneDim]));
      xluSlots += count * spanned * ceilDiv(bytes, 4);
      cycles += unit.xluLatencyCycles;
    }
    bitsPerLane += count * spanned * infoOf(op.alu.type).bits;
    int64_t elements =
        (laneStride != 0 ? unit.lanes : 1) *
        (strideAlong(op, std::max(sublaneDim, 0)) != 0 ? unit.sublanes : 1);
    vmemBytes += byteSizeOf(op.alu.type, count * spanned * elements);
    return cycles;
  }

  /// Partial results stay in registers. Each result is then folded across
  /// sublanes and lanes, and combined with what VMEM holds.
  Cycle reduce(const VectorOp &op) {
    auto isReduced = [&](int dim) {
      return dim >= 0 && shape[dim] > 1 && op.strides[dim] == 0;
    };
    int64_t results = 1;
    for (int dim = 0; dim < shape.size(); ++dim)
      results *= isReduced(dim) ? 1 : tripsAlong[dim];

    TypedAluOp combine = {op.alu.op, registerTypeOf(op.alu.type)};
    Cycle cycles = compute(combine, trips);
    if (isReduced(std::max(sublaneDim, std::min(laneDim, 0))))
      for (int64_t rows = unit.sublanes; rows > 1; rows = ceilDiv(rows, 2))
        cycles += compute(combine, results);
    if (isReduced(laneDim)) {
      xluSlots += results;
      cycles += unit.xluLatencyCycles;
    }
    access(op, results, loadBitsPerLane, readBytes);
    return cycles + access(op, results, storeBitsPerLane, writeBytes);
  }

  /// A plane is one pass over the loop's last two dimensions. If planes store
  /// to the same bytes, each waits for the one before, and cannot be pipelined.
  void noteRevisits(const VectorOp &op) {
    int64_t planes = 1;
    for (int dim = 0; dim < sublaneDim; ++dim)
      planes *= op.strides[dim] == 0 ? shape[dim] : 1;
    dependentPlanes = std::max(dependentPlanes, planes);
  }

  int64_t strideAlong(const VectorOp &op, int dim) const {
    return dim >= 0 && dim < shape.size() && shape[dim] > 1 ? op.strides[dim]
                                                            : 0;
  }

  const Target::Vector &unit;
  const Dims &shape;
  Dims tripsAlong;
  int laneDim, sublaneDim;
  int64_t trips = 0;
  int64_t aluSlots = 0, eupSlots = 0, xluSlots = 0;
  int64_t loadBitsPerLane = 0, storeBitsPerLane = 0;
  int64_t readBytes = 0, writeBytes = 0;
  int64_t dependentPlanes = 1;
  Cycle latency = 0;
  std::array<Cycle, 256> readyAt{};
  /// The dimensions along which each register changes, as bits. What follows
  /// from the row's index alone, as half of a mask does, is computed once a
  /// row.
  static constexpr uint8_t allDims = 0xff;
  static_assert(maxRank <= 8);
  std::array<uint8_t, 256> indexDims{};
};

/// With `indexed`, the slices of the first dimension are never adjacent.
HbmRuns runsInHbm(const Target &target, ElementType type, const Dims &shape,
                  const Dims &strides, bool indexed) {
  if (shape.product() == 0)
    return {};
  std::array<std::pair<int64_t, int64_t>, maxRank> axes; // Stride and count.
  for (int dim = 0; dim < shape.size(); ++dim)
    if (shape[dim] > 1 && !(indexed && dim == 0))
      axes[dim] = {std::abs(strides[dim]), shape[dim]};
    else
      axes[dim] = {0, shape[dim]};
  std::sort(axes.begin(), axes.begin() + shape.size());

  // Bytes that are read twice, by a broadcast or a window, are paid for twice.
  // Until the end, lengths are in the unit of the type's addresses.
  HbmRuns runs = {1, byteSizeOf(type)};
  int64_t burst = target.hbm.burstBytes * packingOf(type);
  for (auto [stride, count] : std::span(axes).first(shape.size())) {
    if (stride >= runs.bytesEach && stride <= roundUp(runs.bytesEach, burst))
      runs.bytesEach += stride * (count - 1);
    else
      runs.count *= count;
  }
  return {runs.count, ceilDiv(runs.bytesEach, packingOf(type))};
}

/// How many times its own bytes a transfer moves, given that whole rows and
/// whole planes come with their padding.
double growthOf(const Transfer &transfer, const Dims &shape,
                const Dims &strides) {
  const Tiles &tiles = transfer.tiles;
  if (tiles == Tiles())
    return 1;
  // The run grows by every dimension that continues it, in whatever order.
  int64_t run = byteSizeOf(transfer.type);
  for (int64_t before = 0; run != std::exchange(before, run);)
    for (int dim = 0; dim < shape.size(); ++dim)
      run *= std::abs(strides[dim]) == run ? shape[dim] : 1;
  int64_t rows = run / packingOf(transfer.type) / tiles.rowBytes;
  return rows == 0           ? 1
         : rows < tiles.rows ? tiles.rowGrowth()
                             : tiles.planeGrowth();
}

} // namespace

Cost costOf(const Target &target, const VectorLoop &loop,
            UnlistedSlots unlisted) {
  return VectorSchedule(target, loop, unlisted).cost();
}

TransferCost costOf(const Target &target, const Transfer &transfer) {
  ElementType type = transfer.type;
  Dims copied = transfer.copiedShape();
  int64_t readBytes = byteSizeOf(type, copied.product());
  int64_t writtenBytes = byteSizeOf(type, transfer.shape.product());
  bool indexed = transfer.opcode != Opcode::DmaCopy;

  int64_t runs = CopyRuns::of(byteSizeOf(type), copied, transfer.dest.strides,
                              transfer.source.strides)
                     .counts.product();
  if (indexed)
    runs = std::max(runs, copied[0]);
  TransferCost cost;
  cost.engine.issueCycles =
      std::max(ceilDiv(writtenBytes, target.dma.bytesPerCycle),
               ceilDiv(runs, target.dma.runsPerCycle));

  if (transfer.source.space == Space::Vmem)
    cost.engine.vmemReadBytes = readBytes;
  if (transfer.dest.space == Space::Vmem)
    cost.engine.vmemWriteBytes = writtenBytes;

  bool readsShared = isShared(transfer.source.space);
  double growth =
      readsShared ? growthOf(transfer, copied, transfer.source.strides)
                  : growthOf(transfer, transfer.shape, transfer.dest.strides);
  auto padded = [&](int64_t bytes) -> int64_t {
    return growth == 1 ? bytes
                       : std::llround(std::min(growth * real(bytes), 0x1p60));
  };
  if (transfer.source.space == Space::Cmem)
    cost.cmemReadBytes = padded(readBytes);
  if (transfer.dest.space == Space::Cmem)
    cost.cmemWriteBytes = padded(writtenBytes);
  if (transfer.source.space == Space::Hbm) {
    cost.hbmPayloadBytes = padded(readBytes);
    cost.hbm = runsInHbm(target, type, copied, transfer.source.strides,
                         transfer.opcode == Opcode::DmaGather);
  } else if (transfer.dest.space == Space::Hbm) {
    cost.hbmPayloadBytes = padded(writtenBytes);
    cost.hbm = runsInHbm(target, type, transfer.shape, transfer.dest.strides,
                         transfer.opcode == Opcode::DmaScatter);
  }
  cost.hbm.bytesEach = padded(cost.hbm.bytesEach);
  return cost;
}

double hbmBusyCycles(const Target &target, const HbmRuns &runs,
                     bool areWrites) {
  double rate = target.sustainedHbmBytesPerCycle() *
                (areWrites ? 1 - target.hbm.writeRecoveryShare : 1);
  auto burstBytes =
      static_cast<double>(roundUp(runs.bytesEach, target.hbm.burstBytes));
  return static_cast<double>(runs.count) *
         (burstBytes / rate + target.cyclesOfNs(target.hbm.runOverheadNs) /
                                  static_cast<double>(target.hbm.channels));
}

double hbmTurningCycles(const Target &target, double busyCycles) {
  double leastBetweenTurns =
      std::max(1.0, real(target.hbm.reorderBytes * target.hbm.channels) /
                        target.sustainedHbmBytesPerCycle());
  return std::min(2.0, busyCycles / leastBetweenTurns) *
         target.cyclesOfNs(target.hbm.turnaroundNs);
}

} // namespace tpusim
