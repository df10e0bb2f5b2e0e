
#include "compiler/analysis/Dimensions.h"
#include "compiler/shard/PartBuilder.h"
#include "compiler/shard/Rewrite.h"

namespace tpuc::shard {
namespace {

using namespace stablehlo;

class LocalOp : PartBuilder {
public:
  LocalOp(const Graph &graph, const Node &node, const Plan &plan, Operation *op)
      : PartBuilder(graph.mesh, op), graph(graph), node(node), plan(plan),
        op(op), results(op->getResults()) {}

  SmallVector<Value> run() && {
    if (isa<sdy::ShardingConstraintOp, sdy::ReshardOp>(op))
      return op->getOperands();
    if (setOf(plan.factors) == 0)
      return results;
    for (auto [i, result] : llvm::enumerate(results))
      result.setType(typeOf(result).clone(partOf(node.operandCount + i)));
    for (OpOperand &use : op->getOpOperands())
      maskPadding(use);
    llvm::TypeSwitch<Operation *>(op)
        .Case<ConstantOp, IotaOp, SliceOp, PadOp, DynamicSliceOp, ConvolutionOp,
              GatherOp, ScatterOp>([&](auto typed) { adapt(typed); });
    return results;
  }

private:
  ArrayRef<int64_t> wholeOf(size_t tensor) const {
    return graph.variables[node.variables[tensor]].shape;
  }
  Shape partOf(size_t tensor) const {
    return graph.mesh.partOf(wholeOf(tensor), plan.shardingOf(node, tensor));
  }
  /// Limits slice sizes to the chip's part of the first operand, so that a
  /// slice that spanned a whole dimension now spans the whole shard.
  Shape fitted(ArrayRef<int64_t> sizes) const {
    Shape fit(sizes);
    for (auto [size, extent] : llvm::zip(fit, partOf(0)))
      size = std::min(size, extent);
    return fit;
  }

  /// Replaces the padding of an unevenly sharded operand by a neutral value.
  /// Padding holds arbitrary values, which must not enter a reduction or fail
  /// an index check.
  void maskPadding(OpOperand &use) {
    size_t tensor = use.getOperandNumber();
    bool isChecked = tensor == 1 && op->hasAttr(attr::indexLimits);
    if (!isChecked &&
        (isa<GatherOp>(op) || (isa<ScatterOp>(op) && tensor == 1)))
      return;
    for (auto [dim, factor] : llvm::enumerate(node.rule.ties[tensor])) {
      int64_t extent = wholeOf(tensor)[dim];
      if (factor < 0 || !(isChecked || node.rule.factors[factor].reduces) ||
          extent % graph.mesh.countOf(plan.factors[factor]) == 0)
        continue;
      RankedTensorType type = typeOf(use.get());
      Value indices = indicesOf(type.getShape(), static_cast<int64_t>(dim),
                                plan.factors[factor]);
      Value isInside = compare("LT", indices, full(indices.getType(), extent));
      use.set(
          apply("select", {isInside, use.get(),
                           isa<ReduceOp>(op) ? spread(op->getOperand(1), type)
                                             : full(type, 0)}));
    }
  }

  void adapt(ConstantOp constant) const {
    constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue())
                              .resizeSplat(typeOf(constant)));
  }

  void adapt(IotaOp counting) {
    int64_t dim = counting.getIotaDimensionAttr().getInt();
    if (Axes axes = plan.shardingOf(node, 0)[dim]; !axes.empty())
      results = {convert(indicesOf(partOf(0), dim, axes),
                         getElementTypeOrSelf(counting))};
  }

  /// Converts positions along the dimensions of the first operand to positions
  /// in a chip's part. Along a sharded dimension, each is the start or the end
  /// of the dimension or of one of its segments.
  Shape inPart(ArrayRef<int64_t> positions) const {
    Shape own(positions);
    for (auto [position, axes] : llvm::zip(own, plan.shardingOf(node, 0)))
      if (!axes.empty())
        position = ceilDiv(position, graph.mesh.countOf(axes));
    return own;
  }

  void adapt(SliceOp part) const {
    part.setStartIndices(inPart(part.getStartIndices()));
    part.setLimitIndices(inPart(part.getLimitIndices()));
  }

  void adapt(PadOp padding) const {
    padding.setEdgePaddingLow(inPart(padding.getEdgePaddingLow()));
    padding.setEdgePaddingHigh(inPart(padding.getEdgePaddingHigh()));
  }

  void adapt(DynamicSliceOp part) const {
    part.setSliceSizes(fitted(part.getSliceSizes()));
  }

  void adapt(ConvolutionOp convolution) const {
    for (auto [factor, axes] : llvm::zip(node.rule.factors, plan.factors))
      if (factor.mustDivide && convolution.getFeatureGroupCount() > 1)
        convolution.setFeatureGroupCount(factor.size /
                                         graph.mesh.countOf(axes));
  }

  /// Tests `0 <= index < limit` for each index.
  Value isBelow(Value indices, int64_t limit) {
    Type type = indices.getType();
    return apply("and", {compare("GE", indices, full(type, 0)),
                         compare("LT", indices, full(type, limit))});
  }

  /// For each indexed dimension that is sharded, makes the indices relative to
  /// the start of this chip's part. Returns the shifted indices of each such
  /// dimension, with the size of the part.
  SmallVector<std::pair<Value, int64_t>> shiftIndices(bool clamps) {
    Indexing numbers = Indexing::of(op);
    SmallVector<std::pair<Value, int64_t>> shifted;
    for (auto [i, dim] : llvm::enumerate(numbers.indexedDims)) {
      if (dim < 0 || dim >= std::ssize(wholeOf(0)) ||
          plan.shardingOf(node, 0)[dim].empty())
        continue;
      Value all = op->getOperand(1);
      RankedTensorType type = typeOf(all);
      Value own = all;
      bool isChecked = op->hasAttr(attr::indexLimits);
      if (clamps && !isChecked)
        own = apply("clamp",
                    {full(type, 0), own, full(type, wholeOf(0)[dim] - 1)});
      int64_t extent = partOf(0)[dim];
      Value first =
          spread(positionOf(plan.shardingOf(node, 0)[dim], extent), type);
      own = apply("subtract", {own, first});
      // The first chip's part starts at 0, so it keeps every index, and checks
      // the bounds on behalf of all chips. Each other chip replaces the indices
      // outside its part by the last valid index, which passes the check.
      if (isChecked)
        own = apply("select", {apply("or", {compare("EQ", first, full(type, 0)),
                                            isBelow(own, extent)}),
                               own, full(type, wholeOf(0)[dim] - 1)});
      Shape batch(type.getShape());
      Value component = own;
      if (auto number = static_cast<int64_t>(i);
          numbers.vectorDim < type.getRank()) {
        component = slice(own, numbers.vectorDim, number, number + 1);
        batch.erase(batch.begin() + numbers.vectorDim);
        own = apply("select", {compare("EQ", iota(type, numbers.vectorDim),
                                       full(type, number)),
                               own, all});
      }
      op->setOperand(1, own);
      shifted.emplace_back(reshape(component, batch), extent);
    }
    return shifted;
  }

  /// A chip produces zeros for the slices that other chips hold, so the sum
  /// over all chips is the full result.
  void adapt(GatherOp gather) {
    gather.setSliceSizes(fitted(gather.getSliceSizes()));
    RankedTensorType type = typeOf(gather);
    Shape batchDims =
        otherDimensions(Indexing::of(op).windowDims, type.getRank());
    auto shifted = shiftIndices(/*clamps=*/true);
    builder.setInsertionPointAfter(op);
    for (auto [index, extent] : shifted)
      results = {apply("select", {broadcast(isBelow(index, extent),
                                            type.getShape(), batchDims),
                                  results[0], full(type, 0)})};
  }

  /// Updates that belong to other chips are out of bounds on this one, so they
  /// are dropped. If the chips' results are summed afterwards, all chips but
  /// the first start from zeros, so that the operand is counted once.
  void adapt(ScatterOp /*unused*/) {
    shiftIndices(/*clamps=*/false);
    Axes partial = plan.partialAxes(node);
    Value table = op->getOperand(0);
    if (partial.empty() || isFilledWith(table, 0))
      return;
    Value position = positionOf(partial);
    op->setOperand(0, apply("select", {compare("EQ", position,
                                               full(position.getType(), 0)),
                                       table, full(table.getType(), 0)}));
  }

  const Graph &graph;
  const Node &node;
  const Plan &plan;
  Operation *op;
  SmallVector<Value> results;
};

} // namespace

SmallVector<Value> makeLocal(const Graph &graph, const Node &node,
                             const Plan &plan, Operation *op) {
  return LocalOp(graph, node, plan, op).run();
}

} // namespace tpuc::shard
