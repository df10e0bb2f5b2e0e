#include "compiler/codegen/Blocks.h"

#include "compiler/analysis/Access.h"
#include "compiler/ir/Kernel.h"
#include "compiler/ir/Tpu.h"

namespace tpuc {

static std::optional<PlacedBlock> placeSubview(const Scalars &s,
                                               memref::SubViewOp subview) {
  std::optional<PlacedBlock> source = PlacedBlock::of(s, subview.getSource());
  if (!source || !subview.getStrides().empty())
    return std::nullopt;
  PlacedBlock block = {source->space};
  if (source->address)
    block.address = source->addressOf(
        s, llvm::map_to_vector(subview.getMixedOffsets(),
                               [&](OpFoldResult o) { return s.valueOf(o); }));
  llvm::SmallBitVector dropped = subview.getDroppedDims();
  for (auto [dim, size] : llvm::enumerate(subview.getMixedSizes())) {
    if (dropped.test(dim))
      continue;
    block.sizes.push_back(s.valueOf(size));
    block.mostSizes.push_back(
        getConstantIntValue(size).value_or(source->mostSizes[dim]));
    block.strides.push_back(source->strides[dim] *
                            subview.getStaticStrides()[dim]);
  }
  return block;
}

static std::optional<PlacedBlock> placePart(const Scalars &s,
                                            kernel::PartOp part) {
  auto whole = part.getWhole().getDefiningOp<tpu::BlockOp>();
  if (!whole)
    return std::nullopt;
  // A block of scratch is bytes, but may hold packed elements.
  Value start = isPacked(elementTypeOf(whole.getType()))
                    ? whole.getAddress()
                    : s.addressFor(part.getType(), whole.getAddress());
  PlacedBlock block = {whole.getSpace(), s.add(start, part.getOffset()),
                       part.getSizes(), Shape(shapeOf(part))};
  for (auto [size, stride] : llvm::zip(shapeOf(part), part.getStrides())) {
    if (part.getSizes().empty())
      block.sizes.push_back(s.index(size));
    block.strides.push_back(stride * elementBytesOf(part.getType()));
  }
  return block;
}

std::optional<PlacedBlock> PlacedBlock::of(const Scalars &s, Value memref) {
  if (auto part = memref.getDefiningOp<kernel::PartOp>())
    return placePart(s, part);
  if (auto subview = memref.getDefiningOp<memref::SubViewOp>())
    return placeSubview(s, subview);
  auto type = dyn_cast<MemRefType>(memref.getType());
  if (!type || !type.hasStaticShape() || !type.isStrided())
    return std::nullopt;
  PlacedBlock block;
  if (auto placed = memref.getDefiningOp<tpu::BlockOp>())
    block = {placed.getSpace(), placed.getAddress()};
  for (auto [size, stride] :
       llvm::zip(type.getShape(), type.getStridesAndOffset().first)) {
    block.sizes.push_back(s.index(size));
    block.mostSizes.push_back(size);
    block.strides.push_back(stride * elementBytesOf(type));
  }
  return block;
}

Value PlacedBlock::addressOf(const Scalars &s, ValueRange indices) const {
  Value sum = address;
  for (auto [index, stride] : llvm::zip(indices, strides))
    sum = s.add(sum, s.mul(index, stride));
  return sum;
}

std::optional<LoopNest> LoopNest::of(const Scalars &s, linalg::LinalgOp op) {
  LoopNest nest = {SmallVector<Value>(op.getNumLoops()),
                   Shape(op.getNumLoops())};
  for (OpOperand &operand : op->getOpOperands()) {
    PlacedBlock &block = nest.blocks.emplace_back();
    if (op.isScalar(&operand))
      continue;
    std::optional<PlacedBlock> placed = PlacedBlock::of(s, operand.get());
    if (!placed ||
        (!placed->address && op.payloadUsesValueFromOperand(&operand)))
      return std::nullopt;
    block = *placed;
    // A window's block may be larger than its loop, so a computed size wins.
    for (auto [index, size, most] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   block.sizes, block.mostSizes)) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      if (!loop ||
          (nest.extents[loop.getPosition()] && getConstantIntValue(size)))
        continue;
      nest.extents[loop.getPosition()] = size;
      nest.mostExtents[loop.getPosition()] = most;
    }
  }
  return nest;
}

Shape LoopNest::varyingLoops() const {
  return llvm::filter_to_vector<6>(
      llvm::seq<int64_t>(std::ssize(extents)), [&](int64_t loop) {
        return getConstantIntValue(extents[loop]) != mostExtents[loop];
      });
}

LoopNest LoopNest::after(const Scalars &s, const LoopMerges &merges) const {
  LoopNest merged = {extents, merges.apply(mostExtents), blocks};
  for (auto [outer, inner] : merges.pairs)
    merged.extents[inner] =
        s.mul(std::exchange(merged.extents[outer], s.index(1)),
              merged.extents[inner]);
  return merged;
}

std::optional<LoopNest::LinearOperand>
LoopNest::linearize(const Scalars &s, OpOperand &operand) const {
  const PlacedBlock &block = blocks[operand.getOperandNumber()];
  if (!block.address || block.space != Space::Vmem)
    return std::nullopt;
  auto op = cast<linalg::LinalgOp>(operand.getOwner());
  LinearOperand linear = {
      block.address,
      {elementTypeOf(operand.get().getType()), Shape(extents.size())}};
  for (auto [expression, stride] : llvm::zip(
           op.getMatchingIndexingMap(&operand).getResults(), block.strides)) {
    std::optional<LinearIndex> index =
        LinearIndex::of(expression, extents.size());
    if (!index)
      return std::nullopt;
    linear.address = s.add(linear.address, index->constant * stride);
    for (auto [sum, coefficient] :
         llvm::zip(linear.strided.strides, index->coefficients))
      sum += coefficient * stride;
  }
  return linear;
}

} // namespace tpuc
