#include "compiler/analysis/ConstantFolder.h"

#include "compiler/ir/Kernel.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tpuc {

static constexpr int maxDepth = 1000;
static constexpr int64_t maxIntegers = 256;

static int64_t positionOf(ArrayRef<int64_t> index, Value tensor) {
  return linearize(index, computeSuffixProduct(shapeOf(tensor)));
}

static Shape indexAt(int64_t position, Value tensor) {
  return Shape(delinearize(position, computeSuffixProduct(shapeOf(tensor))));
}

static std::optional<int64_t> asInteger(Attribute constant) {
  auto number = dyn_cast_or_null<IntegerAttr>(constant);
  return number ? number.getValue().trySExtValue() : std::nullopt;
}

Attribute ConstantFolder::scalar(Value value) { return scalar(value, graph); }

std::optional<int64_t> ConstantFolder::integer(OpFoldResult value) {
  auto computed = dyn_cast<Value>(value);
  return asInteger(computed ? scalar(computed) : cast<Attribute>(value));
}

std::optional<Shape> ConstantFolder::integers(Value tensor) {
  int64_t count = productOf(shapeOf(tensor));
  Shape all;
  while (count <= maxIntegers && std::ssize(all) < count) {
    std::optional<int64_t> next =
        asInteger(element(tensor, indexAt(std::ssize(all), tensor)));
    if (!next)
      break;
    all.push_back(*next);
  }
  return std::ssize(all) == count ? std::optional(all) : std::nullopt;
}

Attribute ConstantFolder::scalar(Value value, Frame &frame) {
  if (auto found = frame.known.find(value); found != frame.known.end())
    return found->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  Attribute result = depth < maxDepth ? computeScalar(value, frame) : nullptr;
  frame.known[value] = result;
  return result;
}

Attribute ConstantFolder::computeScalar(Value value, Frame &frame) {
  Builder builder(value.getContext());
  Operation *op = value.getDefiningOp();
  if (!op) {
    if (!frame.op || value.getParentBlock() != frame.op.getBlock())
      return {};
    OpOperand *operand =
        frame.op.getOpOperandsMatchingBBargs()[cast<BlockArgument>(value)
                                                   .getArgNumber()];
    if (frame.op.isScalar(operand))
      return scalar(operand->get());
    return element(
        operand->get(),
        frame.op.getMatchingIndexingMap(operand).compose(frame.loops));
  }
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return frame.op ? builder.getIndexAttr(frame.loops[index.getDim()])
                    : nullptr;
  if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    Shape index;
    for (Value position : extract.getIndices())
      index.push_back(asInteger(scalar(position, frame)).value_or(-1));
    return element(extract.getTensor(), index);
  }
  if (!isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
      op->getNumResults() != 1)
    return {};
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return scalar(operand, frame); });
  if (llvm::is_contained(operands, Attribute()))
    return {};
  // Folding may rewrite an op in place.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> folded;
  if (failed(copy.get()->fold(operands, folded)))
    return {};
  if (folded.empty())
    return computeScalar(copy.get()->getResult(0), frame);
  auto same = dyn_cast<Value>(folded[0]);
  return same ? scalar(same, frame) : cast<Attribute>(folded[0]);
}

Attribute ConstantFolder::element(Value tensor, ArrayRef<int64_t> index) {
  for (auto [position, extent] : llvm::zip(index, shapeOf(tensor)))
    if (position < 0 || position >= extent)
      return {};
  std::pair key(tensor, positionOf(index, tensor));
  if (auto found = elements.find(key); found != elements.end())
    return found->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  Attribute result =
      depth < maxDepth ? computeElement(tensor, Shape(index)) : nullptr;
  elements[key] = result;
  return result;
}

Attribute ConstantFolder::computeElement(Value tensor, Shape index) {
  Operation *op = tensor.getDefiningOp();
  int64_t position = positionOf(index, tensor);
  if (DenseElementsAttr values; matchPattern(tensor, m_Constant(&values)))
    return values.getValues<Attribute>()[position];
  if (isa_and_nonnull<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    return element(op->getOperand(0), indexAt(position, op->getOperand(0)));
  if (auto view = dyn_cast_or_null<kernel::ViewOp>(op))
    return element(view.getSource(),
                   indexAt(view.getOffsetAttr().getInt() +
                               linearize(index, view.getStrides()),
                           view.getSource()));
  if (isa_and_nonnull<tensor::FromElementsOp>(op))
    return scalar(op->getOperand(position));
  if (auto concat = dyn_cast_or_null<tensor::ConcatOp>(op)) {
    for (Value part : concat.getInputs()) {
      if (index[concat.getDim()] < shapeOf(part)[concat.getDim()])
        return element(part, index);
      index[concat.getDim()] -= shapeOf(part)[concat.getDim()];
    }
  }
  if (auto slice = dyn_cast_or_null<tensor::ExtractSliceOp>(op);
      slice && slice->getNumOperands() == 1 &&
      slice.getSourceType().getRank() == std::ssize(index)) {
    for (auto [at, start, stride] :
         llvm::zip(index, slice.getStaticOffsets(), slice.getStaticStrides()))
      at = start + at * stride;
    return element(slice.getSource(), index);
  }
  if (auto structured = dyn_cast_or_null<linalg::LinalgOp>(op))
    return elementOfResult(structured, cast<OpResult>(tensor), index);
  return {};
}

Attribute ConstantFolder::elementOfResult(linalg::LinalgOp op, OpResult result,
                                          ArrayRef<int64_t> index) {
  AffineMap map = op.getIndexingMapMatchingResult(result);
  if (!map.isPermutation())
    return {};
  Frame trip;
  trip.op = op;
  trip.loops = Shape(inversePermutation(map).compose(index));
  return scalar(op.getBlock()->back().getOperand(result.getResultNumber()),
                trip);
}

} // namespace tpuc
