/// The kernel of a kernel.take. A grid step computes some of the result's
/// positions, for some rows and columns. Indexed DMA first gathers one slice of
/// those rows and columns for each tap, and vector loops then combine the taps.
///
/// DMA moves only a few runs in a cycle, so the runs have to be long. If there
/// are few columns, as when an image is resized along its width, the vector
/// unit therefore transposes the source's block first, and transposes the
/// totals back as it stores them:
///
///   block       transposed    gathered by 0 1, 1 2    combined
///   a0 a1 a2    a0 b0         a0 b0                   a0+a1 a1+a2
///   b0 b1 b2    a1 b1         a1 b1                   b0+b1 b1+b2
///               a2 b2         a1 b1
///                             a2 b2

#include "compiler/analysis/Dimensions.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/ir/Passes.h"
#include "compiler/kernel/BlockLoops.h"
#include "compiler/kernel/KernelBuilder.h"
#include "compiler/kernel/Tiling.h"
#include "sim/cost/Costs.h"

namespace tpuc {
namespace {

using kernel::Role;

/// The grid runs over the first four, in this order.
enum Dim : int64_t { Batch, Rows, Columns, Count, Taps, Length };

/// Where the slices are gathered from.
enum class Source { Tensor, Block, TransposedBlock };

struct Plan {
  Source source;
  Shape sizes; ///< Of the blocks, for each `Dim`.

  int64_t sliceElements() const { return sizes[Rows] * sizes[Columns]; }
};

/// A step works in this many parts, so that one can be gathered while another
/// is combined.
constexpr int64_t partsOfStep = 4;

class TakeTiler {
public:
  explicit TakeTiler(kernel::TakeOp op)
      : op(op), target(targetOf(op)),
        element(getElementTypeOrSelf(op.getSource())),
        totalType(op.getInitial() ? op.getInitial()->getType() : element) {
    ArrayRef<int64_t> source = shapeOf(op.getSource());
    ArrayRef<int64_t> indices = shapeOf(op.getIndices());
    extents = {source[0],  source[1],  source[3],
               indices[1], indices[2], source[2]};
    chosen = choosePlan();
  }

  void run(StringRef name) {
    OpBuilder builder(op);
    KernelBuilder kernel(target, op.getLoc(), extents,
                         {chosen.sizes, {Batch, Rows, Columns, Count}});
    auto add = [&](Role role, Value tensor, ArrayRef<Dim> dims) {
      Access access = {tensor};
      for (auto [dim, stride] :
           llvm::zip(dims, StridedLayout::rowMajor(shapeOf(tensor)).strides))
        if (extents[dim] > 1)
          access.axes.push_back(
              unclippedAxis(stride, extents[dim], {{dim, 1}}));
      kernel.addBlocked(role, tensor, getElementTypeOrSelf(tensor), access,
                        buffersOf(chosen, dims));
    };
    if (chosen.source == Source::Tensor)
      kernel.addWhole(Role::Input, op.getSource());
    else
      add(Role::Input, op.getSource(), sourceDims);
    for (Value table : op.getOperands().drop_front())
      add(Role::Input, table, tableDims);
    add(Role::Output,
        createEmpty(builder, op.getLoc(), shapeOf(op),
                    getElementTypeOrSelf(op)),
        resultDims);
    for (int64_t bytes : scratchBytesOf(chosen))
      if (bytes > 0)
        kernel.addScratch(bytes);
      else
        kernel.skipNumber();
    kernel.allowSplitting([&](int64_t dim) {
      return dim != Count || chosen.source != Source::TransposedBlock;
    });
    kernel::CallOp call =
        kernel.build(builder, name, [&](const KernelBuilder::GridStep &step) {
          buildStep(step);
        });
    call.setLabel(op.getLabel());
    op->replaceAllUsesWith(call);
  }

private:
  static constexpr Dim sourceDims[] = {Batch, Rows, Length, Columns};
  static constexpr Dim tableDims[] = {Batch, Count, Taps};
  static constexpr Dim resultDims[] = {Batch, Rows, Count, Columns};
  /// The kernel's operands after those of the op.
  enum Operand { Result, Transposed, Gathered, Totals };

  int64_t buffersOf(const Plan &plan, ArrayRef<Dim> dims) const {
    return llvm::all_of(
               dims, [&](Dim dim) { return plan.sizes[dim] == extents[dim]; })
               ? 1
               : 2;
  }

  /// Without this, the slices are gathered straight into the result's block.
  bool usesVectorUnit(const Plan &plan) {
    return !op.getCombiner().empty() || plan.source == Source::TransposedBlock;
  }

  /// How many taps one trip of a vector loop takes.
  int64_t unrolledTaps() {
    return std::clamp<int64_t>(16 / (op.getNumOperands() - 1), 1, 8);
  }

  Shape scratchBytesOf(const Plan &plan) {
    int64_t slice = plan.sliceElements(), bytes = elementBytesOf(element);
    return {
        plan.source == Source::TransposedBlock ? extents[Length] * slice * bytes
                                               : 0,
        usesVectorUnit(plan) ? plan.sizes[Count] * extents[Taps] * slice * bytes
                             : 0,
        extents[Taps] > unrolledTaps()
            ? plan.sizes[Count] * slice * elementBytesOf(totalType)
            : 0};
  }

  int64_t vmemBytesOf(const Plan &plan) {
    int64_t bytes = 0;
    auto add = [&](Value tensor, ArrayRef<Dim> dims) {
      bytes +=
          buffersOf(plan, dims) * VmemLayout(target, pick(plan.sizes, dims),
                                             elementBytesOf(tensor.getType()))
                                      .bytes;
    };
    if (plan.source != Source::Tensor)
      add(op.getSource(), sourceDims);
    for (Value table : op.getOperands().drop_front())
      add(table, tableDims);
    add(op, resultDims);
    for (int64_t scratch : scratchBytesOf(plan))
      bytes += VmemLayout(target, scratch, 1).bytes;
    return bytes;
  }

  /// The time that HBM takes for one block of the source or of the result.
  double hbmCyclesOf(const Plan &plan, Value tensor, Dim along) const {
    int64_t run = plan.sizes[Columns];
    if (run == extents[Columns])
      run *= plan.sizes[along] *
             (plan.sizes[along] == extents[along] ? plan.sizes[Rows] : 1);
    return tpusim::hbmBusyCycles(
        target, {plan.sliceElements() * plan.sizes[along] / run,
                 run * elementBytesOf(tensor.getType())});
  }

  /// A rough estimate for the whole kernel, to compare plans by.
  double cyclesOf(const Plan &plan) {
    constexpr double stepCycles = 600;
    const Target::Vector &unit = target.vector;
    const Shape &sizes = plan.sizes;
    bool transposes = plan.source == Source::TransposedBlock;
    auto blocksOf = [&](Dim dim) { return ceilDiv(extents[dim], sizes[dim]); };
    auto registersOf = [&](Dim along) {
      int64_t width = sizes[transposes ? Rows : Columns];
      return static_cast<double>(
          ceilDiv(width, unit.lanes) *
          ceilDiv(sizes[along] * plan.sliceElements() / width, unit.sublanes));
    };
    int64_t slices = sizes[Count] * extents[Taps];
    int64_t run = transposes ? plan.sliceElements() : sizes[Columns];
    tpusim::HbmRuns runs = {slices * plan.sliceElements() / run,
                            run * elementBytesOf(element)};
    auto gathering = static_cast<double>(std::max(
        ceilDiv(runs.count, target.dma.runsPerCycle),
        ceilDiv(runs.count * runs.bytesEach, target.dma.bytesPerCycle)));
    double loading = 0;
    if (plan.source == Source::Tensor)
      gathering = std::max(gathering, tpusim::hbmBusyCycles(target, runs));
    else
      loading = hbmCyclesOf(plan, op.getSource(), Length);
    double storing = hbmCyclesOf(plan, op, Count);
    double tables =
        buffersOf(plan, tableDims) == 1
            ? 0
            : tpusim::hbmBusyCycles(
                  target, {1, slices * bytesOfAll(llvm::map_to_vector(
                                           op.getOperands().drop_front(),
                                           [](Value table) {
                                             return getElementTypeOrSelf(table);
                                           }))});

    auto transposing = static_cast<double>(
        transposes ? ceilDiv(unit.xluIssueCycles, unit.xlus) : 0);
    double combining =
        !usesVectorUnit(plan)
            ? 0
            : registersOf(Count) *
                  std::max({1.0, transposing,
                            2.0 * static_cast<double>(extents[Taps]) /
                                static_cast<double>(unit.loadSlots)});
    auto steps = static_cast<double>(blocksOf(Count));
    double onChip =
        registersOf(Length) * transposing +
        steps * (std::max(gathering, combining) +
                 std::min(gathering, combining) / partsOfStep + stepCycles);
    double inHbm =
        loading + steps * (storing + tables +
                           (plan.source == Source::Tensor ? gathering : 0));
    auto blocks = static_cast<double>(extents[Batch] * blocksOf(Rows) *
                                      blocksOf(Columns));
    double cores = std::min(static_cast<double>(target.cores),
                            transposes ? blocks : blocks * steps);
    // The first load and the last store overlap with nothing. The rest overlaps
    // only in part, since all transfers share the DMA engines.
    onChip /= cores;
    return blocks * (std::max(onChip, inHbm) + std::min(onChip, inHbm) / 4) +
           loading + storing;
  }

  /// Block sizes that cut a dimension into 1, 2, 4 and more parts. They are
  /// multiples of `unit` for as long as they are larger than that.
  Shape sizesToTry(Dim dim, int64_t unit) const {
    Shape sizes = {extents[dim]};
    while (sizes.back() > 1) {
      int64_t half = ceilDiv(sizes.back(), 2);
      sizes.push_back(sizes.back() > unit ? roundUp(half, unit) : half);
    }
    return sizes;
  }

  /// The fastest plan whose blocks fit the budget, or else the smallest.
  Plan choosePlan() {
    Plan best{};
    std::pair<int64_t, double> least = {INT64_MAX, 0};
    const Target::Vector &unit = target.vector;
    for (Source source :
         {Source::Tensor, Source::Block, Source::TransposedBlock})
      for (int64_t rows : sizesToTry(Rows, unit.lanes))
        for (int64_t columns : sizesToTry(Columns, unit.lanes))
          for (int64_t count : sizesToTry(Count, unit.sublanes * partsOfStep)) {
            if (source == Source::TransposedBlock &&
                (rows == 1 || columns < extents[Columns]))
              continue;
            Plan plan = {
                source,
                {1, rows, columns, count, extents[Taps], extents[Length]}};
            std::pair cost(
                std::max(vmemBytesOf(plan), target.kernelBudgetBytes()),
                cyclesOf(plan));
            if (cost < least)
              std::tie(least, best) = std::pair(cost, plan);
          }
    return best;
  }

  Value blockOf(const KernelBuilder::GridStep &step, Operand operand) {
    return step.block(op->getNumOperands() + operand);
  }

  /// Slices in scratch, for loops over [slice, row, column] that step over
  /// `every` slices at a time.
  Shape sliceStrides(int64_t every) const {
    int64_t pitch = every * chosen.sliceElements();
    if (chosen.source == Source::TransposedBlock)
      return {pitch, 1, chosen.sizes[Rows]};
    return {pitch, chosen.sizes[Columns], 1};
  }

  /// The same for a block of the source or of the result.
  Shape blockStrides(Dim along) const {
    return {chosen.sizes[Columns], chosen.sizes[along] * chosen.sizes[Columns],
            1};
  }

  Shape loopOver(int64_t slices) const {
    return {slices, chosen.sizes[Rows], chosen.sizes[Columns]};
  }

  void buildStep(const KernelBuilder::GridStep &step) {
    const Scalars &s = step.scalars;
    if (chosen.source == Source::TransposedBlock)
      s.when(step.isFirst(Count), [&] {
        buildCopy(
            s, loopOver(extents[Length]),
            BlockPart{step.block(0), element, 0, blockStrides(Length)},
            BlockPart{blockOf(step, Transposed), element, 0, sliceStrides(1)});
      });
    int64_t count = chosen.sizes[Count];
    BlockPart result = BlockPart::of(blockOf(step, Result));
    if (!usesVectorUnit(chosen))
      return gather(step, 0, count, result.at(0, blockStrides(Count)));

    int64_t each = roundUp(ceilDiv(count, partsOfStep), target.vector.sublanes);
    for (int64_t first = 0; first < count; first += each) {
      int64_t positions = std::min(each, count - first);
      BlockPart taps = BlockPart{blockOf(step, Gathered), element}.at(
          first * extents[Taps] * chosen.sliceElements(), sliceStrides(1));
      BlockPart part =
          result.at(first * chosen.sizes[Columns], blockStrides(Count));
      gather(step, first, positions, taps);
      if (op.getCombiner().empty())
        buildCopy(s, loopOver(positions), taps, part);
      else
        combine(step, first, positions, taps, part);
    }
  }

  /// Gathers all taps of some positions of the block.
  void gather(const KernelBuilder::GridStep &step, int64_t first,
              int64_t positions, const BlockPart &dest) {
    const Scalars &s = step.scalars;
    int64_t slices = positions * extents[Taps];
    Value indices = BlockPart::of(step.block(1))
                        .at(first * extents[Taps], {1})
                        .memref(s, slices);
    Value source = step.block(0), shift = s.index(0);
    Shape strides = blockStrides(Length);
    SmallVector<Value> sizes;
    if (chosen.source == Source::TransposedBlock) {
      source = blockOf(step, Transposed);
      strides = sliceStrides(1);
    } else if (chosen.source == Source::Tensor) {
      Shape whole = StridedLayout::rowMajor(shapeOf(op.getSource())).strides;
      strides = {whole[2], whole[1], 1};
      for (auto [dim, stride] : llvm::zip(sourceDims, whole))
        shift = s.add(s.mul(step.start(dim), stride), shift);
      // A block at the tensor's end must not read beyond it.
      sizes = {s.index(slices), s.valueOf(step.size(Rows)),
               s.valueOf(step.size(Columns))};
    }
    Value block = dest.memref(s, loopOver(slices), sizes);
    if (chosen.source == Source::TransposedBlock) {
      strides = {strides[0], 1};
      block = dest.at(0, strides).memref(s, {slices, chosen.sliceElements()});
    }
    s.create<kernel::CopySlicesOp>(
        source, indices, shift, block, ArrayRef(strides).drop_front(),
        extents[Length], /*scatter=*/false, strides[0]);
  }

  /// A loop takes several taps in each trip. If there are more than that, the
  /// totals wait in scratch between the first loop and the last.
  void combine(const KernelBuilder::GridStep &step, int64_t first,
               int64_t positions, const BlockPart &gathered,
               const BlockPart &result) {
    int64_t taps = extents[Taps], slice = chosen.sliceElements();
    // Loops run over [trip, position, row, column].
    auto withTrips = [](int64_t entry, Shape list) {
      list.insert(list.begin(), entry);
      return list;
    };
    auto loop = [&](int64_t firstTap, int64_t each, int64_t trips) {
      bool isFirst = firstTap == 0, isLast = firstTap + each * trips == taps;
      BlockParts inputs;
      for (int64_t tap = firstTap; tap < firstTap + each; ++tap) {
        inputs.push_back(gathered.at(
            tap * slice, withTrips(each * slice, sliceStrides(taps))));
        for (size_t table = 2; table < op->getNumOperands(); ++table)
          inputs.push_back(BlockPart::of(step.block(table))
                               .at(first * taps + tap, {each, taps, 0, 0}));
      }
      BlockPart output = result.at(0, withTrips(0, result.strides));
      if (!isFirst || !isLast) {
        BlockPart totals = BlockPart{blockOf(step, Totals), totalType}.at(
            first * slice, withTrips(0, sliceStrides(1)));
        if (isLast)
          inputs.push_back(totals);
        else
          output = totals;
      }
      buildLoop(
          step.scalars, withTrips(trips, loopOver(positions)), inputs, output,
          [&](const Scalars &inner, ValueRange all) {
            int64_t width = op->getNumOperands() - 1;
            Value total =
                isFirst ? inner.constant(*op.getInitial()) : all[each * width];
            for (int64_t tap = 0; tap < each; ++tap) {
              SmallVector<Value> arguments = {total};
              llvm::append_range(arguments, all.slice(tap * width, width));
              total =
                  inlineRegion(inner.builder, op.getCombiner(), arguments)[0];
            }
            if (total.getType() != output.element)
              total = inner.castFloat(total, output.element);
            return SmallVector<Value>{total};
          });
    };
    int64_t each = ceilDiv(taps, ceilDiv(taps, unrolledTaps()));
    int64_t trips = ceilDiv(taps, each), lastTap = (trips - 1) * each;
    if (trips > 1)
      loop(0, each, 1);
    if (trips > 2)
      loop(each, each, trips - 2);
    loop(lastTap, taps - lastTap, 1);
  }

  kernel::TakeOp op;
  const Target &target;
  Type element, totalType;
  Shape extents; ///< For each `Dim`.
  Plan chosen{};
};

} // namespace

void tileTake(kernel::TakeOp op, StringRef name) { TakeTiler(op).run(name); }

} // namespace tpuc
