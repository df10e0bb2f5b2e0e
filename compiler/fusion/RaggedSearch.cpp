/// A ragged product has only three dimensions, so the search tries all their
/// candidate sizes, each with every order and kind of pipeline.

#include "compiler/fusion/RaggedSearch.h"

#include "compiler/fusion/RaggedCost.h"
#include "compiler/ir/Schedule.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {

static constexpr int64_t rowDim = RaggedProduct::rowDim,
                         columnDim = RaggedProduct::columnDim,
                         depthDim = RaggedProduct::depthDim;

/// Multiples of `unit` that grow by a third or a half each. Unless the
/// dimension is ragged, each is shrunk until its blocks are nearly equal.
static Shape ladderOf(int64_t extent, int64_t unit, bool isRagged) {
  Shape sizes;
  for (uint64_t units = 1; sizes.empty() || sizes.back() < extent;
       units += std::max<uint64_t>(llvm::bit_floor(units) / 2, 1)) {
    int64_t size = static_cast<int64_t>(units) * unit;
    if (!isRagged)
      size = roundUp(ceilDiv(extent, ceilDiv(extent, size)), unit);
    if (size = std::min(size, extent); !llvm::is_contained(sizes, size))
      sizes.push_back(size);
  }
  return sizes;
}

static SmallVector<Blocking> variantsOf(const RaggedProduct &product,
                                        const Shape &sizes, int64_t unit) {
  SmallVector<Shape> orders = {{rowDim, columnDim, depthDim}};
  if (product.raggedDim == rowDim &&
      sizes[columnDim] < product.extents[columnDim])
    orders.push_back({columnDim, rowDim, depthDim});
  // Slices help only where the vector unit has work to overlap.
  Shape sliceSizes = {0};
  for (int64_t size : {unit, 2 * unit, 4 * unit})
    if (size < sizes[rowDim] && (product.staged || product.sums))
      sliceSizes.push_back(size);
  SmallVector<Blocking> variants;
  for (const Shape &order : orders)
    for (int64_t slice : sliceSizes)
      for (bool deep : {false, true})
        variants.push_back(
            {sizes, order, slice > 0 ? rowDim : -1, slice, deep});
  return variants;
}

const BlockSearch::Result &RaggedSearch::best(kernel::RaggedProductOp op,
                                              ArrayRef<int64_t> pinned) {
  RaggedProduct product(op);
  int64_t fixedSize = Schedule::of(op).raggedBlockSize;
  auto [entry, isNew] =
      results.try_emplace({product.signature(), Shape(pinned)});
  BlockSearch::Result &best = entry->second;
  if (!isNew)
    return best;

  const Target &target = targetOf(op);
  RaggedCost cost(target, product);
  best = {.cycles = std::numeric_limits<double>::infinity(),
          .vmemBytes = INT64_MAX,
          .budgetBytes = target.kernelBudgetBytes()};
  if (fixedSize > 0 && pinned.empty()) {
    Blocking blocking = {.order = {rowDim, columnDim, depthDim}, .deep = true};
    if (product.raggedDim == rowDim)
      std::swap(blocking.order[0], blocking.order[1]);
    for (int64_t dim : {rowDim, columnDim, depthDim})
      blocking.sizes.push_back(product.sizeForRepeats(
          dim, std::min(fixedSize, product.extents[dim])));
    if (double cycles = cost.cycles(blocking); std::isfinite(cycles))
      return best = {blocking, cycles, cost.vmemBytes(blocking),
                     best.budgetBytes};
  }
  // Blocks below the MXU's tile are only for a VMEM that holds nothing larger.
  int64_t tile = tpusim::MatrixUnitSpec(target).alignment();
  for (int64_t unit = tile; unit > 0 && !best.fits(); unit /= 2) {
    SmallVector<Shape, 3> ladders;
    for (int64_t dim : {rowDim, columnDim, depthDim}) {
      Shape &ladder = ladders.emplace_back(
          pinned.empty() ? ladderOf(product.extents[dim],
                                    dim == rowDim ? ceilDiv(unit, 2) : unit,
                                    dim == product.raggedDim)
                         : Shape{pinned[dim]});
      for (int64_t &size : ladder)
        size = product.sizeForRepeats(dim, size);
    }
    for (int64_t rows : ladders[rowDim])
      for (int64_t columns : ladders[columnDim])
        for (int64_t depth : ladders[depthDim])
          for (const Blocking &blocking :
               variantsOf(product, {rows, columns, depth}, tile)) {
            int64_t bytes = cost.vmemBytes(blocking);
            if (!best.fits())
              best.vmemBytes = std::min(best.vmemBytes, bytes);
            // Blocks that are larger for nothing take room from temporaries.
            if (double cycles = cost.cycles(blocking);
                cycles < best.cycles * (bytes < best.vmemBytes ? 1 : 0.999))
              best = {blocking, cycles, bytes, best.budgetBytes};
          }
  }
  return best;
}

} // namespace tpuc
