#include "compiler/shard/Resharding.h"

namespace tpuc::shard {

void Move::applyTo(Sharding &sharding) const {
  if (from >= 0)
    sharding[from].pop_back_n(axes.size());
  if (to >= 0)
    sharding[to].append(axes);
}

namespace {

/// Chooses moves greedily, until the sharding is the goal. It prefers moves
/// that shrink a chip's part (slice, reduce_scatter) to those that keep its
/// size (all_reduce, all_to_all), and gathers last, so that each collective
/// carries as little data as possible.
class MovePlanner {
public:
  MovePlanner(const Mesh &mesh, ArrayRef<int64_t> shape, const Sharding &from,
              const Axes &partial, const Sharding &goal)
      : now(from), partial(partial), goal(goal) {
    for (auto [extent, a, b] : llvm::zip(shape, from, goal)) {
      bool nests = a == b || (extent % mesh.countOf(a) == 0 &&
                              extent % mesh.countOf(b) == 0);
      settled.push_back(nests ? std::ranges::mismatch(a, b).in1 - a.begin()
                              : 0);
    }
  }

  SmallVector<Move, 2> run() {
    SmallVector<Move, 2> moves;
    while (std::optional<Move> move = next()) {
      move->applyTo(now);
      if (move->to >= 0)
        settled[move->to] = std::ssize(now[move->to]);
      llvm::erase_if(
          partial, [&](uint8_t axis) { return has(setOf(move->axes), axis); });
      moves.push_back(*move);
    }
    return moves;
  }

private:
  /// The axes that a dimension has now and must give up.
  ArrayRef<uint8_t> surplusOf(int64_t dim) const {
    return ArrayRef(now[dim]).drop_front(settled[dim]);
  }
  /// The axes that a dimension still needs. It can take none of them until it
  /// has given up its surplus.
  ArrayRef<uint8_t> missingOf(int64_t dim) const {
    return surplusOf(dim).empty() ? ArrayRef(goal[dim]).drop_front(settled[dim])
                                  : ArrayRef<uint8_t>();
  }

  std::optional<Move> findSplit(Move::Kind kind, AxisSet usable) const {
    for (int64_t dim = 0; dim < std::ssize(now); ++dim)
      if (Axes axes(missingOf(dim).take_while(
              [&](uint8_t axis) { return has(usable, axis); }));
          !axes.empty())
        return Move{kind, axes, -1, dim};
    return std::nullopt;
  }

  std::optional<Move> findExchange() const {
    for (int64_t from = 0; from < std::ssize(now); ++from)
      for (int64_t to = 0; to < std::ssize(now); ++to)
        for (ArrayRef<uint8_t> axes = surplusOf(from); !axes.empty();
             axes = axes.drop_front())
          if (missingOf(to).take_front(axes.size()) == axes)
            return Move{Move::AllToAll, Axes(axes), from, to};
    return std::nullopt;
  }

  std::optional<Move> findGather(AxisSet kept) const {
    for (int64_t dim = 0; dim < std::ssize(now); ++dim) {
      ArrayRef<uint8_t> axes = surplusOf(dim);
      while ((setOf(Axes(axes)) & kept) != 0)
        axes = axes.drop_front();
      if (!axes.empty())
        return Move{Move::AllGather, Axes(axes), dim};
    }
    return std::nullopt;
  }

  std::optional<Move> next() const {
    std::optional<Move> move =
        findSplit(Move::Slice, ~(setOf(now) | setOf(partial)));
    move = move ? move : findSplit(Move::ReduceScatter, setOf(partial));
    if (!move && !partial.empty())
      return Move{Move::AllReduce, partial};
    move = move ? move : findExchange();
    // Gather first along axes that the goal does not use. That may let an
    // all_to_all move the others.
    move = move ? move : findGather(setOf(goal));
    return move ? move : findGather(0);
  }

  Sharding now;
  Axes partial;
  const Sharding &goal;
  /// For each dimension, how many of its leading axes already match the goal.
  Shape settled;
};

} // namespace

SmallVector<Move, 2> planMoves(const Mesh &mesh, ArrayRef<int64_t> shape,
                               const Sharding &from, const Axes &partial,
                               const Sharding &to) {
  return MovePlanner(mesh, shape, from, partial, to).run();
}

} // namespace tpuc::shard
