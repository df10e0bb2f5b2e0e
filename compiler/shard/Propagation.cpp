#include "compiler/shard/Propagation.h"

#include <deque>

namespace tpuc::shard {

Axes offerOf(const Graph &graph, const Shardings &shardings, const Node &node,
             size_t tensor, size_t dim) {
  const Axes &axes = shardings[node.variables[tensor]][dim];
  const Axes &prefix = node.prefixOf(tensor, dim);
  if (axes.empty() || !startsWith(axes, prefix))
    return {};
  Axes offer(axes.begin() + prefix.size(), axes.end());
  const Rule::Factor &factor = node.rule.factors[node.rule.ties[tensor][dim]];
  while (factor.mustDivide && factor.size % graph.mesh.countOf(offer) != 0)
    offer.pop_back();
  return offer;
}

namespace {

class Propagator {
public:
  Propagator(const Graph &graph, Shardings &shardings, Changes &changes)
      : graph(graph), shardings(shardings), changes(changes) {}

  /// Adds as many of the offered axes to a dimension as it can take. If it
  /// takes any, the dimension is queued to pass them on.
  void extend(size_t number, size_t dim, const Axes &offer) {
    const Variable &variable = graph.variables[number];
    Axes &axes = shardings[number][dim];
    if (offer.size() <= axes.size() || !startsWith(offer, axes))
      return;
    const Axes &wished = variable.wish.sharding[dim];
    AxisSet taken = setOf(shardings[number]) | setOf(variable.wish.sharding) |
                    variable.wish.replicated;
    // The user's axes come first and in order. Further axes are allowed only if
    // the annotation leaves the dimension open, and the tensor does not use
    // them.
    Axes grown = axes;
    for (uint8_t axis : ArrayRef(offer).drop_front(axes.size())) {
      if (grown.size() < wished.size()
              ? wished[grown.size()] != axis
              : !variable.wish.isOpen[dim] || has(taken, axis))
        break;
      grown.push_back(axis);
    }
    while (variable.isEven &&
           variable.shape[dim] % graph.mesh.countOf(grown) != 0)
      grown.pop_back();
    if (grown.size() <= axes.size())
      return;
    changes.try_emplace(number, shardings[number]);
    axes = grown;
    pending.emplace_back(number, dim);
  }

  /// Offers the sharding of each queued dimension to the ops that touch it,
  /// breadth first.
  void run() {
    for (; !pending.empty(); pending.pop_front()) {
      auto [variable, dim] = pending.front();
      for (size_t number : graph.variables[variable].nodes) {
        const Node &node = graph.nodes[number];
        for (auto [tensor, own] : llvm::enumerate(node.variables))
          if (own == variable && node.rule.ties[tensor][dim] >= 0)
            spread(node, node.rule.ties[tensor][dim],
                   offerOf(graph, shardings, node, tensor, dim));
      }
    }
  }

private:
  /// Offers axes to every dimension that the node ties to `factor`.
  void spread(const Node &node, int64_t factor, const Axes &offer) {
    for (auto [tensor, ties] : llvm::enumerate(node.rule.ties)) {
      size_t dim = llvm::find(ties, factor) - ties.begin();
      if (dim == ties.size())
        continue;
      Axes axes = node.prefixOf(tensor, dim);
      axes.append(offer);
      extend(node.variables[tensor], dim, axes);
    }
  }

  const Graph &graph;
  Shardings &shardings;
  Changes &changes;
  std::deque<std::pair<size_t, size_t>> pending;
};

} // namespace

void propagate(const Graph &graph, Shardings &shardings, size_t variable,
               size_t dim, const Axes &axes, Changes &changes) {
  Propagator propagator(graph, shardings, changes);
  propagator.extend(variable, dim, axes);
  propagator.run();
}

} // namespace tpuc::shard
