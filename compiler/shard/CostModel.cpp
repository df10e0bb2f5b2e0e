#include "compiler/shard/CostModel.h"

#include "compiler/collectives/LinkCost.h"
#include "compiler/shard/Propagation.h"
#include "compiler/shard/Resharding.h"
#include "compiler/shard/Rewrite.h"

namespace tpuc::shard {

using namespace stablehlo;

Sharding Plan::shardingOf(const Node &node, size_t tensor) const {
  Sharding sharding;
  for (auto [dim, factor] : llvm::enumerate(node.rule.ties[tensor])) {
    sharding.push_back(node.prefixOf(tensor, dim));
    if (factor >= 0)
      sharding.back().append(factors[factor]);
  }
  return sharding;
}

Axes Plan::partialAxes(const Node &node) const {
  Axes partial;
  for (auto [factor, axes] : llvm::zip(node.rule.factors, factors))
    if (factor.reduces)
      partial.append(axes);
  llvm::sort(partial);
  return partial;
}

/// Builds the plan that keeps the sharding of the first of `tensors`, and then
/// keeps as much of each later one's sharding as is compatible with it.
Plan CostModel::follow(const Node &node, const Shardings &shardings,
                       ArrayRef<size_t> tensors) const {
  Plan plan = {Sharding(node.rule.factors.size())};
  AxisSet taken = 0;
  for (size_t tensor : tensors) {
    for (auto [dim, factor] : llvm::enumerate(node.rule.ties[tensor])) {
      if (factor < 0)
        continue;
      Axes offer = offerOf(graph, shardings, node, tensor, dim);
      Axes &axes = plan.factors[factor];
      while (offer.size() > axes.size() && startsWith(offer, axes) &&
             !has(taken, offer[axes.size()])) {
        axes.push_back(offer[axes.size()]);
        taken |= setOf(axes);
      }
    }
  }
  return plan;
}

static bool keepsOperands(const Node &node, const Plan &plan,
                          const Shardings &shardings) {
  return llvm::all_of(llvm::seq(node.operandCount), [&](size_t tensor) {
    return llvm::equal(plan.shardingOf(node, tensor),
                       shardings[node.variables[tensor]], startsWith);
  });
}

Plan CostModel::plan(const Node &node, const Shardings &shardings) const {
  auto order = llvm::to_vector(llvm::reverse(llvm::seq(node.variables.size())));
  std::optional<Plan> best;
  // Tries one order of priority among the tensors, and returns whether the
  // resulting plan needs no resharding.
  auto consider = [&](ArrayRef<size_t> tensors) {
    Plan plan = follow(node, shardings, tensors);
    if (best && plan.factors == best->factors)
      return false;
    double moving = moveCycles(node, plan, shardings);
    plan.cycles = node.repeats * (moving + workCycles(node, plan));
    if (!best || plan.cycles < best->cycles)
      best = std::move(plan);
    return moving == 0;
  };
  if (node.edge) {
    consider(order.front());
  } else if (!order.empty() &&
             graph.variables[node.variables.back()].isRemade) {
    return follow(node, shardings, order.front());
  } else if (!consider(order) && !node.rule.factors.empty()) {
    // If no operand has to give up an axis, follow the operands whatever the
    // estimate says. That is what the author of the annotations expects.
    Plan agreed =
        follow(node, shardings, llvm::to_vector(llvm::reverse(order)));
    if (keepsOperands(node, agreed, shardings)) {
      best.reset();
      consider(llvm::to_vector(llvm::reverse(order)));
      return best.value_or(agreed);
    }
    consider(order.front());
    // Rotations and their reversals give every order of three tensors, and some
    // of the orders of more.
    constexpr size_t maxRotations = 4;
    for (size_t i = 0; i < std::min(order.size(), maxRotations); ++i) {
      consider(llvm::to_vector(llvm::reverse(order)));
      std::ranges::rotate(order, order.begin() + 1);
      consider(order);
    }
  }
  return best.value_or(Plan());
}

/// How many products would share one resharded copy of a variable that `node`
/// reads, as the projections of queries, keys and values do.
static double sharersOf(const Graph &graph, const Node &node, size_t variable) {
  auto isSharer = [&](size_t number) {
    const Node &other = graph.nodes[number];
    return isContraction(other.op) && other.variables.back() != variable &&
           std::cmp_less_equal(std::abs(&other - &node), maxReuseNodes);
  };
  if (!isContraction(node.op))
    return 1;
  return static_cast<double>(
      llvm::count_if(graph.variables[variable].nodes, isSharer));
}

double CostModel::moveCycles(const Node &node, const Plan &plan,
                             const Shardings &shardings) const {
  Axes partial = plan.partialAxes(node);
  double cycles = 0;
  for (auto [tensor, variable] : llvm::enumerate(node.variables)) {
    Sharding used = plan.shardingOf(node, tensor);
    if (tensor >= node.operandCount)
      cycles += moveCycles(variable, used, partial, shardings[variable]) /
                (partial.empty() ? 1 : graph.variables[variable].summands);
    else if (!graph.variables[variable].isRemade)
      cycles += moveCycles(variable, shardings[variable], {}, used) /
                sharersOf(graph, node, variable);
  }
  return cycles;
}

double CostModel::moveCycles(size_t variable, Sharding from,
                             const Axes &partial, const Sharding &to) const {
  using kernel::Pattern;
  constexpr std::array patterns = {Pattern::ReduceScatter, Pattern::AllReduce,
                                   Pattern::AllToAll, Pattern::AllGather};
  if (partial.empty() && from == to)
    return 0;
  double cycles = 0;
  for (const Move &move : planMoves(graph.mesh, graph.variables[variable].shape,
                                    from, partial, to)) {
    int64_t before = graph.bytesOf(variable, from);
    move.applyTo(from);
    int64_t after = graph.bytesOf(variable, from);
    if (move.kind == Move::Slice)
      cycles += kernelStartCyclesOf(target) + copyCyclesOf(target, after);
    else
      cycles += LinkCost(target, graph.mesh.groupsOf(move.axes))
                    .choose(patterns[move.kind - Move::ReduceScatter],
                            std::max(before, after))
                    .cycles;
  }
  constexpr double exposedShare = 0.6;
  return graph.variables[variable].isEarly ? exposedShare * cycles : cycles;
}

double CostModel::workCycles(const Node &node, const Plan &plan) const {
  SmallVector<Shape, 3> parts;
  for (auto [tensor, variable] : llvm::enumerate(node.variables))
    parts.push_back(graph.mesh.partOf(graph.variables[variable].shape,
                                      plan.shardingOf(node, tensor)));
  if (!node.edge)
    return workCyclesOf(target, node.op, node.rule, parts);
  // Edges cost nothing, except that the entry's results must be written to
  // memory. They count as a read too, because a result is usually the new value
  // of an argument of the same size.
  if (!isa<func::ReturnOp>(node.op))
    return 0;
  return copyCyclesOf(target,
                      productOf(parts.front()) *
                          graph.variables[node.variables.front()].elementBytes);
}

double CostModel::cyclesOf(const Shardings &shardings) const {
  double cycles = 0;
  for (const Node &node : graph.nodes)
    cycles += plan(node, shardings).cycles;
  return cycles;
}

int64_t CostModel::excessBytes(const Shardings &shardings) const {
  // A tensor that lives for fewer nodes than this is likely to be fused away.
  constexpr size_t leastLifeNodes = 16;
  constexpr double usableShare = 0.9;
  std::vector<int64_t> growth(graph.nodes.size() + 1);
  int64_t donated = 0, returned = 0, bytes = 0;
  for (auto [i, argument] : llvm::enumerate(graph.arguments)) {
    int64_t own = graph.bytesOf(argument, shardings[argument]);
    bytes += own;
    if (func::FuncOp entry = graph.entry; entry.getArgAttr(i, attr::donated))
      donated += own;
  }
  for (size_t result : graph.results)
    returned += graph.bytesOf(result, shardings[result]);
  bytes += std::max<int64_t>(returned - donated, 0);
  for (auto [number, variable] : llvm::enumerate(graph.variables)) {
    if (variable.isRemade || variable.nodes.empty() ||
        number < graph.arguments.size())
      continue;
    size_t first = variable.nodes.front(), last = variable.nodes.back();
    if (last - first < leastLifeNodes ||
        isa<func::ReturnOp>(graph.nodes[last].op) ||
        (isa<ReshapeOp, TransposeOp>(graph.nodes[first].op) &&
         graph.nodes[first].variables.front() < graph.arguments.size()))
      continue;
    growth[first] += graph.bytesOf(number, shardings[number]);
    growth[last] -= graph.bytesOf(number, shardings[number]);
  }
  int64_t peak = bytes;
  for (int64_t change : growth)
    peak = std::max(peak, bytes += change);
  return std::max<int64_t>(
      peak - std::llround(usableShare * static_cast<double>(target.hbmBytes())),
      0);
}

} // namespace tpuc::shard
