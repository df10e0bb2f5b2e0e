/// The kernel of a sort: Batcher's bitonic network, on runs that lie in VMEM.
///
/// A run is laid out as `depth` planes of `columns` elements, and element
/// number `column * depth + plane` is the one that sorts there. The rows of a
/// block lie side by side within each column. Most rounds of the network
/// compare elements whose numbers are close, which thus lie in different planes
/// at the same lane:
///
///              column 0   column 1   column 2
///   plane 0     0   0      4   4      8   8        (two rows)
///   plane 1     1   1      5   5      9   9
///   plane 2     2   2      6   6     10  10
///   plane 3     3   3      7   7     11  11
///
/// Each column is sorted first. A full sort then merges ever more columns. If
/// no more than one column is to be kept, pairs of columns are instead merged
/// into the first half of their elements, which halves the work each time.

#include "compiler/builders/GenericBuilder.h"
#include "compiler/ir/Passes.h"
#include "compiler/kernel/BlockLoops.h"
#include "compiler/kernel/KernelBuilder.h"
#include "compiler/kernel/Tiling.h"

namespace tpuc {
namespace {

using kernel::Role;

struct Network {
  int64_t rows, depth; ///< Powers of two.
  int64_t columns;
  int64_t pitch; ///< The distance between planes.
  bool truncates;

  /// Rounds between columns write a second set of planes. Lanes that have no
  /// partner read up to a plane beyond each set, and ignore what they get.
  int64_t startOfSet(int64_t set) const {
    return (1 + set * (depth + 1)) * pitch;
  }
  int64_t scratchElements() const { return startOfSet(2); }

  /// A rough estimate for one block, to compare networks by.
  int64_t cycles(const Target::Vector &unit) const {
    constexpr int64_t latency = 50, slotsInColumn = 12, slotsAcross = 32;
    auto round = [&](int64_t width, int64_t slots) {
      return latency +
             ceilDiv(depth * ceilDiv(width * rows, unit.lanes), unit.sublanes) *
                 slots / unit.alus;
    };
    int64_t inColumn = llvm::Log2_64(depth);
    // Copying in and out costs about as much as three rounds.
    int64_t total =
        (3 + inColumn * (inColumn + 1) / 2) * round(columns, slotsInColumn);
    for (int64_t level = 1; level <= llvm::Log2_64_Ceil(columns); ++level)
      total += truncates ? (inColumn + 2) *
                               round(ceilDiv(columns, int64_t{1} << level),
                                     slotsInColumn)
                         : inColumn * round(columns, slotsInColumn) +
                               level * round(columns, slotsAcross);
    return total;
  }
};

/// The fastest network whose blocks fit the budget, or else the smallest.
Network chooseNetwork(const Target &target, kernel::SortOp op,
                      TypeRange state) {
  int64_t rows = shapeOf(op.getOperand(0))[0], run = op.getRun();
  int64_t runs = ceilDiv(shapeOf(op.getOperand(0))[1], run);
  int64_t stateBytes = bytesOfAll(state);
  Network best{};
  std::pair<int64_t, double> least = {INT64_MAX, 0};
  for (int64_t count = 1; count < (runs > 1 ? 2 : 2 * rows); count *= 2) {
    for (int64_t depth = 1; depth < 2 * run; depth *= 2) {
      int64_t columns = ceilDiv(run, depth);
      Network network = {count, depth, columns,
                         roundUp(columns * count, target.vector.lanes),
                         op.getKept() <= depth};
      int64_t bytes =
          VmemLayout(target, network.scratchElements() * stateBytes, 1).bytes;
      for (auto [i, type] : llvm::enumerate(state))
        for (int64_t length :
             {i < op.getNumOperands() ? depth * columns : 0, op.getKept()})
          bytes +=
              2 *
              VmemLayout(target, count * length, elementBytesOf(type)).bytes;
      // The first block's load overlaps with nothing.
      double cycles = static_cast<double>(
                          ceilDiv(ceilDiv(rows, count) * runs, target.cores) *
                          network.cycles(target.vector)) +
                      static_cast<double>(count * run * stateBytes) /
                          target.sustainedHbmBytesPerCycle();
      std::pair cost(std::max(bytes, target.kernelBudgetBytes()), cycles);
      if (cost < least)
        std::tie(least, best) = std::pair(cost, network);
    }
  }
  return best;
}

/// Builds the loops of one grid step. Loops over the planes end in two
/// dimensions that together run over the columns and rows.
class NetworkBuilder {
public:
  NetworkBuilder(kernel::SortOp op, const Network &network, const Scalars &s,
                 BlockParts arrays)
      : op(op), network(network), s(s), arrays(std::move(arrays)),
        lanes(targetOf(op).vector.lanes), depth(network.depth),
        pitch(network.pitch), columns(network.columns) {}

  /// The run starts at position `start` of its row. Since each element carries
  /// its position, it can go anywhere, and so neighbours share a plane.
  void load(ArrayRef<BlockPart> inputs, Value start) {
    int64_t length = shapeOf(op.getOperand(0))[1];
    Type type = s.builder.getI32Type();
    Value count = s.make<arith::IndexCastOp>(
        type, s.min(s.sub(s.index(length), start), op.getRun()));
    start = s.make<arith::IndexCastOp>(type, start);
    buildLoop(
        s, {network.rows, depth, columns},
        partsAt(inputs, 0, {length, columns, 1}),
        partsAt(arrays, network.startOfSet(set), {1, pitch, network.rows}),
        [&](const Scalars &inner, ValueRange all) {
          SmallVector<Value> element(all.take_front(inputs.size()));
          Value index = weighIndex(inner, {0, columns, 1});
          if (!op.getHasPositions())
            element.push_back(inner.add(index, start));
          element.back() = inner.select(
              inner.less(index, count), element.back(),
              inner.integerLike(index, kernel::SortOp::paddingPosition));
          return element;
        });
  }

  void sort() {
    levelsLeft = network.truncates ? 0 : llvm::Log2_64_Ceil(columns);
    for (int64_t half = 1; half < depth; half *= 2) {
      orderInColumns(half, /*mirrored=*/true);
      finishMerge(half / 2);
    }
    while (network.truncates && columns > 1) {
      keepFirstHalves();
      finishMerge(depth / 2);
    }
    while (levelsLeft > 0) {
      --levelsLeft;
      for (int64_t gap = int64_t{1} << level++; gap > 0; gap /= 2)
        orderAcrossColumns(gap);
      finishMerge(depth / 2);
    }
  }

  void store(ArrayRef<BlockPart> outputs) const {
    int64_t kept = kernel::SortOp(op).getKept(), whole = kept / depth;
    auto copy = [&](int64_t first, int64_t count, int64_t planes) {
      buildCopy(s, {network.rows, count, planes},
                partsAt(arrays, network.startOfSet(set) + first * network.rows,
                        {1, network.rows, pitch}),
                partsAt(outputs, first * depth, {kept, depth, 1}));
    };
    copy(0, whole, depth);
    copy(whole, 1, kept % depth);
  }

private:
  /// The extents of a loop over groups of planes, and the first `width`
  /// columns.
  Shape extentsOf(int64_t groups, int64_t planesEach, int64_t width) const {
    int64_t elements = width * network.rows;
    return {groups, planesEach, ceilDiv(elements, lanes),
            std::min(elements, lanes)};
  }

  /// `groupStride` and `step` count planes.
  BlockParts planesOf(int64_t which, int64_t plane, int64_t column,
                      int64_t groupStride, int64_t step) const {
    return partsAt(arrays,
                   network.startOfSet(which) + plane * pitch +
                       column * network.rows,
                   {groupStride * pitch, step * pitch, lanes, 1});
  }

  Value columnOf(const Scalars &inner) const {
    Value index = weighIndex(inner, {0, 0, lanes, 1});
    return inner.make<arith::ShRUIOp>(
        index, inner.integerLike(index, llvm::Log2_64(network.rows)));
  }

  Value isOutOfOrder(const Scalars &inner, ValueRange a, ValueRange b) {
    return inlineRegion(inner.builder, op.getComparator(),
                        llvm::to_vector(llvm::concat<Value>(a, b)))[0];
  }

  /// Whether two elements must change places, in the direction of their group
  /// of 2^level columns. The second half of a group goes the group's way and
  /// the first half the other way, as in Lang's variant of the network. Columns
  /// that are missing at the end then never have to move, so any number will
  /// do.
  Value mustSwap(const Scalars &inner, ValueRange a, ValueRange b) {
    Value swaps = isOutOfOrder(inner, a, b);
    if (levelsLeft == 0)
      return swaps;
    Value column = columnOf(inner);
    Value ones = inner.make<math::CtPopOp>(
        inner.make<arith::ShRUIOp>(column, inner.integerLike(column, level)));
    Value descends = inner.make<arith::TruncIOp>(
        swaps.getType(), inner.add(ones, levelsLeft % 2));
    return inner.differs(swaps, descends);
  }

  /// Orders each plane of a group with the one `gap` further on or, if the
  /// round is `mirrored`, with the one as far from the group's other end.
  void orderInColumns(int64_t gap, bool mirrored) {
    BlockParts upper = mirrored ? planesOf(set, 2 * gap - 1, 0, 2 * gap, -1)
                                : planesOf(set, gap, 0, 2 * gap, 1);
    buildLoop(s, extentsOf(depth / (2 * gap), gap, columns), {},
              planesOf(set, 0, 0, 2 * gap, 1) + upper,
              [&](const Scalars &inner, ValueRange pair) {
                ValueRange a = pair.take_front(arrays.size());
                ValueRange b = pair.take_back(arrays.size());
                Value swaps = mustSwap(inner, a, b);
                SmallVector<Value> ordered = selectAll(inner, swaps, b, a);
                ordered.append(selectAll(inner, swaps, a, b));
                return ordered;
              });
  }

  void finishMerge(int64_t firstGap) {
    for (int64_t gap = firstGap; gap > 0; gap /= 2)
      orderInColumns(gap, /*mirrored=*/false);
  }

  /// Each lane loads both of its possible partners, and keeps one element.
  void orderAcrossColumns(int64_t gap) {
    auto shifted = [&](int64_t by) { return planesOf(set, 0, by, 0, 1); };
    size_t count = arrays.size();
    buildLoop(s, extentsOf(1, depth, columns),
              shifted(-gap) + shifted(0) + shifted(gap),
              planesOf(1 - set, 0, 0, 0, 1),
              [&](const Scalars &inner, ValueRange all) {
                ValueRange below = all.take_front(count),
                           own = all.slice(count, count),
                           above = all.slice(2 * count, count);
                Value column = columnOf(inner),
                      bit = inner.integerLike(column, gap);
                Value isLower = inner.equals(inner.both(column, bit), 0);
                SmallVector<Value> a = selectAll(inner, isLower, own, below);
                SmallVector<Value> b = selectAll(inner, isLower, above, own);
                Value hasPartner =
                    inner.less(inner.either(column, bit),
                               inner.integerLike(column, columns));
                Value swaps = inner.both(hasPartner, mustSwap(inner, a, b));
                return selectAll(inner, inner.differs(swaps, isLower), a, b);
              });
    set = 1 - set;
  }

  /// The lesser of each element of a sorted column and its mirror image in
  /// another are the first half of the two, and form a bitonic sequence.
  void keepFirstHalves() {
    int64_t half = ceilDiv(columns, 2);
    buildLoop(s, extentsOf(1, depth, half),
              planesOf(set, 0, 0, 0, 1) + planesOf(set, depth - 1, half, 0, -1),
              planesOf(1 - set, 0, 0, 0, 1),
              [&](const Scalars &inner, ValueRange all) {
                ValueRange a = all.take_front(arrays.size());
                ValueRange b = all.slice(arrays.size(), arrays.size());
                Value swaps = isOutOfOrder(inner, a, b);
                if (columns % 2 != 0) {
                  Value column = columnOf(inner);
                  swaps = inner.both(
                      swaps,
                      inner.less(column, inner.integerLike(column, half - 1)));
                }
                return selectAll(inner, swaps, b, a);
              });
    set = 1 - set;
    columns = half;
  }

  kernel::SortOp op;
  const Network &network;
  const Scalars &s;
  BlockParts arrays;
  int64_t lanes, depth, pitch;
  int64_t columns; ///< Those that are still in the running.
  int64_t set = 0; ///< The set of planes that holds the elements.
  /// Groups of 2^level columns are being sorted, and will double in size
  /// `levelsLeft` more times.
  int64_t level = 0, levelsLeft = 0;
};

} // namespace

void tileSort(kernel::SortOp op, StringRef name) {
  const Target &target = targetOf(op);
  OpBuilder builder(op);
  auto state = llvm::map_to_vector(op.getResults(), [](Value result) {
    return getElementTypeOrSelf(result);
  });
  Network network = chooseNetwork(target, op, state);
  ArrayRef<int64_t> shape = shapeOf(op.getOperand(0));

  // An input's block may reach into the next run or row, which `load` marks as
  // padding.
  enum Dim : int64_t { Rows, Runs, Loaded, Kept };
  Shape extents = {shape[0], ceilDiv(shape[1], op.getRun()),
                   network.depth * network.columns, op.getKept()};
  Shape sizes = {network.rows, 1, extents[Loaded], extents[Kept]};
  KernelBuilder kernel(target, op.getLoc(), extents, {sizes, {Rows, Runs}});
  auto add = [&](Role role, Value tensor, int64_t runStride, Dim within) {
    Axis flat = unclippedAxis(
        1, productOf(shapeOf(tensor)),
        {{Rows, shapeOf(tensor)[1]}, {Runs, runStride}, {within, 1}});
    kernel.addBlocked(role, tensor, getElementTypeOrSelf(tensor),
                      {tensor, 0, {flat}},
                      sizes[Rows] >= shape[0] && extents[Runs] == 1 ? 1 : 2);
  };
  for (Value input : op.getInputs())
    add(Role::Input, input, op.getRun(), Loaded);
  for (auto [result, element] : llvm::zip(op.getResults(), state))
    add(Role::Output,
        createEmpty(builder, op.getLoc(), shapeOf(result), element),
        op.getKept(), Kept);
  size_t scratch =
      kernel.addScratch(network.scratchElements() * bytesOfAll(state));
  kernel.allowSplitting([](int64_t /*dim*/) { return true; });

  kernel::CallOp call =
      kernel.build(builder, name, [&](const KernelBuilder::GridStep &step) {
        BlockParts blocks;
        for (size_t operand = 0; operand < scratch; ++operand)
          blocks.push_back(BlockPart::of(step.block(operand)));
        NetworkBuilder rounds(
            op, network, step.scalars,
            arraysIn(step.block(scratch), state, network.scratchElements()));
        rounds.load(ArrayRef(blocks).drop_back(state.size()),
                    step.scalars.mul(step.start(Runs), op.getRun()));
        rounds.sort();
        rounds.store(ArrayRef(blocks).take_back(state.size()));
      });
  call.setLabel(op.getLabel());
  op->replaceAllUsesWith(call);
}

} // namespace tpuc
