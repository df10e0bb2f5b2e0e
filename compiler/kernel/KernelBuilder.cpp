#include "compiler/kernel/KernelBuilder.h"

#include "compiler/ir/Passes.h"

namespace tpuc {

using kernel::Role;

KernelBuilder::GridStep::GridStep(const KernelBuilder &kernel, Scalars scalars,
                                  Block *block, bool knowsSpan)
    : scalars(scalars), kernel(kernel),
      gridIndex(block->getArguments().take_front(kernel.gridDims.size())),
      fullBlocks(kernel.operands.size()) {
  ValueRange rest = block->getArguments().drop_front(gridIndex.size());
  if (knowsSpan && kernel.liveDim >= 0) {
    spanFirst = rest[rest.size() - 2];
    spanEnd = rest.back();
    rest = rest.drop_back(2);
  }
  for (auto [operand, argument] : llvm::zip(kernel.argumentOrder, rest))
    fullBlocks[operand] = argument;
}

Value KernelBuilder::GridStep::indexOf(int64_t dim) const {
  const auto *found = llvm::find(kernel.gridDims, dim);
  if (found == kernel.gridDims.end())
    return scalars.index(0);
  Value index = gridIndex[found - kernel.gridDims.begin()];
  if (dim != kernel.backwardDim)
    return index;
  return scalars.add(scalars.mul(index, -1),
                     (kernel.extents[dim] - 1) / kernel.sizes[dim]);
}

Value KernelBuilder::GridStep::blockStart(int64_t dim) const {
  Value first = scalars.mul(indexOf(dim), kernel.sizes[dim]);
  return dim == kernel.liveDim ? scalars.add(spanFirst, first) : first;
}

Value KernelBuilder::GridStep::start(int64_t dim) const {
  Value first = blockStart(dim);
  return slices.contains(dim) ? scalars.add(slices.at(dim).offset, first)
                              : first;
}

int64_t KernelBuilder::GridStep::fullSize(int64_t dim) const {
  return slices.contains(dim) ? slices.at(dim).fullSize : kernel.sizes[dim];
}

OpFoldResult KernelBuilder::GridStep::size(int64_t dim) const {
  if (slices.contains(dim))
    return slices.at(dim).size;
  int64_t extent = kernel.extents[dim], full = kernel.sizes[dim];
  bool isLive = dim == kernel.liveDim;
  if (extent % full == 0 && !isLive)
    return scalars.builder.getIndexAttr(full);
  return scalars.min(
      scalars.sub(isLive ? spanEnd : scalars.index(extent), start(dim)), full);
}

KernelBuilder::GridStep
KernelBuilder::GridStep::slice(int64_t dim, Value offset, int64_t most) const {
  OpFoldResult length = scalars.builder.getIndexAttr(most);
  if (kernel.sizes[dim] % most != 0 || kernel.extents[dim] % most != 0)
    length = scalars.min(scalars.sub(scalars.valueOf(size(dim)), offset), most);
  return cut(dim, {most, offset, length});
}

KernelBuilder::GridStep KernelBuilder::GridStep::part(int64_t dim, Value first,
                                                      Value end) const {
  return cut(dim, {fullSize(dim), first, scalars.sub(end, first)});
}

KernelBuilder::GridStep KernelBuilder::GridStep::cut(int64_t dim,
                                                     Slice slice) const {
  OpBuilder &builder = scalars.builder;
  GridStep part = *this;
  part.slices[dim] = slice;
  if (slices.contains(dim))
    part.slices[dim].offset = scalars.add(slices.at(dim).offset, slice.offset);

  for (auto [operand, block] : llvm::zip(kernel.operands, part.fullBlocks)) {
    const auto *axis = llvm::find_if(operand.axes, [&](const Axis &candidate) {
      return candidate.plain && candidate.iterDim() == dim;
    });
    if (axis == operand.axes.end())
      continue;
    SmallVector<OpFoldResult> sizes =
        getAsIndexOpFoldResult(builder.getContext(), shapeOf(block));
    SmallVector<OpFoldResult> offsets(sizes.size(), builder.getIndexAttr(0));
    offsets[axis - operand.axes.begin()] = slice.offset;
    sizes[axis - operand.axes.begin()] = builder.getIndexAttr(slice.fullSize);
    block = memref::SubViewOp::create(
        builder, scalars.location, block, offsets, sizes,
        SmallVector<OpFoldResult>(sizes.size(), builder.getIndexAttr(1)));
  }
  return part;
}

Value KernelBuilder::GridStep::isFirst(ArrayRef<int64_t> dims) const {
  Value all = scalars.boolean(true);
  for (int64_t dim : dims)
    all = scalars.both(scalars.equals(indexOf(dim), 0), all);
  return all;
}

Value KernelBuilder::GridStep::isLast(ArrayRef<int64_t> dims) const {
  Value all = scalars.boolean(true);
  for (int64_t dim : dims) {
    int64_t size = kernel.sizes[dim];
    all = scalars.both(
        dim == kernel.liveDim
            ? scalars.less(spanEnd, scalars.add(blockStart(dim), size + 1))
            : scalars.equals(indexOf(dim), (kernel.extents[dim] - 1) / size),
        all);
  }
  return all;
}

Value KernelBuilder::GridStep::block(size_t operand,
                                     ArrayRef<int64_t> shifts) const {
  Value whole = fullBlocks[operand];
  OpBuilder &builder = scalars.builder;
  SmallVector<OpFoldResult> sizes;
  for (const Axis &axis : kernel.operands[operand].axes)
    sizes.push_back(
        axis.plain ? size(axis.iterDim())
                   : builder.getIndexAttr(axis.span(kernel.sizes) - axis.halo));
  if (shifts.empty() && llvm::all_of(sizes, llvm::IsaPred<Attribute>))
    return whole;
  Shape offsets(shifts);
  offsets.resize(sizes.size());
  return memref::SubViewOp::create(
      builder, scalars.location, whole,
      getAsIndexOpFoldResult(builder.getContext(), offsets), sizes,
      SmallVector<OpFoldResult>(sizes.size(), builder.getIndexAttr(1)));
}

KernelBuilder::KernelBuilder(const Target &target, Location location,
                             ArrayRef<int64_t> extents,
                             const Blocking &blocking)
    : target(target), location(location), extents(extents),
      sizes(blocking.sizes), gridDims(blocking.gridDims(extents)),
      liveDim(blocking.liveDim) {}

size_t KernelBuilder::addBlocked(Role role, Value tensor, Type element,
                                 const Access &access, int64_t buffers) {
  Builder builder(location.getContext());
  Shape shape, viewSizes, viewStrides;
  for (const Axis &axis : access.axes) {
    shape.push_back(axis.span(sizes));
    viewSizes.push_back(axis.size);
    viewStrides.push_back(axis.stride);
  }
  auto block =
      role == Role::Scratch
          ? builder.getAttr<kernel::BlockAttr>(role, buffers, 0, nullptr,
                                               nullptr, nullptr, -1)
          : builder.getAttr<kernel::BlockAttr>(
                role, buffers, access.offset,
                builder.getDenseI64ArrayAttr(viewSizes),
                builder.getDenseI64ArrayAttr(viewStrides), access.padding, -1);
  operands.push_back(
      {tensor, block, vmemBlockType(target, shape, element), access.axes});
  return operands.size() - 1;
}

size_t KernelBuilder::addWhole(Role role, Value tensor) {
  operands.push_back(
      {tensor,
       kernel::BlockAttr::get(location.getContext(), role, 0, 0, {}, {}, {},
                              -1),
       MemRefType::get(shapeOf(tensor), getElementTypeOrSelf(tensor))});
  return operands.size() - 1;
}

size_t KernelBuilder::addScratch(int64_t bytes) {
  Builder builder(location.getContext());
  operands.push_back({nullptr,
                      builder.getAttr<kernel::BlockAttr>(
                          Role::Scratch, 1, 0, nullptr, nullptr, nullptr, -1),
                      vmemBlockType(target, bytes, builder.getI8Type()),
                      {Axis{.stride = 1, .size = bytes, .plain = false}}});
  return operands.size() - 1;
}

size_t KernelBuilder::addPrefetched(const View &view) {
  Builder builder(location.getContext());
  const StridedLayout &layout = view.layout;
  auto block = builder.getAttr<kernel::BlockAttr>(
      Role::Input, 1, layout.offset, builder.getDenseI64ArrayAttr(layout.shape),
      builder.getDenseI64ArrayAttr(layout.strides), nullptr, -1);
  operands.push_back(
      {view.base, block,
       denseBlockType(Space::Smem, layout.shape,
                      getElementTypeOrSelf(view.base)),
       SmallVector<Axis, 4>(layout.shape.size(), {.plain = false}),
       /*isPrefetched=*/true});
  ++prefetchedCount;
  return operands.size() - 1;
}

void KernelBuilder::allowSplitting(function_ref<bool(int64_t)> isParallel) {
  parallelDims = llvm::find_if_not(gridDims, isParallel) - gridDims.begin();
}

Block *KernelBuilder::createBlock(OpBuilder &builder, Region &region,
                                  size_t operandCount, bool takesSpan) const {
  SmallVector<Type> types(gridDims.size(), builder.getIndexType());
  for (int64_t operand : ArrayRef(argumentOrder).take_front(operandCount))
    types.push_back(operands[operand].type);
  types.append(takesSpan ? 2 : 0, builder.getIndexType());
  return builder.createBlock(&region, {}, types,
                             SmallVector<Location>(types.size(), location));
}

void KernelBuilder::buildSpan(OpBuilder &builder) const {
  auto span = kernel::SpanOp::create(builder, location, sizes[liveDim]);
  OpBuilder::InsertionGuard guard(builder);
  Block *block = createBlock(builder, span.getBody(), prefetchedCount,
                             /*takesSpan=*/false);
  kernel::YieldOp::create(builder, location,
                          findSpan(GridStep(*this, Scalars(builder, location),
                                            block, /*knowsSpan=*/false)));
  eraseDeadOps(*block);
}

void KernelBuilder::buildPositions(OpBuilder &builder, Region &region) const {
  Block *block = createBlock(builder, region, prefetchedCount, liveDim >= 0);
  if (liveDim >= 0)
    buildSpan(builder);
  Scalars s(builder, location);
  GridStep step(*this, s, block);
  SmallVector<Value> positions;
  for (int64_t operand : argumentOrder) {
    for (const Axis &axis : operands[operand].axes) {
      Value position = s.index(axis.start - axis.reachBack(sizes));
      for (Axis::Term term : axis.terms)
        position =
            s.add(s.mul(step.start(term.iterDim), term.coefficient), position);
      // Nothing beyond the end of a span is loaded.
      if (axis.plain && axis.iterDim() == liveDim &&
          operands[operand].block.getRole() == Role::Input)
        position = s.create<kernel::BoundedOp>(position.getType(), position,
                                               s.valueOf(step.size(liveDim)));
      positions.push_back(position);
    }
  }
  kernel::YieldOp::create(builder, location, positions);
  eraseDeadOps(*block);
}

kernel::CallOp KernelBuilder::build(OpBuilder &builder, StringRef name,
                                    function_ref<void(const GridStep &)> body) {
  SmallVector<Attribute> blocks;
  std::array<SmallVector<Value>, 3> tensors;
  for (auto [number, operand] : llvm::enumerate(operands))
    if (operand.block)
      argumentOrder.push_back(static_cast<int64_t>(number));
  std::ranges::stable_sort(argumentOrder, {}, [&](int64_t number) {
    return std::pair(operands[number].block.getRole(),
                     !operands[number].isPrefetched);
  });
  for (int64_t number : argumentOrder) {
    const Operand &operand = operands[number];
    blocks.push_back(operand.block);
    tensors[static_cast<size_t>(operand.block.getRole())].push_back(
        operand.tensor);
  }
  Shape grid = llvm::map_to_vector<6>(
      gridDims, [&](int64_t dim) { return ceilDiv(extents[dim], sizes[dim]); });

  OpBuilder inner(builder.getBlock()->getParentOp());
  auto function = kernel::FuncOp::create(inner, location, name, grid,
                                         builder.getArrayAttr(blocks),
                                         /*exchange=*/nullptr);
  if (target.cores > 1)
    function.setParallelDims(parallelDims);
  if (prefetchedCount > 0) {
    function.setPrefetched(prefetchedCount);
    // A cache must not be copied to VMEM whole, if only a part will be read.
    Shape caches;
    for (auto [block, number] : llvm::enumerate(argumentOrder))
      if (isa_and_present<BlockArgument>(operands[number].tensor) &&
          llvm::any_of(operands[number].axes, [&](const Axis &axis) {
            return axis.plain && axis.iterDim() == liveDim;
          }))
        caches.push_back(static_cast<int64_t>(block));
    function.setKeptInHbm(caches);
  }
  buildPositions(inner, function.getPositions());
  Block *block =
      createBlock(inner, function.getBody(), blocks.size(), liveDim >= 0);
  body(GridStep(*this, Scalars(inner, location), block));
  kernel::YieldOp::create(inner, location, ValueRange());
  eraseDeadOps(*block);
  return kernel::CallOp::create(
      builder, location, ValueRange(tensors[1]).getTypes(),
      function.getSymName(), tensors[0], tensors[1], /*work=*/nullptr);
}

} // namespace tpuc
