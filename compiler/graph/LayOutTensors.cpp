/// Gives tensors the layouts that XLA would, or that a dump names.
///
/// A tensor with its dimensions in another order is just a tensor of another
/// shape, which its readers see through a view. So the pass changes the types
/// of the entry function, and turns each barrier that has a layout into a
/// barrier of the tensor as it is stored. The tiles matter only to
/// `plan-memory`.
///
/// A reshape is free only if it leaves each element in its tile. Merging b and
/// c of an argument [a, b, c] that is stored as [c, a, b] takes up to three
/// copies:
///
///   [c, a, b] -> [b, c, a]     so that b and c are neighbours
///   [b, c, a] -> [b c, a]      to close the gaps that pad c
///   [b c, a]  -> [a, b c]      if a reader or a result wants that order

#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Fences.h"
#include "compiler/analysis/TiledLayouts.h"
#include "compiler/analysis/Updates.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"
#include "compiler/ir/SignatureAttrs.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc {
#define GEN_PASS_DEF_LAYOUTTENSORS
#include "compiler/ir/Passes.h.inc"

namespace {

using kernel::LayoutAttr;
using Barrier = stablehlo::OptimizationBarrierOp;

RankedTensorType typeOf(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

Value permuted(OpBuilder &builder, Value tensor, ArrayRef<int64_t> order) {
  StridedLayout whole = StridedLayout::rowMajor(shapeOf(tensor));
  return createView(builder, tensor.getLoc(), tensor,
                    {0, pick(whole.shape, order), pick(whole.strides, order)});
}

Value unpermuted(OpBuilder &builder, Value stored, ArrayRef<int64_t> order) {
  return permuted(builder, stored, invertPermutationVector(order));
}

/// The layout that an op asks for, if it is a barrier of one tensor.
LayoutAttr layoutAskedBy(Operation *op) {
  auto layout = isa_and_nonnull<Barrier>(op) && op->getNumOperands() == 1
                    ? op->getAttrOfType<LayoutAttr>(attr::layout)
                    : nullptr;
  return layout &&
                 layout.getOrder().size() == typeOf(op->getOperand(0)).getRank()
             ? layout
             : nullptr;
}

/// `stored` has its dimensions in the order of `layout` already.
Value pin(OpBuilder &builder, Location location, Value stored,
          LayoutAttr layout) {
  Operation *barrier =
      Barrier::create(builder, location, stored.getType(), stored);
  barrier->setAttr(
      attr::layout,
      builder.getAttr<LayoutAttr>(
          builder.getDenseI64ArrayAttr(allDims(shapeOf(stored).size())),
          layout.getTileRows(), layout.getTileColumns(), layout.getSpace(),
          layout.getInBackground()));
  return barrier->getResult(0);
}

/// The stored tensor is a copy, which fuses with its producer if that is a
/// generic. The result of any other op serves as it is, if it has the order.
void obey(Barrier barrier, LayoutAttr layout) {
  // Several cores each have a VMEM, so prefetching decides what goes into
  // which.
  if (layout.getInBackground() && targetOf(barrier).cores > 1 &&
      layout.getSpace() == static_cast<int64_t>(Space::Vmem))
    return replaceOp(barrier, barrier.getInputs());
  OpBuilder builder(barrier);
  Value stored = permuted(builder, barrier->getOperand(0), layout.getOrder());
  View view = View::of(stored);
  Operation *producer = view.base.getDefiningOp();
  if (!producer || !view.layout.isWhole(productOf(shapeOf(view.base))) ||
      isa<linalg::GenericOp, arith::ConstantOp, tensor::PadOp, kernel::ViewOp,
          Barrier>(producer))
    stored = createCopy(builder, barrier.getLoc(), stored);
  Value pinned = pin(builder, barrier.getLoc(), stored, layout);
  barrier->getResult(0).replaceAllUsesWith(
      unpermuted(builder, pinned, layout.getOrder()));
  barrier.erase();
}

/// For each dimension of `to`, the dimensions of `from` that it merges. Fails
/// if the reshape does anything else.
std::optional<SmallVector<ReassociationIndices>>
mergesBetween(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  return from.size() > to.size() && !to.empty()
             ? getReassociationIndicesForCollapse(from, to)
             : std::nullopt;
}

/// The order of the merged dimensions, if `order` keeps each group together.
std::optional<Shape> mergedOrder(ArrayRef<int64_t> order,
                                 ArrayRef<ReassociationIndices> merges,
                                 ArrayRef<int64_t> shape) {
  auto isLong = [&](int64_t dim) { return shape[dim] > 1; };
  Shape rest = llvm::filter_to_vector<6>(order, isLong), merged;
  for (auto [number, group] : llvm::enumerate(merges))
    if (llvm::none_of(group, isLong))
      merged.push_back(static_cast<int64_t>(number));
  for (ArrayRef<int64_t> left = rest; !left.empty();) {
    const auto *group = llvm::find_if(merges, [&](const auto &dims) {
      return llvm::is_contained(dims, left.front());
    });
    Shape dims = llvm::filter_to_vector<6>(*group, isLong);
    if (left.take_front(dims.size()) != ArrayRef(dims))
      return std::nullopt;
    merged.push_back(group - merges.begin());
    left = left.drop_front(dims.size());
  }
  return merged;
}

/// Makes the copies for a view that merges dimensions of its source, which is
/// stored in the layout `given`.
void copyForReshape(kernel::ViewOp reshape, LayoutAttr given) {
  Value source = reshape.getSource();
  ArrayRef<int64_t> shape = shapeOf(source);
  auto merges = mergesBetween(shape, shapeOf(reshape));
  if (!merges || reshape.getOffset() != 0 ||
      !StridedLayout{0, Shape(shapeOf(reshape)), Shape(reshape.getStrides())}
           .isWhole(productOf(shape)))
    return;
  OpBuilder builder(reshape);
  Location location = reshape.getLoc();
  // The shuffles work on whole registers, however little padding leaves of
  // them.
  auto shuffled = [&](Value tensor, RankedTensorType type, LayoutAttr layout) {
    double emptiness = growthIn(type, layout) *
                       real(targetOf(reshape).vector.sublanes) /
                       real(layout.getTileRows());
    return createShuffle(builder, location, tensor,
                         std::clamp<int64_t>(std::llround(emptiness), 1, 8));
  };
  auto keepsGroups = [&](ArrayRef<int64_t> order) {
    return mergedOrder(order, *merges, shape).has_value();
  };
  LayoutAttr layout =
      keepsGroups(given.getOrder())
          ? given
          : leastPaddedLayoutOf(reshape, typeOf(source), keepsGroups);
  Value stored = permuted(builder, source, layout.getOrder());
  if (layout != given)
    stored = pin(builder, location, shuffled(stored, typeOf(source), layout),
                 layout);

  Shape order =
      mergedOrder(layout.getOrder(), *merges, shape).value_or(Shape());
  Shape mergedShape = pick(shapeOf(reshape), order);
  Value merged = createReshape(builder, location, stored, mergedShape);
  if (!keepsTiles(targetOf(reshape), shapeOf(stored), mergedShape))
    merged = pin(builder, location, shuffled(merged, typeOf(source), layout),
                 tiledLayoutOf(reshape, reshape.getType(), order));
  reshape.replaceAllUsesWith(unpermuted(builder, merged, order));
}

class SignatureLayouts {
public:
  explicit SignatureLayouts(func::FuncOp entry) : entry(entry) {
    for (BlockArgument argument : entry.getArguments())
      if (isDonated(argument))
        donatedTypes.insert(argument.getType());
  }

  void run() {
    for (BlockArgument argument : entry.getArguments())
      layOut(argument);
    for (OpOperand &result : entry.front().back().getOpOperands())
      layOut(result);
    updateSignature(entry);
  }

private:
  /// A tensor that is updated in place, indexed by data, or that a loop works
  /// on, stays row-major. XLA would carry its layout through that work, while
  /// we would have to copy it.
  LayoutAttr defaultFor(Value tensor, bool staysRowMajor) const {
    RankedTensorType type = typeOf(tensor);
    if (!usesTiledLayouts(entry) || Schedule::of(entry).obeysDump ||
        staysRowMajor || donatedTypes.contains(type) ||
        isPacked(elementTypeOf(type)) || type.getNumElements() == 0)
      return {};
    return leastPaddedLayoutOf(entry, type);
  }

  void layOut(BlockArgument argument) {
    Operation *user = argument.hasOneUse() ? *argument.user_begin() : nullptr;
    LayoutAttr layout = layoutAskedBy(user);
    // A dump's barrier there only names the layout in which the tensor arrives.
    if (layout) {
      user->replaceAllUsesWith(user->getOperands());
      user->erase();
    } else {
      bool staysRowMajor = false;
      forEachUse(argument, [&](OpOperand &use) {
        staysRowMajor |=
            isa<kernel::ControlOp, kernel::GatherOp, kernel::SliceOp,
                kernel::TakeOp, tensor::ExtractOp, tensor::ExtractSliceOp>(
                use.getOwner());
      });
      if (!(layout = defaultFor(argument, staysRowMajor)))
        return;
      for (Operation *reader : llvm::to_vector(argument.getUsers()))
        if (auto view = dyn_cast<kernel::ViewOp>(reader))
          copyForReshape(view, layout);
    }
    marks.arguments[argument.getArgNumber()].set(attr::layout, layout);
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    argument.setType(typeOf(argument).clone(
        pick(shapeOf(argument), layout.getOrder().asArrayRef())));
    OpBuilder builder = OpBuilder::atBlockBegin(&entry.front());
    Value logical = unpermuted(builder, argument, layout.getOrder());
    for (OpOperand *use : uses)
      use->set(logical);
  }

  void layOut(OpOperand &result) {
    Operation *producer = result.get().getDefiningOp();
    LayoutAttr layout =
        result.get().hasOneUse() ? layoutAskedBy(producer) : nullptr;
    if (layout) {
      result.set(producer->getOperand(0));
      producer->erase();
    } else {
      Value origin = originOf(result.get());
      if (!(layout = defaultFor(result.get(),
                                origin.getDefiningOp<kernel::ControlOp>())))
        return;
    }
    marks.results[result.getOperandNumber()].set(attr::layout, layout);
    OpBuilder builder(result.getOwner());
    result.set(permuted(builder, result.get(), layout.getOrder()));
  }

  func::FuncOp entry;
  SignatureAttrs marks{entry};
  DenseSet<Type> donatedTypes;
};

struct LayOutTensors : impl::LayOutTensorsBase<LayOutTensors> {
  void runOnEntry(func::FuncOp entry) override {
    SignatureAttrs(entry).eraseEverywhere(attr::layout);
    bool obeysDump = Schedule::of(entry).obeysDump;
    getOperation().walk([&](Barrier barrier) {
      if (!obeysDump || !layoutAskedBy(barrier))
        barrier->removeAttr(attr::layout);
    });
    SignatureLayouts(entry).run();
    for (func::FuncOp graph : graphsOf(entry)) {
      for (Barrier barrier : llvm::to_vector(graph.getOps<Barrier>()))
        if (obeysDump && layoutAskedBy(barrier))
          obey(barrier, layoutAskedBy(barrier));
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc
