#include "compiler/analysis/Updates.h"
#include "compiler/ir/Passes.h"
#include "compiler/memory/Placement.h"

#include <set>

namespace tpuc {
#define GEN_PASS_DEF_OVERLAPCOLLECTIVES
#include "compiler/ir/Passes.h.inc"

namespace {

/// How many calls ahead the scheduler looks for work to move up. Moving work
/// makes its tensors live longer.
constexpr size_t windowCalls = 64;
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
    /// How many tasks that take time stand before it.
    size_t position = 0;
    size_t blockers = 0;
    SmallVector<size_t> followers;
    /// For a wait: when the collective should be done.
    double doneAt = 0;
    /// For a wait: what its start set aside, if that was early.
    int64_t earlyBytes = 0;
  };

  static bool takesTime(Operation *op) {
    auto call = dyn_cast<kernel::CallOp>(op);
    return call ? !call.getAtLoad() : isa<kernel::ControlOp>(op);
  }
  /// The estimated time of the collective that `op` starts, if it starts one.
  static std::optional<double> linkCyclesOf(Operation *op) {
    auto call = dyn_cast<kernel::CallOp>(op);
    if (!call || !call.startsCollective())
      return std::nullopt;
    return call.getLinkCycles();
  }

  void add(Operation *op) {
    size_t number = tasks.size();
    tasks.push_back({op, takesTime(op) ? timedTasks++ : timedTasks});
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
    (takesTime(tasks[number].op) ? ready : free).insert(number);
  }

  double durationOf(Operation *op) const {
    auto call = dyn_cast<kernel::CallOp>(op);
    if (call && call.getChannel() != 0)
      return 0;
    int64_t bytes = 0;
    for (Value tensor : op->getOperands())
      if (isa<RankedTensorType>(tensor.getType()))
        bytes += byteSizeOf(tensor);
    // Many tensors stay in VMEM, or are read in part.
    return std::max<double>(call ? call.getMatrixCycles() : 0,
                            static_cast<double>(bytes) /
                                target.sustainedHbmBytesPerCycle() / 2);
  }

  size_t pick() {
    size_t first = *ready.begin();
    std::optional<size_t> work, start;
    for (size_t number : ready) {
      const Task &task = tasks[number];
      if (task.position > tasks[first].position + windowCalls ||
          (work && start))
        break;
      if (!work && task.doneAt <= now && !linkCyclesOf(task.op))
        work = number;
      if (!start && linkCyclesOf(task.op))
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
      if (linksFreeAt <= nextChance + *linkCyclesOf(task.op) &&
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
    if (std::optional<double> cycles = linkCyclesOf(op))
      waitOf(task).doneAt = linksFreeAt = std::max(now, linksFreeAt) + *cycles;
    // While a chip waits, it can prefetch weights just as during a product.
    if (task.doneAt > now)
      cast<kernel::CallOp>(op).setMatrixCycles(std::llround(task.doneAt - now));
    earlyBytes -= task.earlyBytes;
    if (takesTime(op))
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
  size_t timedTasks = 0;
  DenseMap<Operation *, size_t> numbers;
  DenseMap<Value, Uses> usesOf;
  /// The tasks that can go next: those that take time, and those that do not.
  std::set<size_t> ready, free;
  double now = 0, linksFreeAt = 0;
  int64_t earlyBytes = 0;
};

struct OverlapCollectives : impl::OverlapCollectivesBase<OverlapCollectives> {
  void runOnEntry(func::FuncOp entry) override {
    for (func::FuncOp graph : graphsOf(entry))
      if (llvm::any_of(graph.getOps<kernel::CallOp>(),
                       std::mem_fn(&kernel::CallOp::getWaits)))
        Scheduler(targetOf(entry), graph.front()).run();
  }
};

} // namespace
} // namespace tpuc
