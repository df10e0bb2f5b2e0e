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
  for (Value original : op->getOperands())
    if (!shapeOf(original).empty() && shapeOf(original) != resultShape())
      return op->emitOpError("is supported only between equal shapes");
  if (std::optional<SmallVector<Value>> running = asAssociativeScan())
    return *running;

  bool supported = true;
  Value result = createMap(
      builder, location, resultShape(), resultElement(),
      operands(op->getOperands()), [&](OpBuilder &inner, ValueRange elements) {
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

SmallVector<Value> StablehloLowering::computeBody(OpBuilder &inner,
                                                  Region &body,
                                                  ValueRange arguments,
                                                  TypeRange results) {
  if (results.empty())
    results = arguments.take_front(arguments.size() / 2);
  if (!hasInvalidBody)
    if (Results computed =
            computeRegion(inner, body, lowered, arguments, results);
        succeeded(computed))
      return *computed;
  hasInvalidBody = true;
  return llvm::map_to_vector(results, [&](Type type) {
    return Scalars(inner, location).constant(inner.getZeroAttr(type));
  });
}

Value StablehloLowering::converted(Value tensor, Type from, Type to) {
  return createMap(builder, location, shapeOf(tensor), signlessOf(to), tensor,
                   [&](OpBuilder &inner, ValueRange x) {
                     return convertElement(Scalars(inner, location), x[0], from,
                                           to);
                   });
}

Results StablehloLowering::lower(stablehlo::MapOp map) {
  if (!haveOneShape(map.getInputs()))
    return invalid("list of inputs");
  if (!llvm::equal(map.getDimensions(),
                   llvm::seq(std::ssize(shapeOf(map.getOperand(0))))))
    return invalid("list of dimensions; it must name all, in order");
  auto body = [&](OpBuilder &inner, ValueRange x) {
    return computeBody(inner, map.getComputation(), x, resultElement())[0];
  };
  return one(createMap(builder, location, shapeOf(map.getOperand(0)),
                       resultElement(), operands(map.getInputs()), body));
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
    return SmallVector<Value>{
        from > to
            ? pieceOfBits(s, elements[0], shape.size() - 1, resultElement())
            : joinBits(s, elements, resultElement())};
  };
  return one(generic.build(body).getResult(0));
}

} // namespace tpuc
