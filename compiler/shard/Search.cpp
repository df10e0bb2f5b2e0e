/// Automatic sharding is a greedy search over seeds. A seed shards one
/// dimension of one argument, and is then propagated as if the user had
/// annotated it. There are only as many seeds as the arguments have dimensions,
/// so no solver is needed.
///
/// Take an MLP with the input x[batch, d], and in each layer the weights w1[d,
/// h] and w2[h, d]. Its useful seeds are these:
///
///   seed             spreads to              which is
///   batch of x       every activation        data parallelism
///   h of one w1      that layer, and w2      tensor parallelism there
///
/// The search tries each seed alone, sorts the seeds by the cycles that they
/// save, and then applies each one that still saves cycles. Here the batch seed
/// is likely to save the most, since it touches every op. But once it has taken
/// the axes, the layers' seeds cannot use them, although together they might
/// save more. So the search is repeated with such far-reaching seeds moved to
/// the end, and the best outcome wins.
///
/// All this is done for the whole mesh, and again for each way of dividing the
/// pod's axes between two kinds of parallelism. An outcome that does not fit in
/// HBM gets its largest arguments fully sharded before it is compared.

#include "compiler/shard/Search.h"

#include "compiler/shard/Propagation.h"

#include <set>

namespace tpuc::shard {
namespace {

constexpr size_t maxOrders = 12;

/// Keeps the best of the candidates that it is shown. That is the fastest one
/// that fits in HBM or, if none fits, the one that exceeds it least.
class Best {
public:
  explicit Best(const CostModel &costs) : costs(costs) {}

  void consider(const Shardings &candidate) {
    std::pair<int64_t, double> own = {costs.excessBytes(candidate),
                                      costs.cyclesOf(candidate)};
    if (own < score) {
      score = own;
      shardings = candidate;
    }
  }

  Shardings shardings;

private:
  const CostModel &costs;
  std::pair<int64_t, double> score = {INT64_MAX, 0};
};

/// The greedy search for one set of mesh axes.
class Greedy {
public:
  Greedy(const Graph &graph, const CostModel &costs, const Shardings &start,
         const Axes &axes)
      : graph(graph), costs(costs), start(start), axes(axes) {
    for (const Node &node : graph.nodes)
      startCycles.push_back(costs.plan(node, start).cycles);
    survey();
  }

  /// Returns the outcomes of several orders of the seeds. The first order is by
  /// gain. Each further one moves another far-reaching seed to the end, which
  /// is one that touches more than a quarter of the nodes.
  SmallVector<Shardings> outcomes() {
    constexpr size_t maxDeferred = 3;
    SmallVector<Shardings> all = {run()};
    std::vector<double> rival = cycles;
    auto *end = seeds.end();
    while (all.size() <= maxDeferred) {
      auto *far = std::find_if(seeds.begin(), end, [&](const Seed &seed) {
        return 4 * seed.reach > graph.nodes.size();
      });
      if (far == end)
        break;
      std::rotate(far, far + 1, end--);
      all.push_back(run());
    }
    // Finally try a mixture: a seed that was not deferred is applied only if
    // the ops that it touches get faster than they were in the first outcome.
    all.push_back(run(&rival, end - seeds.begin()));
    all.erase(llvm::unique(all), all.end());
    return all;
  }

private:
  struct Seed {
    size_t variable, dim;
    double gain = 0;
    /// The number of nodes that the seed touches when it is applied alone.
    size_t reach = 0;
  };
  /// What applying one seed changed, and the new cycles of the nodes it
  /// touched.
  struct Trial {
    Changes changes;
    llvm::MapVector<size_t, double> cycles;

    double gainOver(ArrayRef<double> before) const {
      double gain = 0;
      for (auto [node, after] : cycles)
        gain += before[node] - after;
      return gain;
    }
  };

  Trial attempt(const Seed &seed) {
    Trial trial;
    Axes grown = shardings[seed.variable][seed.dim];
    grown.append(axes);
    if (graph.mesh.countOf(grown) <=
        graph.variables[seed.variable].shape[seed.dim])
      propagate(graph, shardings, seed.variable, seed.dim, grown,
                trial.changes);
    for (size_t variable : llvm::make_first_range(trial.changes))
      for (size_t node : graph.variables[variable].nodes)
        if (auto [entry, isNew] = trial.cycles.try_emplace(node); isNew)
          entry->second = costs.plan(graph.nodes[node], shardings).cycles;
    return trial;
  }

  void undo(const Trial &trial) {
    for (const auto &[variable, before] : trial.changes)
      shardings[variable] = before;
  }

  /// Lists the seeds that save cycles when applied alone, the best first. A
  /// dimension that an earlier seed spreads to is skipped, because it would
  /// give the same sharding.
  void survey() {
    shardings = start;
    std::set<std::pair<size_t, size_t>> reached;
    for (size_t variable : graph.arguments) {
      for (size_t dim = 0; dim < start[variable].size(); ++dim) {
        if (reached.contains({variable, dim}))
          continue;
        Trial trial = attempt({variable, dim});
        for (const auto &[other, before] : trial.changes)
          for (size_t i = 0;
               i < before.size() && other < graph.arguments.size(); ++i)
            if (before[i] != shardings[other][i])
              reached.insert({other, i});
        if (double gain = trial.gainOver(startCycles); gain > 0)
          seeds.push_back({variable, dim, gain, trial.cycles.size()});
        undo(trial);
      }
    }
    std::ranges::stable_sort(seeds, std::greater(), &Seed::gain);
  }

  /// Applies the seeds in order, and keeps each one that saves cycles. The
  /// first `challengers` seeds must also beat the cycles for each node in
  /// `rival`.
  Shardings run(const std::vector<double> *rival = nullptr,
                size_t challengers = 0) {
    shardings = start;
    cycles = startCycles;
    for (auto [number, seed] : llvm::enumerate(seeds)) {
      Trial trial = attempt(seed);
      if (trial.gainOver(cycles) <= 0 ||
          (number < challengers && trial.gainOver(*rival) <= 0)) {
        undo(trial);
        continue;
      }
      for (auto [node, after] : trial.cycles)
        cycles[node] = after;
    }
    return shardings;
  }

  const Graph &graph;
  const CostModel &costs;
  const Shardings &start;
  Axes axes;
  SmallVector<Seed> seeds;
  Shardings shardings;
  /// The estimated cycles of each node, before any seed and at present.
  std::vector<double> startCycles, cycles;
};

/// Shards arguments along all unused axes, the largest arguments first, until
/// the program fits in HBM.
Shardings fitIntoHbm(const Graph &graph, const CostModel &costs,
                     Shardings shardings) {
  std::map<int64_t, SmallVector<size_t>, std::greater<>> bySize;
  for (size_t argument : graph.arguments)
    bySize[graph.bytesOf(argument, shardings[argument])].push_back(argument);
  for (ArrayRef<size_t> arguments : llvm::make_second_range(bySize)) {
    if (costs.excessBytes(shardings) == 0)
      break;
    for (size_t argument : arguments) {
      for (auto [dim, extent] :
           llvm::enumerate(graph.variables[argument].shape)) {
        Axes axes = shardings[argument][dim];
        for (uint8_t axis : graph.mesh.all())
          if (!has(setOf(shardings[argument]), axis))
            axes.push_back(axis);
        Changes changes;
        if (extent % graph.mesh.countOf(axes) == 0 ||
            dim + 1 == shardings[argument].size())
          propagate(graph, shardings, argument, dim, axes, changes);
      }
    }
  }
  return shardings;
}

} // namespace

Shardings followAnnotations(const Graph &graph, const CostModel &costs) {
  using Wish = std::pair<size_t, const Sharding *>;
  std::map<std::pair<Shape, Sharding>, SmallVector<Wish>> alike;
  auto add = [&](size_t variable, const Sharding &sharding) {
    if (setOf(sharding) != 0)
      alike[{graph.variables[variable].shape, sharding}].emplace_back(
          variable, &sharding);
  };
  for (auto [number, variable] : llvm::enumerate(graph.variables))
    add(number, variable.wish.sharding);
  for (const Node &node : graph.nodes)
    if (node.edge && node.outer == 0)
      add(node.variables.front(), node.manual);
  // Annotations with the same shape and sharding form a kind. Weights repeat
  // from layer to layer, so the rarest kind is probably the input data, and it
  // goes first. Each further order moves one other kind to the front.
  auto kinds = llvm::to_vector(llvm::make_second_range(alike));
  std::ranges::stable_sort(kinds, {},
                           [](ArrayRef<Wish> kind) { return kind.size(); });

  // Propagates all annotations. Those of dimensions that are sharded in `late`
  // wait until all others have spread.
  Best best(costs);
  auto consider = [&](size_t first, const Shardings &late) {
    Shardings shardings = graph.unsplit();
    Changes changes;
    for (bool isLate : {false, true})
      for (size_t i = 0; i < kinds.size(); ++i)
        for (auto [variable, wished] :
             kinds[i == 0 ? first : i - (i <= first ? 1 : 0)])
          for (auto [dim, axes] : llvm::enumerate(*wished))
            if (late[variable][dim].empty() != isLate)
              propagate(graph, shardings, variable, dim, axes, changes);
    best.consider(shardings);
  };
  Shardings none = graph.unsplit();
  for (size_t first = 0; first < std::clamp<size_t>(kinds.size(), 1, maxOrders);
       ++first)
    consider(first, none);

  // A sequence may be sharded along the same axes as the heads and the hidden
  // units are, and then only between the layers that use those. So each
  // dimension that runs through much of the graph is also tried last.
  std::set<std::pair<size_t, size_t>> tried;
  for (ArrayRef<Wish> kind : ArrayRef(kinds).take_front(maxOrders)) {
    auto [variable, wished] = kind.front();
    for (auto [dim, axes] : llvm::enumerate(*wished)) {
      if (axes.empty() || tried.contains({variable, dim}))
        continue;
      Shardings alone = none;
      Changes changes;
      propagate(graph, alone, variable, dim, axes, changes);
      for (size_t reached : llvm::make_first_range(changes))
        for (auto [other, own] : llvm::enumerate(alone[reached]))
          if (!own.empty())
            tried.emplace(reached, other);
      if (3 * changes.size() > graph.variables.size())
        consider(0, alone);
    }
  }
  return best.shardings;
}

Shardings shardAutomatically(const Graph &graph, const CostModel &costs,
                             const Shardings &given) {
  const Mesh &mesh = graph.mesh;
  Best best(costs);
  auto finish = [&](const Shardings &start, const Axes &axes) {
    for (const Shardings &outcome :
         Greedy(graph, costs, start, axes).outcomes())
      best.consider(fitIntoHbm(graph, costs, outcome));
  };
  finish(given, mesh.all());

  // Combine two kinds of parallelism: search along one axis of the pod and then
  // along the remaining ones, and the other way around.
  std::set<Axes> tried = {mesh.all(), {}};
  for (int axis = 0; axis < tpusim::maxAxes; ++axis) {
    Axes along =
        mesh.find({mesh.topology.strideOf(axis), mesh.topology.extents[axis]})
            .value_or(Axes());
    Axes across = mesh.all();
    llvm::erase_if(across,
                   [&](uint8_t digit) { return has(setOf(along), digit); });
    for (const auto &[first, second] :
         {std::pair(along, across), std::pair(across, along)})
      if (tried.insert(first).second)
        for (const Shardings &outcome :
             Greedy(graph, costs, given, first).outcomes())
          finish(outcome, second);
  }
  return best.shardings;
}

StringRef parallelismOf(const Graph &graph, const CostModel &costs,
                        const Shardings &shardings, size_t argument) {
  AxisSet stored = setOf(shardings[argument]);
  if (stored == 0)
    return "replicated";
  // Follow the argument forward to the first matmul or gather that reads it. If
  // some op on the way needs it gathered, it is only stored in shards.
  constexpr size_t maxVisited = 64;
  llvm::SetVector<size_t> visited;
  visited.insert(argument);
  for (size_t i = 0; i < std::min(visited.size(), maxVisited); ++i) {
    for (size_t number : graph.variables[visited[i]].nodes) {
      const Node &node = graph.nodes[number];
      size_t tensor =
          llvm::find(node.variables, visited[i]) - node.variables.begin();
      if (tensor >= node.operandCount)
        continue;
      AxisSet used =
          setOf(costs.plan(node, shardings).shardingOf(node, tensor));
      if ((stored & ~used) != 0 &&
          !graph.variables[node.variables.back()].isRemade)
        return "fully sharded";
      bool looksUp = isa<stablehlo::GatherOp>(node.op);
      if (looksUp || isContraction(node.op)) {
        bool isWeight = tensor == (looksUp ? 0 : 1);
        for (auto [dim, factor] : llvm::enumerate(node.rule.ties[tensor]))
          isWeight |= factor >= 0 && node.rule.factors[factor].reduces &&
                      (setOf(shardings[visited[i]][dim]) & stored) != 0;
        return isWeight ? "tensor" : "data";
      }
      if (node.operandCount < node.variables.size())
        visited.insert(node.variables.back());
    }
  }
  return "split";
}

} // namespace tpuc::shard
