#include "compiler/analysis/Updates.h"
#include "compiler/ir/Passes.h"
#include "compiler/memory/Placement.h"

#include <set>

namespace tpuc {
#define GEN_PASS_DEF_OVERLAPCOLLECTIVES
#include "compiler/ir/Passes.h.inc"

namespace {

/// How many steps ahead work may be taken from. Tensors live longer for it.
constexpr size_t windowSteps = 64;
/// The share of HBM that collectives which start early may fill.
constexpr int64_t earlyShareOfHbm = 16;

/// A list scheduler that keeps the graph's order where it can. By a rough
/// clock, it starts collectives before the links fall idle, and waits for one
/// only when it should be done or nothing else is left.
class Scheduler {
public:
  Scheduler(const Target &target, Block &block) : target(target), block(block) {
    for (Operation &op : block.without_terminator())
      add(&op);
  }

  void run() {
    for (size_t i = 0; i < tasks.size(); ++i)
      if (tasks[i].blockers == 0)
        release(i);
    while (!free.empty() || !ready.empty()) {
      std::set<size_t> &from = free.empty() ? ready : free;
      size_t next = free.empty() ? pick() : *free.begin();
      from.erase(next);
      place(tasks[next]);
    }
  }

private:
  struct Task {
    Operation *op;
    /// How many steps stand before it.
    size_t position = 0;
    size_t blockers = 0;
    SmallVector<size_t> followers;
    /// For a wait: when the collective should be done.
    double doneAt = 0;
    /// For a wait: what its start set aside, if that was early.
    int64_t earlyBytes = 0;
  };

  static bool isStep(Operation *op) {
    return isa<kernel::CallOp, kernel::ControlOp>(op) &&
           !op->hasAttr(attr::atLoad);
  }
  static double cyclesOf(Operation *op, StringRef name) {
    auto cycles = op->getAttrOfType<IntegerAttr>(name);
    return cycles ? static_cast<double>(cycles.getInt()) : 0;
  }

  void add(Operation *op) {
    size_t number = tasks.size();
    tasks.push_back({op, isStep(op) ? steps++ : steps});
    numbers[op] = number;
    auto follow = [&](size_t earlier) {
      if (earlier == number)
        return;
      tasks[earlier].followers.push_back(number);
      ++tasks[number].blockers;
    };
    for (OpOperand &use : op->getOpOperands()) {
      if (Operation *producer = use.get().getDefiningOp())
        follow(numbers.at(producer));
      if (isa<kernel::ViewOp>(op) ||
          !isa<RankedTensorType>(use.get().getType()))
        continue;
      Uses &uses = usesOf[storageOf(use.get())];
      if (uses.writer)
        follow(*uses.writer);
      // As if a fence wrote its tensors, their later readers stay after it.
      if (overwrites(use) || isa<kernel::FenceOp>(op)) {
        llvm::for_each(std::exchange(uses.readers, {}), follow);
        uses.writer = number;
      } else {
        uses.readers.push_back(number);
      }
    }
  }

  void release(size_t number) {
    (isStep(tasks[number].op) ? ready : free).insert(number);
  }

  double durationOf(Operation *op) const {
    if (op->hasAttr(attr::channel))
      return 0;
    int64_t bytes = 0;
    for (Value tensor : op->getOperands())
      if (isa<RankedTensorType>(tensor.getType()))
        bytes += byteSizeOf(tensor);
    // Many tensors stay in VMEM, or are read in part.
    return std::max(cyclesOf(op, attr::matrixCycles),
                    static_cast<double>(bytes) /
                        target.sustainedHbmBytesPerCycle() / 2);
  }

  size_t pick() {
    size_t first = *ready.begin();
    std::optional<size_t> work, start;
    for (size_t number : ready) {
      const Task &task = tasks[number];
      if (task.position > tasks[first].position + windowSteps ||
          (work && start))
        break;
      if (!work && task.doneAt <= now && !task.op->hasAttr(attr::linkCycles))
        work = number;
      if (!start && task.op->hasAttr(attr::linkCycles))
        start = number;
    }
    if (start == first)
      return first;
    if (start) {
      Task &task = tasks[*start];
      int64_t bytes = byteSizeOf(task.op->getResult(0));
      double nextChance =
          work ? now + durationOf(tasks[*work].op) : tasks[first].doneAt;
      // One more stands by, in case the clock is off.
      if (linksFreeAt <= nextChance + cyclesOf(task.op, attr::linkCycles) &&
          earlyBytes + bytes <= target.hbmBytes() / earlyShareOfHbm) {
        earlyBytes += bytes;
        waitOf(task).earlyBytes = bytes;
        return *start;
      }
    }
    return work.value_or(first);
  }

  Task &waitOf(const Task &start) {
    return tasks[numbers.at(*start.op->getResult(0).user_begin())];
  }

  void place(Task &task) {
    Operation *op = task.op;
    op->moveBefore(block.getTerminator());
    if (op->hasAttr(attr::linkCycles))
      waitOf(task).doneAt = linksFreeAt =
          std::max(now, linksFreeAt) + cyclesOf(op, attr::linkCycles);
    // Weights can be fetched meanwhile, as during a product.
    if (op->hasAttr(attr::waits) && task.doneAt > now)
      op->setAttr(attr::matrixCycles, Builder(op).getI64IntegerAttr(
                                          std::llround(task.doneAt - now)));
    earlyBytes -= task.earlyBytes;
    if (isStep(op))
      now = std::max(now, task.doneAt) + durationOf(op);
    for (size_t follower : task.followers)
      if (--tasks[follower].blockers == 0)
        release(follower);
  }

  /// Of a storage: the last task that writes it, and those that read it since.
  struct Uses {
    std::optional<size_t> writer;
    SmallVector<size_t> readers;
  };

  const Target &target;
  Block &block;
  std::vector<Task> tasks;
  size_t steps = 0;
  DenseMap<Operation *, size_t> numbers;
  DenseMap<Value, Uses> usesOf;
  /// What can go next: steps, and ops that take no time.
  std::set<size_t> ready, free;
  double now = 0, linksFreeAt = 0;
  int64_t earlyBytes = 0;
};

struct OverlapCollectives : impl::OverlapCollectivesBase<OverlapCollectives> {
  void runOnOperation() override {
    func::FuncOp entry = entryOf(getOperation());
    std::optional<Target> target = targetOf(getOperation());
    if (!entry || !target)
      return signalPassFailure();
    for (func::FuncOp graph : graphsOf(entry))
      if (llvm::any_of(graph.front(),
                       [](Operation &op) { return op.hasAttr(attr::waits); }))
        Scheduler(*target, graph.front()).run();
  }
};

} // namespace
} // namespace tpuc
