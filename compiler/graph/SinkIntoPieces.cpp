/// A tensor that is put together from pieces, such as a concatenation or the
/// phases of a transposed convolution, is whole only once it is in memory. So
/// an elementwise op on it would take a pass of its own. Here each piece gets a
/// copy of that op, which can then share the piece's kernel:
///
///   relu(concat(a, b) + bias)    becomes    concat(relu(a + bias[:n]),
///                                                  relu(b + bias[n:]))

#include "compiler/analysis/Access.h"
#include "compiler/analysis/BlockAxes.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Fences.h"
#include "compiler/analysis/Updates.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/ir/Kernel.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_SINKINTOPIECES
#include "compiler/ir/Passes.h.inc"

namespace {

constexpr size_t mostPieces = 64;
/// The other inputs must be as small as a bias, since pieces may read them in
/// short runs.
constexpr int64_t leastReuse = 16;

bool isUsedOnce(Value tensor) {
  int64_t uses = 0;
  forEachUse(tensor, [&](OpOperand &) { ++uses; });
  return uses == 1;
}

/// The updates that make up `whole` from nothing, in order. There are none if
/// anything else sees the tensor, or if no piece is computed.
SmallVector<kernel::UpdateOp> piecesOf(Value whole) {
  SmallVector<kernel::UpdateOp> pieces;
  while (auto update = whole.getDefiningOp<kernel::UpdateOp>()) {
    if (!isUsedOnce(whole) || pieces.size() == mostPieces)
      return {};
    pieces.insert(pieces.begin(), update);
    whole = update.getDest();
  }
  bool isComputed = llvm::any_of(pieces, [](kernel::UpdateOp piece) {
    return View::of(piece.getValue()).base.getDefiningOp<linalg::GenericOp>();
  });
  if (!isComputed || !whole.getDefiningOp<tensor::EmptyOp>())
    return {};
  return pieces;
}

/// Which element of a side input, such as a bias, goes with each element of the
/// whole tensor. The op may read only a part of that tensor, but must then not
/// vary the side input along the dimensions that it cuts.
std::optional<StridedLayout> overWhole(const Access &whole, const Access &side,
                                       ArrayRef<int64_t> extents) {
  StridedLayout its = side.layoutOver(extents), layout = {its.offset};
  int64_t outer = productOf(shapeOf(whole.base));
  for (const Axis &axis : whole.axes) {
    int64_t stride = its.strides[axis.iterDim()];
    if (stride == 0)
      continue;
    int64_t period = axis.stride * axis.size;
    // All that the other axes reach must stay clear of this one's digit.
    int64_t below = whole.offset % std::max<int64_t>(period, 1);
    for (const Axis &other : whole.axes)
      if (other.stride < 0 || period <= 0)
        return std::nullopt;
      else if (&other != &axis)
        below += other.stride % period * (other.size - 1);
    if (outer % period != 0 || below >= axis.stride)
      return std::nullopt;
    layout.shape.append({outer / period, axis.size});
    layout.strides.append({0, stride});
    outer = axis.stride;
  }
  layout.shape.push_back(outer);
  layout.strides.push_back(0);
  return layout;
}

/// Returns whether it has replaced the op.
bool trySink(linalg::GenericOp consumer, OpOperand &input,
             const Fences &fences) {
  Access whole = *Access::of(input);
  Shape extents(consumer.getStaticLoopRanges());
  SmallVector<kernel::UpdateOp> pieces = piecesOf(whole.base);
  int64_t elements = productOf(extents);
  Type element = getElementTypeOrSelf(consumer.getResult(0));
  if (pieces.empty() || !whole.isPlain() ||
      llvm::any_of(
          allDims(extents.size()),
          [&](int64_t dim) { return extents[dim] > 1 && !whole.uses(dim); }) ||
      2 * elements < productOf(shapeOf(whole.base)) ||
      elementBytesOf(element) > elementBytesOf(whole.base.getType()) ||
      fences.standBetween(pieces.front(), consumer) || findOverwriter(consumer))
    return false;

  // For each piece, the tensors that the op's inputs become.
  SmallVector<SmallVector<View>> views(pieces.size());
  SmallVector<OpOperand *> inputs = usedInputsOf(consumer);
  for (OpOperand *other : inputs) {
    Access side = *Access::of(*other);
    std::optional<StridedLayout> layout;
    if (other != &input &&
        (!side.isPlain() || !(layout = overWhole(whole, side, extents)) ||
         leastReuse * productOf(blockShapeOf(side, extents)) > elements))
      return false;
    for (auto [piece, its] : llvm::zip(pieces, views)) {
      ArrayRef<int64_t> shape = shapeOf(piece.getValue());
      std::optional<StridedLayout> part =
          layout ? StridedLayout{piece.getOffsetAttr().getInt(), Shape(shape),
                                 Shape(piece.getStrides())}
                       .over(*layout)
                 : StridedLayout::rowMajor(shape);
      if (!part)
        return false;
      its.push_back({layout ? side.base : piece.getValue(), *part});
    }
  }

  OpBuilder builder(consumer);
  Location location = consumer.getLoc();
  Value result = createEmpty(builder, location, shapeOf(whole.base), element);
  for (auto [piece, its] : llvm::zip(pieces, views)) {
    auto tensors = llvm::map_to_vector(its, [&](const View &view) {
      return createView(builder, location, view.base, view.layout);
    });
    Value value =
        createMap(builder, location, shapeOf(piece.getValue()), element,
                  tensors, [&](OpBuilder &inner, ValueRange x) {
                    SmallVector<Value> arguments(consumer.getNumDpsInputs());
                    for (auto [operand, argument] : llvm::zip(inputs, x))
                      arguments[operand->getOperandNumber()] = argument;
                    return cloneBody(inner, consumer, arguments)[0];
                  });
    result = kernel::UpdateOp::create(builder, piece.getLoc(), result.getType(),
                                      value, result, piece.getOffset(),
                                      piece.getStrides());
  }
  StridedLayout read = whole.layoutOver(extents);
  Shape order = dimsOf(consumer.getIndexingMapsArray().back());
  replaceOp(consumer, createView(builder, location, result,
                                 {read.offset, pick(read.shape, order),
                                  pick(read.strides, order)}));
  return true;
}

struct SinkIntoPieces : impl::SinkIntoPiecesBase<SinkIntoPieces> {
  void runOnEntry(func::FuncOp entry) override {
    for (func::FuncOp graph : graphsOf(entry)) {
      Fences fences(graph);
      for (auto generic : llvm::to_vector(graph.getOps<linalg::GenericOp>()))
        if (isElementwise(generic) && countOps(generic) > 0 &&
            !generic.hasIndexSemantics() &&
            generic.getBody()->getOps<kernel::CheckedOp>().empty())
          for (OpOperand *input : usedInputsOf(generic))
            if (trySink(generic, *input, fences))
              break;
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc
