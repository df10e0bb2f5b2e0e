#include "compiler/codegen/ScalarRegisters.h"

#include "compiler/ir/Tpu.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <set>

namespace tpuc {
namespace {

constexpr double assumedTrips = 4;

struct Interval {
  Value value;
  int64_t first, last;
  /// How often the value is accessed, if each loop makes a few trips.
  double accesses = 1;
};

/// Numbers each op on entry and again after its regions.
class Liveness {
public:
  explicit Liveness(func::FuncOp function) {
    for (Value argument : function.getArguments())
      define(argument, 0);
    number(function.front());
    function.walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        use(tpu::skipRetypes(operand), op);
    });
  }

  /// In the order of their starts.
  SmallVector<Interval> intervals;
  /// The arguments that share a slot with a loop's result.
  SmallVector<std::pair<Value, Value>> aliases;

  bool outlivesCall(const Interval &interval) const {
    const int64_t *call = llvm::upper_bound(calls, interval.first);
    return call != calls.end() && *call < interval.last;
  }

private:
  void alias(ValueRange arguments, ValueRange results) {
    for (auto [argument, result] : llvm::zip(arguments, results)) {
      indexOf[argument] = indexOf.lookup(result);
      aliases.emplace_back(argument, result);
    }
  }

  void define(Value value, int64_t position) {
    indexOf[value] = intervals.size();
    intervals.push_back({value, position, position});
  }

  void number(Block &block) {
    for (Operation &op : block) {
      int64_t entry = ++clock;
      size_t firstDefined = intervals.size();
      if (!isa<arith::ConstantOp, tpu::RetypeOp>(op))
        for (Value result : op.getResults())
          define(result, entry);
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        define(loop.getInductionVar(), entry);
        alias(loop.getRegionIterArgs(), op.getResults());
      } else if (auto open = dyn_cast<scf::WhileOp>(op)) {
        for (Value argument : open.getBeforeArguments())
          define(argument, entry);
        alias(open.getAfterArguments(), op.getResults());
      } else if (isa<kernel::InvokeOp>(op)) {
        calls.push_back(entry);
      }
      size_t endOfDefined = intervals.size();
      if (!isa<tpu::VectorLoopOp>(op))
        for (Region &region : op.getRegions())
          for (Block &inner : region)
            number(inner);
      exitOf[&op] = op.getNumRegions() > 0 ? ++clock : entry;
      for (size_t i = firstDefined; i < endOfDefined; ++i)
        intervals[i].last = exitOf[&op];
    }
  }

  /// A value lives through every loop that uses it and does not define it, and
  /// a vector loop reads all its scalars at once.
  void use(Value value, Operation *user) {
    auto found = indexOf.find(value);
    if (found == indexOf.end())
      return;
    Operation *end = user;
    for (Operation *op = user; op != value.getParentRegion()->getParentOp();
         op = op->getParentOp())
      if (isa<scf::ForOp, scf::WhileOp, tpu::VectorLoopOp>(op))
        end = op;
    double trips = 1;
    for (Operation *op = user->getParentOp(); op; op = op->getParentOp())
      trips *= isa<scf::ForOp, scf::WhileOp>(op) ? assumedTrips : 1;
    Interval &interval = intervals[found->second];
    interval.accesses += trips;
    interval.last = std::max(interval.last, exitOf[end]);
  }

  int64_t clock = 0;
  Shape calls;
  DenseMap<Value, size_t> indexOf;
  DenseMap<Operation *, int64_t> exitOf;
};

} // namespace

ScalarRegisters::ScalarRegisters(func::FuncOp function, int64_t calleeSlots) {
  Liveness liveness(function);
  std::set<int64_t> free;
  std::multimap<int64_t, int64_t> slotsByEnd;
  for (const Interval &interval : liveness.intervals) {
    // An instruction reads before it writes, so its result may take the slot
    // of an operand that dies there. Arguments all start at 0.
    while (!slotsByEnd.empty() && interval.first > 0 &&
           slotsByEnd.begin()->first <= interval.first) {
      free.insert(slotsByEnd.begin()->second);
      slotsByEnd.erase(slotsByEnd.begin());
    }
    int64_t least = liveness.outlivesCall(interval) ? calleeSlots : 0;
    while (free.lower_bound(least) == free.end())
      free.insert(slotCount++);
    int64_t slot = free.extract(free.lower_bound(least)).value();
    slots[interval.value] = slot;
    slotsByEnd.emplace(interval.last, slot);
  }
  // Where some slots must spill, the busiest ones become the registers.
  if (isSpilled(slotCount - 1)) {
    int64_t fixed = std::min(
        slotCount, std::max<int64_t>(function.getNumArguments(), calleeSlots));
    std::vector<double> accesses(slotCount);
    for (const Interval &interval : liveness.intervals)
      accesses[slots[interval.value]] += interval.accesses;
    Shape busiestFirst = llvm::to_vector(llvm::seq(slotCount));
    std::stable_sort(
        busiestFirst.begin() + fixed, busiestFirst.end(),
        [&](int64_t a, int64_t b) { return accesses[a] > accesses[b]; });
    Shape renumbered = invertPermutationVector(busiestFirst);
    for (auto &[value, slot] : slots)
      slot = renumbered[slot];
  }
  for (auto [argument, result] : liveness.aliases)
    slots[argument] = slots.lookup(result);
}

} // namespace tpuc
