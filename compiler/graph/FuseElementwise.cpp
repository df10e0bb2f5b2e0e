#include "compiler/analysis/Access.h"
#include "compiler/analysis/Fences.h"
#include "compiler/analysis/Overwriters.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/graph/DimSplit.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {
#define GEN_PASS_DEF_FUSEELEMENTWISE
#include "compiler/ir/Passes.h.inc"

namespace {

constexpr int64_t maxBodyOps = 160;
/// An iota or a mask of about this size is cheaper to recompute than to load.
constexpr int64_t maxRecomputedOps = 8;

/// Whether the generic only widens a tensor, and can be fused into all of its
/// readers. Nothing is then fused into it, so that kernels pass each other the
/// narrow tensor.
bool awaitsReaders(linalg::GenericOp generic) {
  bool awaits = onlyWidens(generic);
  forEachUse(generic.getResult(0), [&](OpOperand &use) {
    auto reader = dyn_cast<linalg::GenericOp>(use.getOwner());
    awaits &= reader && !reader->hasAttr(attr::matrix);
  });
  return awaits;
}

Operation *findContractionInput(linalg::GenericOp generic) {
  for (OpOperand *input : usedInputsOf(generic))
    if (Operation *op = View::of(input->get()).base.getDefiningOp();
        op && op->hasAttr(attr::matrix))
      return op;
  return nullptr;
}

/// XLA's rule for a producer with several readers. It stores as little as it
/// can, but evaluates a function such as exp twice only to spare a tensor of
/// f32.
bool isCheaperToRecompute(linalg::GenericOp producer) {
  if (!Schedule::of(producer).recomputesElements ||
      producer->getParentOp()->hasAttr(attr::stretch) ||
      (elementBytesOf(producer.getResult(0).getType()) < 4 &&
       llvm::any_of(*producer.getBody(), [](Operation &op) {
         return isa<math::MathDialect>(op.getDialect());
       })))
    return false;
  DenseSet<Value> inputs;
  int64_t bytes = 0, resultBytes = byteSizeOf(producer.getResult(0));
  for (OpOperand *input : usedInputsOf(producer))
    if (Value origin = originOf(input->get()); inputs.insert(origin).second)
      bytes += std::min(byteSizeOf(origin), byteSizeOf(input->get()));
  // The margin is for the statistics of rows, and other small inputs.
  return bytes <= resultBytes + resultBytes / 4;
}

/// Whether recomputing the producer's elements inside the consumer costs no
/// more than computing them once and passing them through memory.
bool isProfitable(linalg::GenericOp producer, linalg::GenericOp consumer) {
  Value result = producer.getResult(0);
  if (usedInputsOf(producer).empty() && countOps(producer) <= maxRecomputedOps)
    return true;
  int64_t consumed = productOf(consumer.getStaticLoopRanges());
  if (consumed > productOf(shapeOf(result)))
    return false;
  if (onlyWidens(producer))
    return true;
  // Keep a narrowing conversion with the contraction before it, if the consumer
  // cannot share that contraction's kernel. Otherwise the wide result would be
  // stored. That is so if the consumer reads only a part of the result, or
  // follows another contraction.
  Operation *theirs = findContractionInput(producer);
  Operation *ours = findContractionInput(consumer);
  if (theirs && elementBytesOf(result.getType()) < 4 &&
      (consumed < productOf(shapeOf(result)) || (ours && ours != theirs)))
    return false;
  bool shared = false;
  forEachUse(result, [&](OpOperand &use) {
    shared |= use.getOwner() != consumer || consumer.isDpsInit(&use);
  });
  return !shared || (!theirs && isCheaperToRecompute(producer));
}

/// The fusion of one producer into one consumer, which expresses the producer
/// in the consumer's iteration dimensions.
class Fusion {
public:
  static std::optional<Fusion> of(linalg::GenericOp consumer, OpOperand &use,
                                  size_t maxInputs, const Fences &fences,
                                  const Overwriters &overwriters) {
    std::optional<Access> access = Access::of(use);
    auto producer =
        access ? access->base.getDefiningOp<linalg::GenericOp>() : nullptr;
    if (!producer || !access->isPlain() || !isElementwise(producer) ||
        !isProfitable(producer, consumer) ||
        isFencedBefore(access->base, consumer))
      return std::nullopt;
    if (Operation *writer = overwriters.of(producer);
        writer && !consumer->isBeforeInBlock(writer))
      return std::nullopt;
    size_t addedInputs = usedInputsOf(producer).size();
    if (addedInputs > 0 && !onlyWidens(producer) &&
        fences.standBetween(producer, consumer))
      return std::nullopt;
    if ((addedInputs > 1 &&
         addedInputs + usedInputsOf(consumer).size() - 1 > maxInputs) ||
        (countOps(producer) > 0 && countOps(consumer) > 0 &&
         countOps(producer) + countOps(consumer) > maxBodyOps))
      return std::nullopt;
    Fusion fusion(consumer, use, producer);
    return fusion.translate(*access) ? std::optional(fusion) : std::nullopt;
  }

  linalg::GenericOp apply() {
    OpBuilder builder(consumer);
    GenericBuilder fused(builder, consumer.getLoc(), extents);
    DenseMap<OpOperand *, size_t> positions;
    for (OpOperand *input : usedInputsOf(consumer))
      if (input != use)
        positions[input] = add(builder, fused, *input);
    for (const auto &[input, view] : views)
      positions[input] = add(builder, fused, view);
    for (OpOperand &init : consumer.getDpsInitsMutable())
      fused.addOutput(init.get(), consumer.getMatchingIndexingMap(&init));

    linalg::GenericOp result = fused.build(
        [&](OpBuilder &inner, ValueRange inputs, ValueRange outputs) {
          auto argumentsOf = [&](linalg::GenericOp generic) {
            return llvm::map_to_vector(
                generic.getDpsInputOperands(), [&](OpOperand *input) {
                  auto position = positions.find(input);
                  return position == positions.end() ? Value()
                                                     : inputs[position->second];
                });
          };
          Value element = cloneBody(inner, producer, argumentsOf(producer),
                                    [&](unsigned iterDim) {
                                      return buildIndex(inner, iterDim);
                                    })
                              .front();
          SmallVector<Value> arguments = argumentsOf(consumer);
          arguments[use->getOperandNumber()] = element;
          llvm::append_range(arguments, outputs);
          return cloneBody(inner, consumer, arguments);
        });
    // If the consumer was only a copy, name the result after the producer.
    if (countOps(consumer) == 0 && countOps(producer) > 0)
      result->setLoc(producer.getLoc());
    replaceOp(consumer, result.getResults());
    return result;
  }

private:
  Fusion(linalg::GenericOp consumer, OpOperand &use, linalg::GenericOp producer)
      : consumer(consumer), producer(producer), use(&use),
        extents(consumer.getStaticLoopRanges()) {}

  /// Expresses the producer's inputs and indices as strided functions of the
  /// consumer's iteration dimensions. Returns false if strides cannot do that.
  bool translate(const Access &access) {
    StridedLayout read = access.layoutOver(extents);
    for (OpOperand *input : usedInputsOf(producer)) {
      std::optional<View> view = viewThroughResult(read, *input);
      if (!view)
        return false;
      views.emplace_back(input, *view);
    }
    return !producer
                .walk([&](linalg::IndexOp index) {
                  StridedLayout unit = {0, {}, Shape(producer.getNumLoops())};
                  unit.strides[index.getDim()] = 1;
                  std::optional<StridedLayout> layout =
                      layoutThroughResult(read, producer, unit);
                  if (!layout)
                    return WalkResult::interrupt();
                  indices[index.getDim()] = *layout;
                  return WalkResult::advance();
                })
                .wasInterrupted();
  }

  Value buildIndex(OpBuilder &builder, unsigned producerDim) {
    Scalars s(builder, producer.getLoc());
    const StridedLayout &layout = indices[producerDim];
    Value index = s.index(layout.offset);
    for (auto [iterDim, stride] : llvm::enumerate(layout.strides))
      if (stride != 0)
        index = s.add(s.mul(s.create<linalg::IndexOp>(iterDim), stride), index);
    return index;
  }

  /// Adds an input to the fused generic. Inputs that read the same elements are
  /// merged, even if they came through different views.
  size_t add(OpBuilder &builder, GenericBuilder &fused, const View &view) {
    for (auto &[known, position] : added)
      if (known.base == view.base &&
          known.layout.offset == view.layout.offset &&
          known.layout.strides == view.layout.strides)
        return position;
    StridedLayout layout = {view.layout.offset};
    Shape iterDims;
    for (auto [iterDim, stride] : llvm::enumerate(view.layout.strides)) {
      if (stride == 0)
        continue;
      iterDims.push_back(static_cast<int64_t>(iterDim));
      layout.shape.push_back(extents[iterDim]);
      layout.strides.push_back(stride);
    }
    size_t position = fused.addInput(
        createView(builder, consumer.getLoc(), view.base, layout),
        fused.mapOfDims(iterDims));
    added.emplace_back(view, position);
    return position;
  }

  size_t add(OpBuilder &builder, GenericBuilder &fused, OpOperand &input) {
    std::optional<Access> access = Access::of(input);
    if (access && access->isPlain())
      return add(builder, fused,
                 View{access->base, access->layoutOver(extents)});
    return fused.addInput(input.get(), consumer.getMatchingIndexingMap(&input));
  }

  linalg::GenericOp consumer, producer;
  OpOperand *use;
  Shape extents;
  SmallVector<std::pair<OpOperand *, View>> views;
  std::map<uint64_t, StridedLayout> indices;
  SmallVector<std::pair<View, size_t>> added;
};

/// Lets windows run over the tensor that their input was widened from, if that
/// can hold their padding.
void readBeforeWidening(linalg::GenericOp consumer, OpOperand &use,
                        const Overwriters &overwriters) {
  auto pad = use.get().getDefiningOp<tensor::PadOp>();
  View view = View::of(pad ? pad.getSource() : use.get());
  auto producer = view.base.getDefiningOp<linalg::GenericOp>();
  if (Access::of(use)->isPlain() || !producer || !isElementwise(producer) ||
      !onlyWidens(producer) ||
      producer.getBody()->getOps<arith::ExtFOp>().empty() ||
      isFencedBefore(view.base, consumer))
    return;
  Operation *writer = overwriters.of(producer);
  std::optional<View> narrow =
      viewThroughResult(view.layout, *usedInputsOf(producer)[0]);
  if (!narrow || (writer && !consumer->isBeforeInBlock(writer)))
    return;
  auto type = cast<FloatType>(getElementTypeOrSelf(narrow->base));
  APFloat padding(0.0);
  bool changes = false;
  if (pad &&
      !matchPattern(pad.getConstantPaddingValue(), m_ConstantFloat(&padding)))
    return;
  if (padding.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                      &changes) != APFloat::opOK ||
      changes)
    return;

  OpBuilder builder(consumer);
  Location location = consumer.getLoc();
  Value tensor = createView(builder, location, narrow->base, narrow->layout);
  use.set(pad ? createPad(builder, location, tensor, pad.getStaticLow(),
                          pad.getStaticHigh(), FloatAttr::get(type, padding))
              : tensor);
  BlockArgument argument = consumer.getMatchingBlockArgument(&use);
  builder.setInsertionPointToStart(consumer.getBody());
  Type wide = argument.getType();
  argument.setType(type);
  auto widened = arith::ExtFOp::create(builder, location, wide, argument);
  argument.replaceAllUsesExcept(widened, widened);
}

/// If the input interleaves a few tensors, as a stack along the last axis does,
/// returns the split that gives the consumer a dimension to choose among them.
std::optional<DimSplit> findInterleaving(linalg::GenericOp consumer,
                                         OpOperand &input) {
  constexpr int64_t mostPieces = 8;
  Access access = *Access::of(input);
  auto producer = access.base.getDefiningOp<linalg::GenericOp>();
  if (!producer || !isElementwise(producer) || !producer.hasIndexSemantics() ||
      usedInputsOf(producer).empty() || access.axes.empty() ||
      !isProfitable(producer, consumer))
    return std::nullopt;
  const auto shape = llvm::reverse(shapeOf(access.base));
  const auto last = llvm::find_if(shape, [](int64_t n) { return n > 1; });
  const Axis &axis = access.axes.back();
  if (last == shape.end() || *last > mostPieces || axis.stride != 1 ||
      axis.size <= *last || axis.size % *last != 0)
    return std::nullopt;
  return DimSplit{static_cast<unsigned>(axis.iterDim()), *last};
}

/// Splits an elementwise op whose inputs are all interleaved alike, so that
/// they can be fused into it and only its result is interleaved. Any other
/// input would then have to be taken apart, which is as slow. An op that an
/// update takes stays as it is, since an update cannot take a view.
linalg::GenericOp splitIfInterleaved(linalg::GenericOp consumer) {
  if (!isElementwise(consumer) ||
      llvm::any_of(consumer.getResults(), updateTaking) ||
      !llvm::all_of(consumer.getIndexingMapsArray(),
                    [](AffineMap map) { return map.isProjectedPermutation(); }))
    return consumer;
  std::optional<DimSplit> common;
  for (OpOperand *input : usedInputsOf(consumer)) {
    std::optional<DimSplit> split = Access::of(*input)->isPlain()
                                        ? findInterleaving(consumer, *input)
                                        : std::nullopt;
    if (!split || (common && *common != *split))
      return consumer;
    common = split;
  }
  return common ? splitDim(consumer, *common) : consumer;
}

linalg::GenericOp fuseOneProducer(linalg::GenericOp consumer, size_t maxInputs,
                                  const Fences &fences,
                                  const Overwriters &overwriters) {
  for (OpOperand *input : usedInputsOf(consumer))
    if (std::optional<Fusion> fusion =
            Fusion::of(consumer, *input, maxInputs, fences, overwriters))
      return fusion->apply();
  return {};
}

struct FuseElementwise : impl::FuseElementwiseBase<FuseElementwise> {
  void runOnEntry(func::FuncOp entry) override {
    const Target &target = targetOf(entry);
    // Each input needs a semaphore, and two buffers of at least a register.
    int64_t smallestBlock = VmemLayout(target, {}, 8).bytes;
    auto maxInputs = static_cast<size_t>(std::max<int64_t>(
        2, std::min({int64_t{12}, maxKernelOperands(target) - 1,
                     target.vector.registers / 4,
                     target.kernelBudgetBytes() / (2 * smallestBlock) - 2})));

    for (func::FuncOp graph : graphsAndStretchesOf(entry)) {
      Fences fences(graph);
      Overwriters overwriters(graph);
      // Fusion erases only ops before the consumer.
      for (Operation &op : llvm::make_early_inc_range(graph.front())) {
        auto consumer = dyn_cast<linalg::GenericOp>(op);
        if (!consumer || op.hasAttr(attr::matrix) || !isRegular(consumer) ||
            awaitsReaders(consumer))
          continue;
        for (OpOperand *input : usedInputsOf(consumer))
          readBeforeWidening(consumer, *input, overwriters);
        while (consumer)
          consumer = fuseOneProducer(splitIfInterleaved(consumer), maxInputs,
                                     fences, overwriters);
      }
      for (auto generic : graph.getOps<linalg::GenericOp>())
        eraseDeadOps(*generic.getBody());
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc
