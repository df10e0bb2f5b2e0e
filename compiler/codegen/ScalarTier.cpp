#include "compiler/analysis/Access.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/codegen/Tiers.h"
#include "compiler/ir/Tpu.h"

#include "mlir/Dialect/Affine/Utils.h"

namespace tpuc {
namespace {

/// A sum of up to this many terms loses next to nothing when added in order.
constexpr int64_t longestPlainSum = 64;

/// The loops that the op sums over, if it is one long sum in f32. Else none.
Shape loopsOfLongSum(linalg::LinalgOp op, const LoopNest &nest) {
  std::optional<Combiner> sum =
      op.getNumDpsInits() == 1 && hasRegularResults(op) ? Combiner::of(op, 0)
                                                        : std::nullopt;
  if (!sum || sum->op != AluOp::Add || !sum->value.getType().isF32())
    return {};
  AffineMap resultMap = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  Shape loops;
  int64_t terms = 1;
  for (auto [loop, extent] : llvm::enumerate(nest.mostExtents)) {
    if (!resultMap.isFunctionOfDim(loop)) {
      loops.push_back(static_cast<int64_t>(loop));
      terms *= extent;
    }
  }
  return terms > longestPlainSum ? loops : Shape();
}

class ScalarEmitter {
public:
  ScalarEmitter(linalg::LinalgOp op, const LoopNest &nest)
      : op(op), nest(nest), builder(op), s(builder, op.getLoc()),
        summedLoops(loopsOfLongSum(op, nest)), indices(nest.extents.size()) {}

  LogicalResult run() {
    emitLoopsFrom(0);
    return success(expanded);
  }

private:
  /// Passes over the summed loops, which go innermost.
  void emitLoopsFrom(size_t loop) {
    if (loop == indices.size())
      return summedLoops.empty() ? emitElement() : emitLongSum();
    if (llvm::is_contained(summedLoops, loop)) {
      indices[loop] = s.index(0);
      return emitLoopsFrom(loop + 1);
    }
    s.repeat(nest.extents[loop], nest.mostExtents[loop], 1, [&](Value index) {
      indices[loop] = index;
      emitLoopsFrom(loop + 1);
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

  Value load(OpOperand &operand) {
    Type type = getElementTypeOrSelf(operand.get());
    return s.create<tpu::LoadOp>(type, elementTypeOf(type), spaceOf(operand),
                                 addressOf(operand));
  }

  void store(OpOperand &init, Value result) {
    s.create<tpu::StoreOp>(elementTypeOf(result.getType()), spaceOf(init),
                           addressOf(init), result);
  }

  /// With a `total`, that stands for the result's element.
  SmallVector<Value> computeBody(Value total = {}) {
    auto arguments = llvm::map_to_vector(
        op.getOpOperandsMatchingBBargs(), [&](OpOperand *operand) -> Value {
          if (op.isScalar(operand))
            return operand->get();
          if (total && op.isDpsInit(operand))
            return total;
          return op.payloadUsesValueFromOperand(operand) ? load(*operand)
                                                         : Value();
        });
    return cloneBody(builder, op, arguments,
                     [&](unsigned loop) { return indices[loop]; });
  }

  void emitElement() {
    for (auto [init, result] :
         llvm::zip(op.getDpsInitsMutable(), computeBody()))
      store(init, result);
  }

  /// Kahan's summation: what rounding added to the total is taken off the next
  /// term, so the error does not grow with the length.
  void emitLongSum() {
    OpOperand &init = *op.getDpsInitOperand(0);
    Value start = load(init);
    auto addTerm = [&](OpBuilder &, Location, ValueRange loops,
                       ValueRange state) -> scf::ValueVector {
      for (auto [loop, index] : llvm::zip(summedLoops, loops))
        indices[loop] = index;
      Value total = state[0];
      Operation *plain = computeBody(total)[0].getDefiningOp();
      Value term = s.make<arith::SubFOp>(
          plain->getOperand(plain->getOperand(0) == total ? 1 : 0), state[1]);
      plain->erase();
      Value next = s.make<arith::AddFOp>(total, term);
      Value excess =
          s.make<arith::SubFOp>(s.make<arith::SubFOp>(next, total), term);
      // An infinite total must stay so, and not turn into NaN.
      return {next, s.select(s.make<math::IsFiniteOp>(excess), excess,
                             s.like(excess, 0))};
    };
    auto each = [&](Value value) {
      return SmallVector<Value>(summedLoops.size(), value);
    };
    auto extents = llvm::map_to_vector(
        summedLoops, [&](int64_t loop) { return nest.extents[loop]; });
    store(init, scf::buildLoopNest(builder, s.location, each(s.index(0)),
                                   extents, each(s.index(1)),
                                   {start, s.like(start, 0)}, addTerm)
                    .results[0]);
  }

  linalg::LinalgOp op;
  const LoopNest &nest;
  OpBuilder builder;
  Scalars s;
  Shape summedLoops;
  SmallVector<Value> indices; ///< By loop.
  bool expanded = true;
};

} // namespace

LogicalResult lowerToScalar(linalg::LinalgOp op, const LoopNest &nest) {
  return ScalarEmitter(op, nest).run();
}

} // namespace tpuc
