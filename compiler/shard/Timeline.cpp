#include "compiler/shard/Timeline.h"

#include "compiler/collectives/LinkCost.h"
#include "compiler/collectives/ProcessGrid.h"

#include <queue>

namespace tpuc::shard {

using namespace stablehlo;
using kernel::Pattern;

Timeline::Timeline(ArrayRef<Task> tasks) : waits(tasks.size()) {
  struct Unit {
    std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
    std::optional<size_t> running;
    double doneAt = 0;
  } cores, links;
  std::vector<size_t> blockers(tasks.size());
  std::vector<SmallVector<size_t, 2>> followers(tasks.size());
  auto release = [&](size_t number) {
    (tasks[number].usesLinks ? links : cores).ready.push(number);
  };
  for (auto [number, task] : llvm::enumerate(tasks)) {
    for (size_t earlier : task.needs)
      followers[earlier].push_back(number);
    if ((blockers[number] = task.needs.size()) == 0)
      release(number);
    linkCycles += task.usesLinks ? task.cycles : 0;
  }
  for (size_t left = tasks.size(); left > 0; --left) {
    for (Unit *unit : {&cores, &links}) {
      if (unit->running || unit->ready.empty())
        continue;
      unit->running = unit->ready.top();
      unit->ready.pop();
      unit->doneAt = cycles + tasks[*unit->running].cycles;
    }
    Unit &next =
        !links.running || (cores.running && cores.doneAt <= links.doneAt)
            ? cores
            : links;
    if (!cores.running)
      waits[*links.running] += next.doneAt - cycles;
    cycles = next.doneAt;
    for (size_t follower : followers[*std::exchange(next.running, {})])
      if (--blockers[follower] == 0)
        release(follower);
  }
}

SmallVector<Block *> blocksWithCollectives(func::FuncOp entry) {
  auto isStatic = [](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    return type && type.hasStaticShape();
  };
  SmallVector<Block *> blocks;
  if (topologyOf(entry).chips() > 1)
    entry.walk([&](Block *block) {
      if (llvm::any_of(*block,
                       [](Operation &op) { return isCollective(&op); }) &&
          llvm::all_of(*block, [&](Operation &op) {
            return llvm::all_of(tensorsOf(&op), isStatic);
          }))
        blocks.push_back(block);
    });
  return blocks;
}

SmallVector<Value> inputsOf(Operation *op) {
  SmallVector<Value> inputs(op->getOperands());
  visitUsedValuesDefinedAbove(
      op->getRegions(), [&](OpOperand *use) { inputs.push_back(use->get()); });
  return inputs;
}

const Rule &TaskCosts::ruleOf(Operation *op) {
  auto [known, isNew] = rules.try_emplace(op);
  if (isNew)
    known->second = Rule::of(op);
  return known->second;
}

Task TaskCosts::taskOf(Operation *op, ArrayRef<Shape> shapes) {
  // Constants and broadcasts are never stored, and barriers move nothing.
  if (isa<ConstantOp, BroadcastInDimOp, OptimizationBarrierOp>(op))
    return {};
  if (!isCollective(op))
    return {workCyclesOf(target, op, ruleOf(op), shapes)};
  std::array<int64_t, 2> bytes{};
  for (auto [i, tensor] : llvm::enumerate(tensorsOf(op)))
    bytes[i < op->getNumOperands() ? 0 : 1] +=
        productOf(shapes[i]) * elementBytesOf(tensor.getType());
  Pattern pattern =
      llvm::TypeSwitch<Operation *, Pattern>(op)
          .Case([](AllGatherOp) { return Pattern::AllGather; })
          .Case([](ReduceScatterOp) { return Pattern::ReduceScatter; })
          .Case([](AllToAllOp) { return Pattern::AllToAll; })
          .Case<AllReduceOp, CrossReplicaSumOp>(
              [](auto) { return Pattern::AllReduce; })
          .Default(Pattern::Permute);
  auto listed = pattern == Pattern::Permute
                    ? nullptr
                    : op->getAttrOfType<DenseIntElementsAttr>("replica_groups");
  if (listed && (listed.size() != topology.chips() || groupSizeOf(op) == 1))
    return {};
  auto known = groups.find(listed.getAsOpaquePointer());
  if (known == groups.end())
    known =
        groups
            .try_emplace(listed.getAsOpaquePointer(), topology,
                         listed ? llvm::to_vector(listed.getValues<int64_t>())
                                : SmallVector<int64_t>(),
                         listed ? groupSizeOf(op) : 1)
            .first;
  return {LinkCost(target, known->second)
              .choose(pattern, std::max(bytes[0], bytes[1]))
              .cycles,
          /*usesLinks=*/true};
}

Task TaskCosts::taskOf(Operation *op) {
  return taskOf(op, llvm::map_to_vector(tensorsOf(op), [](Value tensor) {
                  return Shape(shapeOf(tensor));
                }));
}

std::vector<Task> TaskCosts::tasksOf(ArrayRef<Operation *> ops) {
  std::vector<Task> tasks;
  DenseMap<Operation *, size_t> numbers;
  for (Operation *op : ops) {
    Task task = taskOf(op);
    for (Value input : inputsOf(op))
      if (auto known = numbers.find(input.getDefiningOp());
          known != numbers.end())
        task.needs.push_back(known->second);
    numbers[op] = tasks.size();
    tasks.push_back(std::move(task));
  }
  return tasks;
}

} // namespace tpuc::shard
