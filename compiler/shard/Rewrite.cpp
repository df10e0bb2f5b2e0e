#include "compiler/shard/Rewrite.h"

#include "compiler/ir/Passes.h"
#include "compiler/shard/PartBuilder.h"

namespace tpuc::shard {
namespace {

using namespace stablehlo;

bool addsUp(Operation *op) {
  return isa_and_nonnull<AllReduceOp, ReduceScatterOp>(op) && op->hasOneUse() &&
         isa_and_nonnull<AddOp>(findCombiner(op->getRegion(0)));
}

/// Moves an all_reduce or a reduce_scatter after its only user, and returns
/// whether it did. That pays off in three cases:
/// - all_reduce(a) + all_reduce(b) becomes all_reduce(a + b).
/// - After a conversion to bf16, half as many bytes are sent.
/// - Passing a reshape may lead to one of the other two cases.
bool sinkSum(Operation *sum) {
  if (!addsUp(sum))
    return false;
  Operation *user = *sum->user_begin();
  Value partial = sum->getOperand(0), total = sum->getResult(0);
  if (user->getBlock() != sum->getBlock() || user->getNumResults() != 1)
    return false;
  Value result = user->getResult(0);
  Type element = getElementTypeOrSelf(result);
  if (isa<AddOp>(user)) {
    OpOperand &use = user->getOpOperand(user->getOperand(0) == total ? 1 : 0);
    Operation *other = use.get().getDefiningOp();
    if (!addsUp(other) || other->getName() != sum->getName() ||
        other->getAttrDictionary() != sum->getAttrDictionary() ||
        other->getOperand(0).getType() != partial.getType())
      return false;
    use.set(other->getOperand(0));
  } else if (isa<ConvertOp>(user)) {
    if (!element.isBF16() || !getElementTypeOrSelf(total).isF32())
      return false;
    sum->getRegion(0).getBlocks().clear();
    StablehloBuilder(sum).buildCombiner(sum->getRegion(0), "add", element);
  } else if (!isa<ReshapeOp>(user) || !isa<AllReduceOp>(sum)) {
    return false;
  }
  total.replaceAllUsesWith(partial);
  total.setType(result.getType());
  result.replaceAllUsesWith(total);
  if (!isa<ReshapeOp>(user))
    result.setType(RankedTensorType::get(shapeOf(partial), element));
  sum->setOperand(0, result);
  sum->moveAfter(user);
  return true;
}

class Rewriter {
public:
  Rewriter(const Graph &graph, const CostModel &costs,
           const Shardings &shardings)
      : graph(graph), costs(costs), shardings(shardings) {}

  void run() {
    for (auto [variable, sharding] : llvm::zip(graph.variables, shardings))
      for (Value value : variable.values)
        value.setType(StablehloBuilder::typeOf(value).clone(
            graph.mesh.partOf(variable.shape, sharding)));
    for (const Node &node : graph.nodes) {
      ++position;
      Plan plan = costs.plan(node, shardings);
      if (node.edge)
        provide(*node.edge, node.variables.front(), plan.shardingOf(node, 0));
      else if (node.variables.empty() || !isRemadeBy(node))
        rewrite(node, plan);
    }
    func::FuncOp entry = graph.entry;
    eraseDeadOpsIn(entry.getBody());
    // Only the collectives that this pass added are moved, not the user's own.
    SmallVector<Operation *> sums;
    entry.walk([&](Operation *op) {
      if (added.contains(op))
        sums.push_back(op);
    });
    for (Operation *sum : sums)
      while (sinkSum(sum))
        ;
    eraseDeadOpsIn(entry.getBody());
    updateSignature(entry);
  }

private:
  bool isRemadeBy(const Node &node) const {
    return node.variables.size() > node.operandCount &&
           graph.variables[node.variables.back()].isRemade;
  }

  /// Replaces the operand by a value that has the sharding `wanted`.
  void provide(OpOperand &use, size_t number, const Sharding &wanted) {
    const Variable &variable = graph.variables[number];
    Operation *user = use.getOwner();
    if (variable.isRemade) {
      const Node &maker = graph.nodes[variable.nodes.front()];
      Plan plan = {Sharding(maker.rule.factors.size())};
      for (auto [factor, axes] : llvm::zip(maker.rule.ties.back(), wanted))
        if (factor >= 0)
          plan.factors[factor] = axes;
      use.set(localize(maker, plan, OpBuilder(user).clone(*maker.op)).front());
      return;
    }
    if (wanted == shardings[number])
      return;
    auto &[copy, madeAt] = copies[{use.get().getAsOpaquePointer(), wanted}];
    if (!copy || copy.getParentBlock() != user->getBlock() ||
        position - madeAt > maxReuseNodes) {
      copy = PartBuilder(graph.mesh, user)
                 .reshard(use.get(), variable, shardings[number], wanted);
      madeAt = position;
    }
    use.set(copy);
  }

  SmallVector<Value> localize(const Node &node, const Plan &plan,
                              Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      provide(use, node.variables[use.getOperandNumber()],
              plan.shardingOf(node, use.getOperandNumber()));
    return makeLocal(graph, node, plan, op);
  }

  void rewrite(const Node &node, const Plan &plan) {
    Operation *op = node.op, *next = op->getNextNode();
    auto uses = llvm::map_to_vector(op->getResults(), [](Value result) {
      return llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    });
    SmallVector<Value> results = localize(node, plan, op);
    PartBuilder after(graph.mesh, op);
    after.builder.setInsertionPoint(next);
    for (auto [i, result] : llvm::enumerate(results)) {
      size_t tensor = node.operandCount + i, variable = node.variables[tensor];
      Value part = after.reshard(
          result, graph.variables[variable], plan.shardingOf(node, tensor),
          shardings[variable], plan.partialAxes(node), node.rule.combiner);
      if (part != result)
        added.insert(part.getDefiningOp());
      for (OpOperand *use : uses[i])
        use->set(part);
    }
  }

  const Graph &graph;
  const CostModel &costs;
  const Shardings &shardings;
  size_t position = 0;
  std::map<std::pair<void *, Sharding>, std::pair<Value, size_t>> copies;
  DenseSet<Operation *> added;
};

} // namespace

void rewrite(const Graph &graph, const CostModel &costs,
             const Shardings &shardings) {
  Rewriter(graph, costs, shardings).run();
}

} // namespace tpuc::shard
