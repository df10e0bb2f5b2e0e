/// Lowerings of the elementwise ops.

#include "compiler/import/stablehlo/StablehloLowering.h"

namespace tpuc {

using Results = StablehloLowering::Results;

Results StablehloLowering::lowerElementwise() {
  if (op->getNumResults() != 1 || op->getNumRegions() != 0)
    return emitError(location, "unsupported operation '")
           << op->getName() << "'";
  ArrayRef<int64_t> shape;
  for (Value original : op->getOperands())
    shape = shape.empty() ? shapeOf(original) : shape;
  if (failed(settle(shape)))
    return failure();
  SmallVector<Value> tensors;
  for (Value original : op->getOperands()) {
    if (!shapeOf(original).empty() && shapeOf(original) != resultShape())
      return op->emitOpError("is supported only between equal shapes");
    tensors.push_back(operand(original));
  }
  bool supported = true;
  Value result = createMap(
      builder, location, resultShape(), resultElement(), tensors,
      [&](OpBuilder &inner, ValueRange elements) {
        Scalars scalars(inner, location);
        Value element = computeElement(scalars, op, elements);
        supported = element && element.getType() == resultElement();
        return supported ? element
                         : scalars.constant(inner.getZeroAttr(resultElement()));
      });
  if (!supported)
    return emitError(location, "unsupported operation '")
           << op->getName() << "' on " << op->getOperandTypes();
  return one(result);
}

Results StablehloLowering::lower(stablehlo::MapOp map) {
  if (map.getInputs().empty() ||
      !llvm::all_equal(llvm::map_range(map.getInputs(), shapeOf)))
    return invalid("list of inputs");
  if (!llvm::equal(map.getDimensions(),
                   llvm::seq(std::ssize(shapeOf(map.getOperand(0))))))
    return invalid("list of dimensions; it must name all, in order");
  bool computed = false;
  Value result = createMap(
      builder, location, shapeOf(map.getOperand(0)), resultElement(),
      llvm::map_to_vector(map.getInputs(), [&](Value v) { return operand(v); }),
      [&](OpBuilder &inner, ValueRange elements) {
        Results mapped =
            computeBody(inner, map.getComputation(), elements, resultElement());
        computed = succeeded(mapped);
        return computed ? mapped->front() : elements[0];
      });
  return computed ? one(result) : Results();
}

/// If the widths differ, each wide element corresponds to several narrow ones
/// along an extra last dimension, the least significant first.
Results StablehloLowering::lower(stablehlo::BitcastConvertOp bitcast) {
  Value input = operand(bitcast.getOperand());
  unsigned from = getElementTypeOrSelf(input).getIntOrFloatBitWidth();
  unsigned to = resultElement().getIntOrFloatBitWidth();
  if (from == to)
    return lowerElementwise();
  int64_t parts = std::max(from, to) / std::min(from, to);
  Shape shape(shapeOf(input));
  if (from > to)
    shape.push_back(parts);
  else if (shape.empty() || shape.pop_back_val() != parts)
    return invalid("last dimension");

  GenericBuilder generic(builder, location, shape);
  if (from > to)
    generic.addInput(input, generic.firstDims(shape.size() - 1));
  for (int64_t part = 0; from < to && part < parts; ++part)
    generic.addInput(input,
                     generic.identity().insertResult(
                         builder.getAffineConstantExpr(part), shape.size()));
  generic.addFreshOutput(resultElement(), generic.identity());
  auto body = [&](OpBuilder &inner, ValueRange elements, ValueRange) {
    Scalars s(inner, location);
    Type wide = inner.getIntegerType(std::max(from, to));
    Value bits = s.constant(inner.getZeroAttr(wide));
    if (from > to) {
      Value part = s.make<arith::IndexCastOp>(
          wide, s.make<linalg::IndexOp>(shape.size() - 1));
      bits = s.make<arith::TruncIOp>(
          inner.getIntegerType(to),
          s.make<arith::ShRUIOp>(bitsOf(s, elements[0]), s.mul(part, to)));
    } else {
      for (auto [part, element] : llvm::enumerate(elements))
        bits = s.either(
            s.make<arith::ShLIOp>(
                s.make<arith::ExtUIOp>(wide, bitsOf(s, element)),
                s.integerLike(bits, static_cast<int64_t>(part * from))),
            bits);
    }
    return SmallVector<Value>{s.make<arith::BitcastOp>(resultElement(), bits)};
  };
  return one(generic.build(body).getResult(0));
}

} // namespace tpuc
