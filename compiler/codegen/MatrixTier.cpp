#include "compiler/analysis/Reductions.h"
#include "compiler/codegen/MatrixPlan.h"
#include "compiler/codegen/Tiers.h"
#include "compiler/ir/Tpu.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {
namespace {

Value wholeBlockOf(Value memref) {
  auto subview = memref.getDefiningOp<memref::SubViewOp>();
  return subview && subview.hasZeroOffset() ? subview.getSource() : memref;
}

/// If the last write to VMEM before `op` fills its result with zeros, erases
/// that fill, because the first product can overwrite the result instead.
/// Returns the condition under which the fill ran. The tiler fills exactly the
/// elements that the op then writes.
Value absorbZeroFill(const Scalars &s, linalg::LinalgOp op) {
  Operation *previous = op->getPrevNode();
  while (previous && isMemoryEffectFree(previous))
    previous = previous->getPrevNode();
  auto branch = dyn_cast_or_null<scf::IfOp>(previous);
  if (branch && branch.getNumResults() == 0 && !branch.elseBlock()) {
    auto effects =
        llvm::make_filter_range(*branch.thenBlock(), [](Operation &step) {
          return !isMemoryEffectFree(&step);
        });
    previous = llvm::hasSingleElement(effects) ? &*effects.begin() : nullptr;
  }
  auto fill = dyn_cast_or_null<linalg::FillOp>(previous);
  if (!fill ||
      wholeBlockOf(fill.output()) != wholeBlockOf(op.getDpsInits()[0]) ||
      fill.output().getType() != op.getDpsInits()[0].getType() ||
      !(matchPattern(fill.value(), m_AnyZeroFloat()) ||
        matchPattern(fill.value(), m_Zero())))
    return s.boolean(false);
  fill.erase();
  return branch ? branch.getCondition() : s.boolean(true);
}

/// Whether a scalar is computed from something that the kernel has loaded.
bool dependsOnData(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  return op && (isa<memref::LoadOp>(op) ||
                llvm::any_of(op->getOperands(), dependsOnData));
}

/// Emits the loops of a plan. Reductions are outermost, so that neighbouring
/// tiles go to different MXUs, and each result tile always to the same one.
class MatrixEmitter {
public:
  MatrixEmitter(const Target &target, const Scalars &s, const LoopNest &nest,
                const MatrixPlan &plan,
                ArrayRef<LoopNest::LinearOperand> operands, int64_t passes)
      : target(target), s(s), nest(nest), plan(plan),
        weights(operands[plan.weights]), rows(operands[1 - plan.weights]),
        result(operands[2]),
        rounds(
            precisionPasses(passes, weights.strided.type, rows.strided.type)) {
    tpusim::MatrixUnitSpec mxu(target);
    for (int64_t loop : plan.reductionLoops)
      levels.push_back({loop, 1, true});
    levels.push_back({plan.depthLoop, mxu.tileDepth(rows.strided.type), true});
    for (int64_t loop : plan.batchLoops)
      levels.push_back({loop, 1, false});
    levels.push_back({plan.columnLoop, mxu.tileWidth(), false});
    if (!plan.rowLoops.empty())
      levels.push_back(
          {plan.rowLoops[0],
           ceilDiv(nest.mostExtents[plan.rowLoops[0]], plan.rowParts), false});
    llvm::erase_if(levels, [](const Level &level) { return level.loop < 0; });
  }

  void emit(Value startsAtZero) {
    descend(levels, {weights.address, rows.address, result.address, s.index(0),
                     s.make<arith::XOrIOp>(startsAtZero, s.boolean(true)),
                     nest.extents});
  }

private:
  struct Level {
    int64_t loop;
    int64_t step;
    bool reduces;
  };

  struct Tile {
    Value weights, rows, result;
    Value number; ///< Among the result's tiles.
    Value accumulates;
    SmallVector<Value> extents;
  };

  void descend(ArrayRef<Level> remaining, const Tile &outer) {
    if (remaining.empty())
      return emitTile(outer);
    auto [loop, step, reduces] = remaining.front();
    Value extent = nest.extents[loop];
    int64_t most = nest.mostExtents[loop];
    int64_t count = ceilDiv(most, step);
    // If data decides the number of rows, they are often far fewer than the
    // most. The MXUs then share out those that there are.
    bool sharesRows = count > 1 && llvm::is_contained(plan.rowLoops, loop) &&
                      dependsOnData(extent);
    Value length =
        sharesRows ? s.div(s.add(extent, count - 1), count) : s.index(step);
    Value trips = sharesRows && count == 2
                      ? s.min(extent, count)
                      : s.make<arith::DivSIOp>(s.add(extent, s.add(length, -1)),
                                               s.max(length, 1));
    s.repeat(trips, count, 1, [&](Value trip) {
      Tile tile = outer;
      auto advance = [&](Value &address,
                         const LoopNest::LinearOperand &operand) {
        address = s.add(
            address, s.mul(trip, s.mul(length, operand.strided.strides[loop])));
      };
      advance(tile.weights, weights);
      advance(tile.rows, rows);
      advance(tile.result, result);
      if (reduces)
        tile.accumulates =
            s.either(tile.accumulates, s.differs(trip, s.index(0)));
      else
        tile.number = s.add(s.mul(tile.number, count), trip);
      std::optional<int64_t> known = getConstantIntValue(extent);
      if (known && *known % step == 0)
        tile.extents[loop] = s.index(step);
      else if (count > 1)
        tile.extents[loop] = s.min(s.sub(extent, s.mul(trip, length)), length);
      descend(remaining.drop_front(), tile);
    });
  }

  void emitTile(const Tile &tile) {
    auto extentOf = [&](int64_t loop) {
      return loop < 0 ? s.index(1) : tile.extents[loop];
    };
    int64_t across = plan.transposed ? plan.columnLoop : plan.depthLoop;
    Value unit =
        llvm::isPowerOf2_64(target.mxu.count)
            ? s.both(tile.number, s.index(target.mxu.count - 1))
            : s.make<arith::RemUIOp>(tile.number, s.index(target.mxu.count));

    // Rows stream in the order in which they lie.
    Shape rowLoops = plan.rowLoops;
    llvm::sort(rowLoops, [&](int64_t a, int64_t b) {
      return result.strided.strides[a] > result.strided.strides[b];
    });
    auto stridesOf = [&](const LoopNest::LinearOperand &operand) {
      return llvm::map_to_vector(rowLoops, [&](int64_t loop) {
        return operand.strided.strides[loop];
      });
    };

    Value accumulates = tile.accumulates;
    for (const PrecisionPass &round : rounds) {
      s.create<tpu::LoadWeightsOp>(
          weights.strided.type, round.weights, unit, tile.weights,
          extentOf(plan.depthLoop), extentOf(plan.columnLoop),
          across < 0 ? 0 : weights.strided.strides[across], plan.transposed);
      for (tpusim::Part part : round.rows) {
        s.create<tpu::MatmulOp>(rows.strided.type, part, unit, tile.result,
                                tile.rows, accumulates,
                                llvm::map_to_vector(rowLoops, extentOf),
                                stridesOf(result), stridesOf(rows));
        accumulates = s.boolean(true);
      }
    }
  }

  const Target &target;
  const Scalars &s;
  const LoopNest &nest;
  const MatrixPlan &plan;
  const LoopNest::LinearOperand &weights, &rows, &result;
  SmallVector<PrecisionPass> rounds;
  SmallVector<Level> levels;
};

} // namespace

Refusal lowerToMatrix(linalg::LinalgOp op, const LoopNest &nest) {
  std::optional<Contraction> contraction = Contraction::ofMarked(op);
  if (!contraction)
    return "it is no plain product";
  OpBuilder builder(op);
  Scalars s(builder, op.getLoc());
  SmallVector<LoopNest::LinearOperand> operands;
  SmallVector<StridedOperand> strided;
  for (Contraction::Factor factor :
       {contraction->factors[0],
        contraction->factors[1],
        {op.getDpsInitOperand(0),
         elementTypeOf(op.getDpsInits()[0].getType())}}) {
    std::optional<LoopNest::LinearOperand> operand =
        nest.linearize(s, *factor.operand);
    if (!operand)
      return "an operand is not a strided block in VMEM";
    operand->strided.type = factor.type;
    operands.push_back(*operand);
    strided.push_back(operand->strided);
  }
  const Target &target = targetOf(op);
  int64_t passes = precisionPassesOf(op);
  MatrixPlan plan = MatrixPlan::choose(target, nest.mostExtents, strided,
                                       passes, nest.varyingLoops());
  LoopNest merged = nest.after(s, plan.merges);
  MatrixEmitter(target, s, merged, plan, operands, passes)
      .emit(absorbZeroFill(s, op));
  return {};
}

} // namespace tpuc
