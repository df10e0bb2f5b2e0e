#include "compiler/analysis/Arena.h"
#include "compiler/analysis/Updates.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"
#include "compiler/memory/Placement.h"

#include <set>

namespace tpuc {
#define GEN_PASS_DEF_OVERLAPCOLLECTIVES
#include "compiler/ir/Passes.h.inc"

namespace {

/// What a collective occupies. Each direction to the host is a link of its own.
enum class Link : uint8_t { Ici, ToHost, FromHost };

/// The link of each call that starts an exchange with the host.
using HostCalls = DenseMap<Operation *, Link>;

HostCalls findHostCalls(func::FuncOp entry) {
  SymbolTable kernels(entry->getParentOp());
  HostCalls calls;
  for (auto call : opsInGraphs<kernel::CallOp>(entry))
    if (auto exchange =
            kernels.lookup<kernel::FuncOp>(call.getCallee()).getExchangeAttr();
        call.startsCollective() && exchange.isWithHost())
      calls[call] = exchange.getPattern() == kernel::Pattern::ToHost
                        ? Link::ToHost
                        : Link::FromHost;
  return calls;
}

/// How far the scheduler may depart from the graph's order. Moving work up, or
/// starting a collective early, makes tensors live longer.
struct Freedom {
  /// How many calls ahead it looks for work to move up.
  size_t windowCalls;
  /// The share of HBM that collectives which start early may fill.
  double earlyShareOfHbm;
};
/// These are tried in turn, until the program fits in HBM. The last one keeps
/// the graph's order.
constexpr Freedom freedoms[] = {
    {64, 1.0 / 16}, {32, 1.0 / 64}, {16, 1.0 / 256}, {4, 0}, {0, 0}};

/// A list scheduler that keeps the graph's order where it can. By a rough
/// clock, it starts collectives before the links fall idle, and waits for one
/// only when it should be done or nothing else is left.
class Scheduler {
public:
  /// `ops` are those of the basic block, in the graph's order.
  Scheduler(Block &block, ArrayRef<Operation *> ops, const HostCalls &hostCalls,
            Freedom freedom)
      : target(targetOf(block.getParentOp())), block(block),
        hostCalls(hostCalls), freedom(freedom) {
    for (Operation *op : ops)
      add(op);
    findPreparations();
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

  /// Keeps the graph's order, but puts off each wait until something needs it.
  /// In a dump, that is the fence where the collective is done.
  void onlyDelayWaits() {
    std::vector<std::pair<size_t, size_t>> places(tasks.size());
    for (size_t number = tasks.size(); number-- > 0;) {
      const Task &task = tasks[number];
      auto call = dyn_cast<kernel::CallOp>(task.op);
      size_t place = (call && call.getWaits()) || isa<kernel::ViewOp>(task.op)
                         ? tasks.size()
                         : number;
      for (size_t follower : task.followers)
        place = std::min(place, places[follower].first);
      places[number] = {place, number};
    }
    std::ranges::sort(places);
    for (size_t number : llvm::make_second_range(places))
      tasks[number].op->moveBefore(block.getTerminator());
  }

  /// Records the waits for placement. While a chip waits, it can prefetch
  /// weights just as during a product.
  void noteWaits() const {
    for (const Task &task : tasks)
      if (task.idleCycles > 0)
        cast<kernel::CallOp>(task.op).setMatrixCycles(
            std::llround(task.idleCycles));
  }

private:
  struct Task {
    Operation *op;
    /// How many tasks that take time stand before it.
    size_t position = 0;
    size_t blockers = 0;
    SmallVector<size_t> followers;
    /// The start of a collective that this task is, or that it prepares.
    std::optional<size_t> start;
    /// For a wait: when the collective should be done.
    double doneAt = 0;
    /// For a wait: how long it should take.
    double idleCycles = 0;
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
      // The later readers of a fence's tensors stay after it, which saves
      // memory.
      if (uses.fence)
        follow(*uses.fence);
      if (overwrites(use) || isa<kernel::FenceOp>(op)) {
        llvm::for_each(std::exchange(uses.readers, {}), follow);
        (isa<kernel::FenceOp>(op) ? uses.fence : uses.writer) = number;
      } else {
        uses.readers.push_back(number);
      }
    }
  }

  /// A weight is often sliced or converted before it is gathered. Such light
  /// work on the graph's arguments must move up together with the collective.
  void findPreparations() {
    std::vector<bool> followsWork(tasks.size());
    for (auto [number, task] : llvm::enumerate(tasks)) {
      auto call = dyn_cast<kernel::CallOp>(task.op);
      if (followsWork[number] || isa<kernel::ControlOp>(task.op) ||
          (call && (call.getMatrixCycles() > 0 || call.getChannel() != 0)))
        for (size_t follower : task.followers)
          followsWork[follower] = true;
    }
    for (size_t number = tasks.size(); number-- > 0;) {
      Task &task = tasks[number];
      if (linkCyclesOf(task.op))
        task.start = number;
      for (size_t follower : task.followers)
        if (!task.start && !followsWork[follower])
          task.start = tasks[follower].start;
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
    std::optional<size_t> work;
    // For each link, the first task that starts or prepares a collective on it.
    std::map<Link, size_t> starts;
    for (size_t number : ready) {
      const Task &task = tasks[number];
      if (task.position > tasks[first].position + freedom.windowCalls)
        break;
      if (!work && task.doneAt <= now && !linkCyclesOf(task.op))
        work = number;
      if (task.start)
        starts.emplace(hostCalls.lookup(tasks[*task.start].op), number);
    }
    if (tasks[first].start)
      return first;
    double nextChance =
        work ? now + durationOf(tasks[*work].op) : tasks[first].doneAt;
    for (auto [link, start] : starts) {
      Task &task = tasks[*tasks[start].start];
      int64_t bytes =
          link == Link::ToHost ? 0 : byteSizeOf(task.op->getResult(0));
      // One more stands by, in case the clock is off.
      if (linksFreeAt[link] > nextChance + *linkCyclesOf(task.op) ||
          real(earlyBytes + bytes) >
              freedom.earlyShareOfHbm * real(target.hbmBytes()))
        continue;
      if (tasks[start].start == start) {
        earlyBytes += bytes;
        waitOf(task).earlyBytes = bytes;
      }
      return start;
    }
    return work.value_or(first);
  }

  Task &waitOf(const Task &start) {
    return tasks[numbers.at(*start.op->getResult(0).user_begin())];
  }

  void place(Task &task) {
    Operation *op = task.op;
    op->moveBefore(block.getTerminator());
    if (std::optional<double> cycles = linkCyclesOf(op)) {
      double &freeAt = linksFreeAt[hostCalls.lookup(op)];
      waitOf(task).doneAt = freeAt = std::max(now, freeAt) + *cycles;
    }
    task.idleCycles = task.doneAt - now;
    earlyBytes -= task.earlyBytes;
    if (takesTime(op))
      now = std::max(now, task.doneAt) + durationOf(op);
    for (size_t follower : task.followers)
      if (--tasks[follower].blockers == 0)
        release(follower);
  }

  /// Of a storage: the last task that writes it, its last fence, and the tasks
  /// that have read it since either.
  struct Uses {
    std::optional<size_t> writer, fence;
    SmallVector<size_t> readers;
  };

  const Target &target;
  Block &block;
  const HostCalls &hostCalls;
  Freedom freedom;
  std::vector<Task> tasks;
  size_t timedTasks = 0;
  DenseMap<Operation *, size_t> numbers;
  DenseMap<Value, Uses> usesOf;
  /// The tasks that can go next: those that take time, and those that do not.
  std::set<size_t> ready, free;
  double now = 0;
  std::map<Link, double> linksFreeAt;
  int64_t earlyBytes = 0;
};

/// The storages of the results that can later take a donated argument's memory.
DenseSet<Value> findResultsInDonations(func::FuncOp graph) {
  DenseMap<Type, int64_t> donated;
  for (Value argument : graph.getArguments())
    if (isEntry(graph) && isDonated(argument))
      ++donated[argument.getType()];
  DenseSet<Value> storages;
  for (Value result : graph.front().back().getOperands())
    if (donated[result.getType()]-- > 0)
      storages.insert(storageOf(result));
  return storages;
}

/// Estimates the HBM that a graph's temporaries take in their present order, as
/// if none were in VMEM. A loop's or a branch's own temporaries come on top of
/// those that live through it.
int64_t scratchBytesOf(func::FuncOp graph, const HostCalls &hostCalls) {
  DenseSet<Value> elsewhere = findResultsInDonations(graph);
  for (auto [call, link] : hostCalls)
    if (link == Link::ToHost)
      elsewhere.insert(storageOf(call->getResult(0)));
  auto temporariesOf = [&](Operation &op) {
    llvm::SmallSetVector<Value, 8> storages;
    if (isa<kernel::CallOp, kernel::ControlOp, func::ReturnOp>(op))
      for (Value tensor : llvm::map_range(op.getOperands(), storageOf))
        if (isa<RankedTensorType>(tensor.getType()) && tensor.getDefiningOp() &&
            !elsewhere.contains(tensor))
          storages.insert(tensor);
    return storages;
  };
  DenseMap<Value, Operation *> lastUses;
  for (Operation &op : graph.front())
    for (Value tensor : temporariesOf(op))
      lastUses[tensor] = &op;
  Arena arena(0, INT64_MAX);
  DenseMap<Value, int64_t> addresses;
  auto allocate = [&](Value tensor) {
    if (auto [known, isNew] = addresses.try_emplace(tensor); isNew)
      known->second =
          arena.allocate(std::max<int64_t>(byteSizeOf(tensor), 1)).value_or(0);
  };
  // The program's results have their memory from the start.
  llvm::for_each(temporariesOf(graph.front().back()), allocate);
  for (Operation &op : graph.front()) {
    llvm::for_each(temporariesOf(op), allocate);
    if (auto control = dyn_cast<kernel::ControlOp>(op))
      for (func::FuncOp body : control.getFunctions())
        arena.release(
            arena.allocate(scratchBytesOf(body, hostCalls) + 1).value_or(0));
    for (Value tensor : temporariesOf(op))
      if (lastUses[tensor] == &op)
        arena.release(addresses[tensor]);
  }
  return arena.peakBytes();
}

struct OverlapCollectives : impl::OverlapCollectivesBase<OverlapCollectives> {
  void runOnEntry(func::FuncOp entry) override {
    SmallVector<std::pair<Block *, SmallVector<Operation *>>> orders;
    for (func::FuncOp graph : graphsOf(entry))
      if (llvm::any_of(graph.getOps<kernel::CallOp>(),
                       std::mem_fn(&kernel::CallOp::getWaits)))
        orders.emplace_back(&graph.front(),
                            llvm::to_vector(llvm::make_pointer_range(
                                graph.front().without_terminator())));
    if (orders.empty())
      return;
    HostCalls hostCalls = findHostCalls(entry);
    if (Schedule::of(entry).obeysDump) {
      for (const auto &[block, ops] : orders)
        Scheduler(*block, ops, hostCalls, {}).onlyDelayWaits();
      return;
    }
    int64_t room = targetOf(entry).hbmBytes();
    for (Value argument : entry.getArguments())
      room -= byteSizeOf(argument);
    // A program that seems too large as it is must at least not grow.
    room = std::max(room, scratchBytesOf(entry, hostCalls));

    std::vector<Scheduler> schedulers;
    for (const Freedom &freedom : freedoms) {
      schedulers.clear();
      for (const auto &[block, ops] : orders)
        schedulers.emplace_back(*block, ops, hostCalls, freedom).run();
      int64_t bytes = scratchBytesOf(entry, hostCalls);
      if (bytes <= room)
        break;
      explain(entry, "overlap",
              "work is not moved up by " + Twine(freedom.windowCalls) +
                  " kernels to hide collectives: temporaries and results would "
                  "take " +
                  spellBytes(bytes) + " of HBM, and there is room for " +
                  spellBytes(room));
    }
    llvm::for_each(schedulers, std::mem_fn(&Scheduler::noteWaits));
  }
};

} // namespace
} // namespace tpuc
