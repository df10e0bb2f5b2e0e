#include "compiler/shard/Search.h"

#include "compiler/shard/Propagation.h"

#include <set>

namespace tpuc::shard {
namespace {

constexpr size_t maxOrders = 12;

/// Of the shardings that it is shown, keeps the fastest that fits.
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

/// Shares out work along one set of axes. A seed splits one dimension of an
/// argument, and what that spreads to follows: the batch gives data
/// parallelism, and a layer's hidden dimension gives tensor parallelism there.
class Greedy {
public:
  Greedy(const Graph &graph, const CostModel &costs, const Shardings &start,
         const Axes &axes)
      : graph(graph), costs(costs), start(start), axes(axes) {
    for (const Node &node : graph.nodes)
      startCycles.push_back(costs.plan(node, start).cycles);
    survey();
  }

  /// A seed that reaches far shuts out many small ones, which together may be
  /// better. So each in turn is left for last.
  SmallVector<Shardings> outcomes() {
    constexpr size_t maxDeferred = 3;
    SmallVector<Shardings> all = {run()};
    std::vector<double> rival = cycles;
    auto *end = seeds.end();
    while (all.size() <= maxDeferred && end != seeds.begin() &&
           llvm::any_of(llvm::make_range(seeds.begin(), end),
                        [&](const Seed &s) { return reachesFar(s); })) {
      auto *far = std::find_if(seeds.begin(), end,
                               [&](const Seed &s) { return reachesFar(s); });
      std::rotate(far, far + 1, end--);
      all.push_back(run());
    }
    // Layer by layer, whichever is better of those and the first outcome.
    all.push_back(run(&rival, end - seeds.begin()));
    all.erase(llvm::unique(all), all.end());
    return all;
  }

private:
  struct Seed {
    size_t variable, dim;
    double gain = 0;
    size_t reach = 0;
  };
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

  bool reachesFar(const Seed &seed) const {
    return 4 * seed.reach > graph.nodes.size();
  }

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

  /// Lists the seeds that gain, the best first, and none that another reaches.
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

  /// The first `challengers` seeds have to beat `rival` too.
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
  /// Of each node.
  std::vector<double> startCycles, cycles;
};

/// Shards the largest arguments fully, until all fits.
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
  // Layers repeat, so what is rare is likely to be the data.
  auto kinds = llvm::to_vector(llvm::make_second_range(alike));
  std::ranges::stable_sort(kinds, {},
                           [](ArrayRef<Wish> kind) { return kind.size(); });

  Best best(costs);
  for (size_t first = 0; first < std::clamp<size_t>(kinds.size(), 1, maxOrders);
       ++first) {
    Shardings shardings = graph.unsplit();
    Changes changes;
    for (size_t i = 0; i < kinds.size(); ++i)
      for (auto [variable, wished] :
           kinds[i == 0 ? first : i - (i <= first ? 1 : 0)])
        for (auto [dim, axes] : llvm::enumerate(*wished))
          propagate(graph, shardings, variable, dim, axes, changes);
    best.consider(shardings);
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

  // Two kinds of parallelism: one along an axis of the pod, and one across it.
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
  // Goes forward to the first product or look-up that takes it.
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
