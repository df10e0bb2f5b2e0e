/// Kernels whose bodies reach into whole tensors.

#include "compiler/analysis/Storage.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/ir/Passes.h"
#include "compiler/kernel/KernelBuilder.h"
#include "compiler/kernel/Tiling.h"
#include "sim/isa/Operations.h"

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

/// How many slices a grid step of a combining scatter should take. The work of
/// combining grows with the square of that number, while each grid step costs
/// two round trips to HBM. The result balances the two.
static int64_t slicesToCombine(const Target &target, int64_t sliceElements) {
  double trips =
      2 * target.cyclesOfNs(target.hbm.latencyNs) *
      static_cast<double>(target.vector.sublanes * target.vector.lanes);
  auto slices = static_cast<int64_t>(
      std::sqrt(trips / static_cast<double>(sliceElements)));
  return roundUp(slices + 1, target.vector.sublanes);
}

/// Combines each of `totals`, in order, with all the slices that have its
/// offset. So all totals for one offset end up equal, and it does not matter
/// which is stored.
static void combineSlices(const Scalars &s, Region &combiner, Value offsets,
                          Value slices, Value totals) {
  size_t rank = shapeOf(slices).size();
  AffineMap all = s.builder.getMultiDimIdentityMap(rank + 1);
  SmallVector<utils::IteratorType> iterators(rank + 1,
                                             utils::IteratorType::parallel);
  iterators[0] = utils::IteratorType::reduction;
  linalg::GenericOp::create(
      s.builder, s.location, ValueRange{offsets, offsets, slices}, totals,
      {all.getSubMap(0), all.getSubMap(1), all.dropResult(1),
       all.dropResult(0)},
      iterators, [&](OpBuilder &inner, Location location, ValueRange args) {
        Value combined = inlineRegion(inner, combiner, {args[3], args[2]})[0];
        Scalars lanes(inner, location);
        linalg::YieldOp::create(
            inner, location,
            lanes.select(lanes.differs(args[0], args[1]), args[3], combined));
      });
}

/// Halves the outermost dimension that is not yet 1 until the block is small
/// enough, so that slices stay whole and scattered ones keep their order.
static Blocking blockSlices(const Target &target, ArrayRef<int64_t> shape,
                            int64_t elementBytes, bool combines) {
  Blocking blocking = {Shape(shape),
                       Shape(llvm::to_vector(llvm::seq(std::ssize(shape))))};
  Shape &sizes = blocking.sizes;
  int64_t limit = std::min(preferredBlockBytes,
                           target.kernelBudgetBytes() / (combines ? 3 : 2));
  if (combines)
    sizes[0] = std::min(sizes[0],
                        slicesToCombine(target, productOf(shape.drop_front())));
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

void tileIndexedCopy(Operation *op, StringRef name) {
  const Target &target = targetOf(op);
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

  bool combines = scatter && !scatter.getCombiner().empty();
  Blocking blocking =
      blockSlices(target, shape, elementBytesOf(element), combines);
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

  size_t totalsBlock = combines ? kernel.addBlocked(Role::Scratch, {}, element,
                                                    wholeAccess(slices), 1)
                                : slicesBlock;
  kernel.allowSplitting([&](int64_t /*dim*/) { return !scatter; });

  int64_t limit = productOf(shapeOf(indexed));
  for (auto [size, stride] : llvm::zip(shape.drop_front(), strides))
    limit -= (size - 1) * stride;
  kernel::CallOp call =
      kernel.build(builder, name, [&](const KernelBuilder::GridStep &step) {
        const Scalars &s = step.scalars;
        Value shift = s.index(0);
        for (int64_t dim = 1; dim < std::ssize(shape); ++dim)
          shift = s.add(s.mul(step.start(dim), strides[dim - 1]), shift);
        auto copy = [&](bool scatters) {
          s.create<kernel::CopySlicesOp>(step.block(whole),
                                         step.block(offsetsBlock), shift,
                                         step.block(totalsBlock), strides,
                                         std::max<int64_t>(limit, 0), scatters);
        };
        if (combines) {
          copy(/*scatters=*/false);
          combineSlices(s, scatter.getCombiner(), step.block(offsetsBlock),
                        step.block(slicesBlock), step.block(totalsBlock));
        }
        copy(scatter != nullptr);
      });
  call.setLabel(scatter ? scatter.getLabel() : gather.getLabel());
  call.setCopies(findRunOffset(op) != nullptr);
  op->replaceAllUsesWith(call);
}

void wrapIrregular(kernel::GroupOp op, StringRef name) {
  linalg::GenericOp generic = op.getMembers().front();
  Location location = generic.getLoc();
  KernelBuilder kernel(targetOf(op), location, {}, {});
  llvm::MapVector<Value, size_t> inputs;
  auto addInput = [&](Value tensor) {
    if (!inputs.contains(tensor))
      inputs[tensor] = kernel.addWhole(Role::Input, tensor);
  };
  for (OpOperand *input : usedInputsOf(generic))
    addInput(input->get());
  generic.walk(
      [&](tensor::ExtractOp extract) { addInput(extract.getTensor()); });
  auto outputs = llvm::map_to_vector(generic.getOutputs(), [&](Value init) {
    return kernel.addWhole(Role::Output, init);
  });

  OpBuilder builder(op);
  kernel::CallOp call =
      kernel.build(builder, name, [&](const KernelBuilder::GridStep &step) {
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
  call.setLabel(op.getLabel());
  for (auto [result, inside] : llvm::zip(op.getResults(), op.getReturned()))
    result.replaceAllUsesWith(
        call.getResult(cast<OpResult>(inside).getResultNumber()));
}

} // namespace tpuc
