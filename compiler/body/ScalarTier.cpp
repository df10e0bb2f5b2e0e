#include "compiler/body/Tiers.h"
#include "compiler/dialects/Tpu.h"
#include "compiler/graph/GenericBuilder.h"

#include "mlir/Dialect/Affine/Utils.h"

namespace tpuc {
namespace {

class ScalarEmitter {
public:
  ScalarEmitter(linalg::LinalgOp op, const LoopNest &nest)
      : op(op), nest(nest), builder(op), s(builder, op.getLoc()) {}

  LogicalResult run() {
    emitLoops();
    return success(expanded);
  }

private:
  void emitLoops() {
    size_t loop = indices.size();
    if (loop == nest.extents.size())
      return emitElement();
    s.repeat(nest.extents[loop], nest.mostExtents[loop], 1, [&](Value index) {
      indices.push_back(index);
      emitLoops();
      indices.pop_back();
    });
  }

  Value addressOf(OpOperand &operand) {
    auto position = affine::expandAffineMap(
        builder, s.location, op.getMatchingIndexingMap(&operand), indices);
    expanded &= position.has_value();
    return nest.blocks[operand.getOperandNumber()].addressOf(
        s, position.value_or(SmallVector<Value, 8>()));
  }

  Space spaceOf(OpOperand &operand) const {
    return nest.blocks[operand.getOperandNumber()].space;
  }

  void emitElement() {
    auto arguments = llvm::map_to_vector(
        op.getOpOperandsMatchingBBargs(), [&](OpOperand *operand) -> Value {
          if (op.isScalar(operand))
            return operand->get();
          if (!op.payloadUsesValueFromOperand(operand))
            return {};
          Type type = getElementTypeOrSelf(operand->get());
          return tpu::LoadOp::create(builder, s.location, type,
                                     elementTypeOf(type), spaceOf(*operand),
                                     addressOf(*operand));
        });
    SmallVector<Value> results = cloneBody(
        builder, op, arguments, [&](unsigned loop) { return indices[loop]; });
    for (auto [init, result] : llvm::zip(op.getDpsInitsMutable(), results))
      tpu::StoreOp::create(builder, s.location, elementTypeOf(result.getType()),
                           spaceOf(init), addressOf(init), result);
  }

  linalg::LinalgOp op;
  const LoopNest &nest;
  OpBuilder builder;
  Scalars s;
  SmallVector<Value> indices;
  bool expanded = true;
};

} // namespace

LogicalResult lowerToScalar(linalg::LinalgOp op, const LoopNest &nest) {
  return ScalarEmitter(op, nest).run();
}

} // namespace tpuc
