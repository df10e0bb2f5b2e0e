#pragma once

#include "compiler/shard/Timeline.h"

namespace tpuc::shard {

/// A way to cut a tensor into strips. The dimension consists of `groups` equal
/// ranges, and each strip has its share of every range. There is one group,
/// unless the dimension is gathered from chips or scattered to them. With two
/// groups and two strips, the dimension runs through the strips as 0 1 0 1.
struct Cut {
  int64_t dim = -1; ///< The tensor is used whole if this is -1.
  int64_t groups = 1;

  explicit operator bool() const { return dim >= 0; }
  auto operator<=>(const Cut &) const = default;
};

/// A connected set of ops of one basic block, which can all run strip by strip,
/// because each strip of a result depends on only that strip of the operands.
class Strips {
public:
  /// Starts from a collective whose operand is cut along `dim`, and takes in
  /// the ops that are connected to it along that dimension. It crosses at most
  /// `reach` products on the way from one collective to the next.
  Strips(TaskCosts &costs, Operation *collective, int64_t dim, int64_t count,
         int64_t reach);

  /// The ops, in their order in the basic block. There are none if no product
  /// was found.
  ArrayRef<Operation *> members() const { return ordered; }
  /// The dimension along which a member's first operand is cut, or -1.
  int64_t dimOf(Operation *member) const { return cuts.at(member).front().dim; }

  /// The tasks of `ops` as `rewrite` would leave them. They must be
  /// consecutive, and include the members.
  std::vector<Task> tasksOf(ArrayRef<Operation *> ops) const;
  /// Replaces each member by one op for each strip.
  void rewrite() const;

private:
  /// How an op's operands and then its results are cut.
  using Cuts = SmallVector<Cut, 3>;
  /// The steps of the rewritten ops, in order. `next` is the op before which a
  /// step belongs.
  struct Visitor {
    function_ref<void(Operation *member, int64_t strip, Operation *next)> strip;
    function_ref<void(Value result, Operation *next)> join;
    function_ref<void(Operation *op)> other;
  };

  std::optional<Cuts> follow(Operation *op, size_t tensor, Cut cut) const;
  void grow(Operation *collective, Cuts first, int64_t reach);
  void trim();
  /// How a member's result is cut. Other values are not.
  Cut cutOf(Value value) const;
  /// Whether the operand is read in the strips in which it is produced.
  bool passesStrips(OpOperand &use) const;
  bool isJoined(Value result) const;
  Shape stripShapeOf(Value tensor, Cut cut) const;
  void walk(ArrayRef<Operation *> ops, const Visitor &visitor) const;

  TaskCosts &costs;
  int64_t count;
  DenseMap<Operation *, Cuts> cuts;
  SmallVector<Operation *> ordered;
};

} // namespace tpuc::shard
