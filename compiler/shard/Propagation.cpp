#include "compiler/shard/Propagation.h"

#include "compiler/shard/WorkCost.h"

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

int64_t sizeOf(const Graph &graph, size_t variable) {
  return productOf(graph.variables[variable].shape);
}

/// Calls `visit(tensor, dim)` for each dimension that is tied to `factor`.
void forEachTied(const Node &node, int64_t factor,
                 function_ref<void(size_t, size_t)> visit) {
  for (auto [tensor, ties] : llvm::enumerate(node.rule.ties))
    if (const auto *dim = llvm::find(ties, factor); dim != ties.end())
      visit(tensor, dim - ties.begin());
}

/// Calls `visit(node, tensor)` for each place where an op ties the dimension.
void forEachTie(const Graph &graph, size_t variable, size_t dim,
                function_ref<void(const Node &, size_t)> visit) {
  for (size_t number : graph.variables[variable].nodes) {
    const Node &node = graph.nodes[number];
    for (auto [tensor, own] : llvm::enumerate(node.variables))
      if (own == variable && node.rule.ties[tensor][dim] >= 0)
        visit(node, tensor);
  }
}

/// Whether the tensor has the same extent in another dimension, and a softmax
/// runs along this one, in the tensor itself or in one close to it. Those are
/// the keys of attention's scores, or of their mask.
bool countsKeys(const Graph &graph, size_t variable, size_t dim) {
  constexpr size_t maxVisited = 64;
  ArrayRef<int64_t> shape = graph.variables[variable].shape;
  if (llvm::count(shape, shape[dim]) < 2)
    return false;
  llvm::SetVector<std::pair<size_t, size_t>> visited;
  visited.insert({variable, dim});
  bool isFound = false;
  for (size_t i = 0; i < std::min(visited.size(), maxVisited) && !isFound;
       ++i) {
    auto [own, ownDim] = visited[i];
    forEachTie(graph, own, ownDim, [&](const Node &node, size_t tensor) {
      int64_t factor = node.rule.ties[tensor][ownDim];
      isFound |=
          node.rule.factors[factor].reduces && node.rule.combiner == "maximum";
      if (!isContraction(node.op))
        forEachTied(node, factor, [&](size_t other, size_t otherDim) {
          if (sizeOf(graph, node.variables[other]) >= sizeOf(graph, own))
            visited.insert({node.variables[other], otherDim});
        });
    });
  }
  return isFound;
}

/// Takes offers of axes until none is left. Their order matters only if two
/// dimensions of one tensor are offered the same axes, as the queries and the
/// keys of attention's scores are when the sequence is sharded. So an offer
/// first spreads over all neighbouring tensors of the same size, which then
/// agree. Keys come last, so that each chip has whole rows for the softmax.
class Propagator {
public:
  Propagator(const Graph &graph, Shardings &shardings, Changes &changes)
      : graph(graph), shardings(shardings), changes(changes) {}

  struct Offer {
    size_t variable, dim;
    Axes axes;
  };

  void run(Offer first) {
    pending[SameSize].push_back(std::move(first));
    for (size_t turn = 0; turn < pending.size();) {
      if (pending[turn].empty()) {
        ++turn;
        continue;
      }
      Offer offer = std::move(pending[turn].front());
      pending[turn].pop_front();
      if (extend(offer.variable, offer.dim, offer.axes))
        passOn(offer.variable, offer.dim);
      turn = 0;
    }
  }

private:
  enum Turn : uint8_t { SameSize, Other, Keys };

  /// Adds as many of the offered axes to a dimension as it can take, and
  /// returns whether it took any.
  bool extend(size_t number, size_t dim, const Axes &offer) {
    const Variable &variable = graph.variables[number];
    Axes &axes = shardings[number][dim];
    if (offer.size() <= axes.size() || !startsWith(offer, axes))
      return false;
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
    int64_t unit = std::gcd(variable.isEven ? variable.shape[dim] : 0,
                            gcdOf(variable.segments[dim]));
    while (unit % graph.mesh.countOf(grown) != 0)
      grown.pop_back();
    if (grown.size() <= axes.size())
      return false;
    changes.try_emplace(number, shardings[number]);
    axes = grown;
    return true;
  }

  /// Offers a dimension's axes to every dimension that some op ties to it.
  void passOn(size_t variable, size_t dim) {
    forEachTie(graph, variable, dim, [&](const Node &node, size_t tensor) {
      Axes offer = offerOf(graph, shardings, node, tensor, dim);
      forEachTied(
          node, node.rule.ties[tensor][dim], [&](size_t to, size_t toDim) {
            size_t other = node.variables[to];
            Axes axes = node.prefixOf(to, toDim);
            axes.append(offer);
            if (axes.size() <= shardings[other][toDim].size())
              return;
            Turn turn = !isContraction(node.op) &&
                                sizeOf(graph, other) == sizeOf(graph, variable)
                            ? SameSize
                        : countsKeys(graph, other, toDim) ? Keys
                                                          : Other;
            pending[turn].push_back({other, toDim, std::move(axes)});
          });
    });
  }

  const Graph &graph;
  Shardings &shardings;
  Changes &changes;
  std::array<std::deque<Offer>, Keys + 1> pending;
};

} // namespace

void propagate(const Graph &graph, Shardings &shardings, size_t variable,
               size_t dim, const Axes &axes, Changes &changes) {
  Propagator(graph, shardings, changes).run({variable, dim, axes});
}

} // namespace tpuc::shard
