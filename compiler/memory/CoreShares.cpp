#include "compiler/memory/CoreShares.h"

#include "compiler/analysis/IntegerRanges.h"

namespace tpuc {
namespace {

using Range = IntegerRanges::Range;

/// For each core that has any steps, a range of each index of the grid. This
/// mirrors how `pipeline` shares the steps out.
SmallVector<SmallVector<Range>> stepsOfCores(const Target &target,
                                             kernel::FuncOp function) {
  ArrayRef<int64_t> grid = function.getGrid();
  SmallVector<Range> all = llvm::map_to_vector(grid, [](int64_t steps) {
    return Range{0, steps > 0 ? steps - 1 : INT32_MAX};
  });
  ArrayRef<int64_t> parallel = grid.take_front(function.getParallelDims());
  int64_t cores = function.getCores() > 0 ? function.getCores() : target.cores;
  if (llvm::any_of(parallel, [](int64_t steps) { return steps < 0; }))
    return SmallVector<SmallVector<Range>>(cores, all);

  SmallVector<SmallVector<Range>> ranges;
  int64_t steps = productOf(parallel), share = ceilDiv(steps, cores);
  for (int64_t first = 0; first < steps; first += share) {
    int64_t last = std::min(first + share, steps) - 1;
    SmallVector<Range> &own = ranges.emplace_back(all);
    for (auto [range, extent, stride] :
         llvm::zip(own, parallel, computeSuffixProduct(parallel))) {
      range = {first / stride % extent, last / stride % extent};
      // Once one index varies, those inside it take all their values.
      if (range.least != range.most)
        break;
    }
  }
  return ranges;
}

/// Marks the dimensions of the grid that a position depends on. Returns whether
/// it is a linear function of them.
bool collectGridDims(Value position, llvm::SmallBitVector &dims) {
  if (auto index = dyn_cast<BlockArgument>(position)) {
    if (index.getArgNumber() < dims.size())
      dims.set(index.getArgNumber());
    return index.getArgNumber() < dims.size();
  }
  Operation *op = position.getDefiningOp();
  if (!isa<arith::ConstantOp, arith::AddIOp, arith::MulIOp, arith::IndexCastOp>(
          op)) {
    dims.set();
    return false;
  }
  bool isLinear = true;
  for (Value operand : op->getOperands())
    isLinear &= collectGridDims(operand, dims);
  return isLinear;
}

Footprint::Box boxOf(kernel::FuncOp function, size_t number,
                     ArrayRef<Range> steps) {
  IntegerRanges ranges;
  for (auto [index, range] :
       llvm::zip(function.getPositions().getArguments(), steps))
    ranges.assume(index, range);
  kernel::BlockAttr block = function.getBlock(number);
  Footprint::Box box = {block.getOffset()};
  for (auto [position, extent, size, stride] : llvm::zip(
           function.getPositionsOf(number),
           shapeOf(function.getBlockArgument(number)),
           block.getSizes().asArrayRef(), block.getStrides().asArrayRef())) {
    Range range = ranges.rangeOf(position);
    int64_t first = std::clamp<int64_t>(range.least, 0, size - 1);
    int64_t last =
        std::clamp(std::min(range.most, size) + extent - 1, first, size - 1);
    box.first += (stride < 0 ? last : first) * stride;
    box.extents.push_back(last - first + 1);
    box.strides.push_back(std::abs(stride));
  }
  return box;
}

Footprint::Box wholeBox(Value tensor) {
  return {0, {productOf(shapeOf(tensor))}, {1}};
}

/// The columns that a box reaches in rows of `length` elements.
Shares::Span spanOf(const Footprint::Box &box, int64_t length) {
  Shares::Span span = {box.first % length, box.first % length + 1};
  for (auto [extent, stride] : llvm::zip(box.extents, box.strides))
    span.end += (extent - 1) * (stride % length);
  return span.end <= length ? span : Shares::Span{0, length};
}

} // namespace

Footprint Footprint::of(const Target &target, kernel::FuncOp function,
                        size_t block, Value tensor) {
  SmallVector<SmallVector<Range>> steps = stepsOfCores(target, function);
  int64_t elements = productOf(shapeOf(tensor));
  auto bytes = static_cast<double>(byteSizeOf(tensor));
  Footprint footprint;
  if (function.getBlock(block).getBuffers() == 0 || elements == 0) {
    footprint.boxes.assign(steps.size(), wholeBox(tensor));
    footprint.movedBytes = bytes;
    return footprint;
  }

  ArrayRef<int64_t> grid = function.getGrid();
  llvm::SmallBitVector dims(grid.size());
  footprint.isCertain = function.getPrefetched() == 0;
  for (Value position : function.getPositionsOf(block))
    footprint.isCertain &= collectGridDims(position, dims);
  auto bytesOf = [&](ArrayRef<int64_t> extents) {
    return bytes * static_cast<double>(productOf(extents)) /
           static_cast<double>(elements);
  };
  // A block is moved again whenever an index changes that lies outside the
  // innermost one that its position depends on.
  double repeats = 1;
  for (int dim = 0; dim < dims.find_last(); ++dim)
    repeats *= dims[dim] ? 1 : std::max(static_cast<double>(grid[dim]), 1.0);
  for (ArrayRef<Range> own : steps) {
    footprint.boxes.push_back(boxOf(function, block, own));
    footprint.movedBytes += bytesOf(footprint.boxes.back().extents);
    footprint.firstBytes += bytesOf(shapeOf(function.getBlockArgument(block)));
  }
  footprint.movedBytes = std::max(
      footprint.movedBytes,
      repeats * bytesOf(function.getBlock(block).getSizes().asArrayRef()));
  return footprint;
}

Footprint Footprint::widenedTo(Value tensor) const {
  Footprint wide = *this;
  wide.boxes.assign(boxes.size(), wholeBox(tensor));
  return wide;
}

Shares Shares::around(const Target &target, Value tensor,
                      ArrayRef<const Footprint *> footprints) {
  int64_t elements = productOf(shapeOf(tensor)), bytes = byteSizeOf(tensor);
  if (elements == 0)
    return {1, 0, SmallVector<Span, 2>(target.cores)};
  // Packed elements are counted in the bytes that hold them.
  int64_t packing = ceilDiv(elements, bytes);
  int64_t elementBytes = elementBytesOf(tensor.getType());
  auto withRowsOf = [&](int64_t length) {
    Shares shares = {elements / length, ceilDiv(length * elementBytes, packing),
                     SmallVector<Span, 2>(target.cores)};
    for (const Footprint *footprint : footprints) {
      for (auto [box, own] : llvm::zip(footprint->boxes, shares.spans)) {
        Span span = spanOf(box, length);
        span = {span.begin * elementBytes / packing,
                ceilDiv(span.end * elementBytes, packing)};
        own = own.bytes() == 0 ? span
                               : Span{std::min(own.begin, span.begin),
                                      std::max(own.end, span.end)};
      }
    }
    return shares;
  };

  llvm::SmallSetVector<int64_t, 8> lengths;
  for (const Footprint *footprint : footprints)
    for (int64_t stride : footprint->boxes.front().strides)
      if (stride > 1 && elements % stride == 0 && stride % packing == 0)
        lengths.insert(stride);
  Shares best = withRowsOf(elements);
  for (int64_t length : lengths)
    if (Shares other = withRowsOf(length);
        std::pair(!other.areDisjoint(), other.totalBytes()) <
        std::pair(!best.areDisjoint(), best.totalBytes()))
      best = other;
  return best;
}

bool Shares::areDisjoint() const {
  for (auto [number, span] : llvm::enumerate(spans))
    for (Span other : ArrayRef(spans).take_front(number))
      if (std::max(span.begin, other.begin) < std::min(span.end, other.end))
        return false;
  return true;
}

int64_t Shares::totalBytes() const {
  int64_t bytes = 0;
  for (Span span : spans)
    bytes += rows * span.bytes();
  return bytes;
}

int64_t Shares::roomBytes() const {
  return rows > 1 ? rows * rowBytes
                  : std::ranges::max(spans, {}, &Span::bytes).bytes();
}

Shape Shares::skippedBytes() const {
  return llvm::map_to_vector<6>(
      spans, [&](Span span) { return rows > 1 ? 0 : span.begin; });
}

} // namespace tpuc
