/// Overlaps collectives with the products that feed or consume them.
///
/// In `y = all_reduce(x @ w)`, the links are idle during the product, and the
/// cores during the collective. Cut into two strips of rows, the two overlap:
///
///   cores   x0 @ w   x1 @ w
///   links            all_reduce   all_reduce
///
/// The strips need not end there. Under tensor parallelism, they run on through
/// the residual sum, the norm and the next products, so that one strip computes
/// a whole MLP while the other is being reduced. Strips.h finds such a set of
/// ops, and `overlap-collectives` later orders their kernels.
///
/// Strips have a price: each reads the weights again, each collective has its
/// latency, and tensors must be joined for the ops that need them whole. So
/// this pass starts only from collectives that the cores would wait for, tries
/// several cuts for each, and takes the one whose Timeline is the shortest.

#include "compiler/collectives/ProcessGrid.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"
#include "compiler/shard/Strips.h"

#include <set>

namespace tpuc {
#define GEN_PASS_DEF_STRIPMINECOLLECTIVES
#include "compiler/ir/Passes.h.inc"

namespace shard {
namespace {

constexpr int64_t stripCounts[] = {2, 3, 4, 8};
/// How many ops before and after the strips are part of their estimate.
constexpr int contextOps = 256;
/// The estimates are rough, so strips must save at least this share of the time
/// of the ops that they replace.
constexpr double leastGain = 0.05;

class StripMiner {
public:
  StripMiner(TaskCosts &costs, Block &block) : costs(costs), block(block) {}

  void run() {
    auto ops =
        llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
    std::vector<Task> tasks = costs.tasksOf(ops);
    Timeline timeline(tasks);
    for (auto [op, task, wait] : llvm::zip(ops, tasks, timeline.waits)) {
      if (replaced.contains(op) || wait <= leastGain * task.cycles)
        continue;
      if (timeline.linkCycles > (1 - leastGain) * timeline.cycles)
        decline(op, "the links are busy nearly all the time");
      else if (wait < 4 * kernelStartCyclesOf(costs.target))
        decline(op, "the wait is too short");
      else if (op->getNumOperands() == 1)
        cut(op);
    }
  }

private:
  static void decline(Operation *op, const Twine &reason) {
    explain(
        op, "overlap",
        "'" + op->getName().stripDialect() +
            "' is not cut into strips that overlap with products: " + reason);
  }

  SmallVector<Operation *> contextOf(ArrayRef<Operation *> members) const {
    Operation *first = members.front(), *end = members.back()->getNextNode();
    for (int i = 0; i < contextOps; ++i) {
      first = first == &block.front() ? first : first->getPrevNode();
      end = end == &block.back() ? end : end->getNextNode();
    }
    return llvm::to_vector(llvm::make_pointer_range(
        llvm::make_range(first->getIterator(), end->getIterator())));
  }

  /// The cycles that the strips save, beyond the margin for error.
  double gainOf(const Strips &strips) {
    SmallVector<Operation *> ops = contextOf(strips.members());
    double own = 0;
    for (Operation *member : strips.members())
      own += costs.taskOf(member).cycles;
    return Timeline(costs.tasksOf(ops)).cycles -
           Timeline(strips.tasksOf(ops)).cycles - leastGain * own;
  }

  void cut(Operation *collective) {
    std::optional<Strips> best;
    double bestGain = 0;
    bool hasProducts = false;
    for (int64_t dim :
         llvm::seq(std::ssize(shapeOf(collective->getOperand(0))))) {
      for (int64_t count : stripCounts) {
        for (int64_t reach : {int64_t{1}, INT64_MAX}) {
          if (tried.contains({collective, dim, count, reach})) {
            hasProducts = true;
            continue;
          }
          Strips strips(costs, collective, dim, count, reach);
          if (strips.members().empty())
            continue;
          hasProducts = true;
          for (Operation *member : strips.members())
            if (isCollective(member))
              tried.emplace(member, strips.dimOf(member), count, reach);
          if (double gain = gainOf(strips); gain > bestGain) {
            bestGain = gain;
            best.emplace(std::move(strips));
          }
        }
      }
    }
    if (!best)
      return decline(
          collective,
          hasProducts
              ? "by the estimate, strips cost about as much as they hide"
              : "no product shares a dimension with it that divides into "
                "strips");
    replaced.insert_range(best->members());
    best->rewrite();
  }

  TaskCosts &costs;
  Block &block;
  /// The ops that have been erased.
  DenseSet<Operation *> replaced;
  /// The cuts that were estimated as part of another collective's strips.
  std::set<std::tuple<Operation *, int64_t, int64_t, int64_t>> tried;
};

} // namespace
} // namespace shard

namespace {

struct StripMineCollectives
    : impl::StripMineCollectivesBase<StripMineCollectives> {
  void runOnEntry(func::FuncOp entry) override {
    if (!Schedule::of(entry).overlapsDependentWork)
      return;
    shard::TaskCosts costs(entry);
    for (Block *block : shard::blocksWithCollectives(entry))
      shard::StripMiner(costs, *block).run();
  }
};

} // namespace
} // namespace tpuc
