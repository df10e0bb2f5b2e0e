/// Kernels whose bodies reach into whole tensors.

#include "compiler/graph/GenericBuilder.h"
#include "compiler/kernel/KernelBuilder.h"
#include "compiler/kernel/Tiling.h"
#include "sim/arch/Operations.h"

namespace tpuc {

using kernel::Role;

/// Large enough to hide the latency of a step, small enough to overlap steps.
static constexpr int64_t preferredBlockBytes = 2 << 20;

static Access wholeAccess(Value tensor) {
  Access access = {tensor};
  StridedLayout layout = StridedLayout::rowMajor(shapeOf(tensor));
  for (int64_t dim = 0; dim < std::ssize(layout.shape); ++dim)
    access.axes.push_back(
        {layout.strides[dim], layout.shape[dim], 0, {{dim, 1}}});
  return access;
}

/// Halves the outermost dimension that is not yet 1 until the block is small
/// enough, so that slices stay whole and scattered ones keep their order.
static Blocking blockSlices(const Target &target, ArrayRef<int64_t> shape,
                            int64_t elementBytes) {
  Blocking blocking = {Shape(shape),
                       Shape(llvm::to_vector(llvm::seq(std::ssize(shape))))};
  Shape &sizes = blocking.sizes;
  int64_t limit = std::min(preferredBlockBytes, target.kernelBudgetBytes() / 2);
  auto isTooLarge = [&] {
    return VmemLayout(target, sizes, elementBytes).bytes +
                   VmemLayout(target, sizes[0], tpusim::Transfer::indexBytes)
                       .bytes >
               limit ||
           llvm::count_if(sizes, [](int64_t n) { return n > 1; }) >=
               tpusim::maxRank;
  };
  for (int64_t &size : sizes)
    while (size > 1 && isTooLarge())
      size = ceilDiv(size, 2);
  return blocking;
}

kernel::CallOp tileIndexedCopy(const Target &target, Operation *op,
                               StringRef name) {
  auto scatter = dyn_cast<kernel::ScatterOp>(op);
  auto gather = dyn_cast<kernel::GatherOp>(op);
  Value slices = scatter ? scatter.getSlices() : gather.getResult();
  Value indexed = scatter ? scatter.getDest() : gather.getSource();
  Value offsets = scatter ? scatter.getOffsets() : gather.getOffsets();
  ArrayRef<int64_t> strides =
      scatter ? scatter.getStrides() : gather.getStrides();
  ArrayRef<int64_t> shape = shapeOf(slices);
  Type element = getElementTypeOrSelf(slices);
  Location location = op->getLoc();
  OpBuilder builder(op);

  Blocking blocking = blockSlices(target, shape, elementBytesOf(element));
  int64_t buffers = blocking.sizes == Shape(shape) ? 1 : 2;
  KernelBuilder kernel(target, location, shape, blocking);
  size_t offsetsBlock =
      kernel.addBlocked(Role::Input, offsets, builder.getI64Type(),
                        wholeAccess(offsets), buffers);
  size_t whole = kernel.addWhole(scatter ? Role::Output : Role::Input, indexed);
  size_t slicesBlock = kernel.addBlocked(
      scatter ? Role::Input : Role::Output,
      scatter ? slices : createEmpty(builder, location, shape, element),
      element, wholeAccess(slices), buffers);

  kernel.allowSplitting([&](int64_t /*dim*/) { return !scatter; });

  int64_t limit = productOf(shapeOf(indexed));
  for (auto [size, stride] : llvm::zip(shape.drop_front(), strides))
    limit -= (size - 1) * stride;
  kernel::CallOp call =
      kernel.build(builder, name, [&](const KernelBuilder::Step &step) {
        const Scalars &s = step.scalars;
        Value shift = s.index(0);
        for (int64_t dim = 1; dim < std::ssize(shape); ++dim)
          shift = s.add(s.mul(step.start(dim), strides[dim - 1]), shift);
        kernel::CopySlicesOp::create(
            s.builder, location, step.block(whole), step.block(offsetsBlock),
            shift, step.block(slicesBlock), strides,
            std::max<int64_t>(limit, 0), scatter != nullptr);
      });
  op->replaceAllUsesWith(call);
  return call;
}

kernel::CallOp wrapIrregular(const Target &target, linalg::GenericOp generic,
                             StringRef name) {
  Location location = generic.getLoc();
  KernelBuilder kernel(target, location, {}, {});
  llvm::MapVector<Value, size_t> inputs;
  auto addInput = [&](Value tensor) {
    if (!inputs.contains(tensor))
      inputs[tensor] = kernel.addWhole(Role::Input, tensor);
  };
  for (OpOperand *input : generic.getDpsInputOperands())
    if (isUsed(generic, *input))
      addInput(input->get());
  generic.walk(
      [&](tensor::ExtractOp extract) { addInput(extract.getTensor()); });
  auto outputs = llvm::map_to_vector(generic.getOutputs(), [&](Value init) {
    return kernel.addWhole(Role::Output, init);
  });

  OpBuilder builder(generic);
  kernel::CallOp call =
      kernel.build(builder, name, [&](const KernelBuilder::Step &step) {
        OpBuilder &inner = step.scalars.builder;
        auto ins =
            llvm::map_to_vector(generic.getInputs(), [&](Value input) -> Value {
              if (inputs.contains(input))
                return step.block(inputs[input]);
              return memref::AllocaOp::create(
                  inner, location,
                  MemRefType::get(shapeOf(input), getElementTypeOrSelf(input)));
            });
        auto outs = llvm::map_to_vector(
            outputs, [&](size_t output) { return step.block(output); });
        auto copy = linalg::GenericOp::create(
            inner, location, ins, outs, generic.getIndexingMapsArray(),
            generic.getIteratorTypesArray(),
            [&](OpBuilder &nested, Location, ValueRange arguments) {
              linalg::YieldOp::create(nested, location,
                                      cloneBody(nested, generic, arguments));
            });
        copy.walk([&](tensor::ExtractOp extract) {
          OpBuilder at(extract);
          extract.replaceAllUsesWith(
              memref::LoadOp::create(at, location,
                                     step.block(inputs[extract.getTensor()]),
                                     extract.getIndices())
                  .getResult());
          extract.erase();
        });
      });
  generic->replaceAllUsesWith(call);
  return call;
}

} // namespace tpuc
