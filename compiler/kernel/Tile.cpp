#include "compiler/fusion/BlockCost.h"
#include "compiler/ir/Passes.h"
#include "compiler/kernel/Tiling.h"

namespace tpuc {
#define GEN_PASS_DEF_TILE
#include "compiler/ir/Passes.h.inc"

namespace {

/// Numbers the kernels in the order of their calls, and drops those that have
/// no call left, because they only made a constant for others to start from.
void keepCalledKernels(func::FuncOp entry) {
  llvm::StringMap<kernel::FuncOp> uncalled;
  for (auto function : entry->getBlock()->getOps<kernel::FuncOp>())
    uncalled[function.getSymName()] = function;
  size_t number = 0;
  for (auto call : opsInGraphs<kernel::CallOp>(entry)) {
    kernel::FuncOp function =
        std::exchange(uncalled[call.getCallee()], nullptr);
    function.setSymName("kernel" + std::to_string(number++));
    function->moveBefore(entry);
    call.setCallee(function.getSymName());
  }
  for (auto &named : uncalled)
    if (named.second)
      named.second.erase();
  // The bodies of loops and branches that have gone may still call those.
  DenseSet<func::FuncOp> graphs(llvm::from_range, graphsOf(entry));
  for (auto function :
       llvm::to_vector(entry->getBlock()->getOps<func::FuncOp>()))
    if (!graphs.contains(function))
      function.erase();
}

/// Whether the group only copies a whole tensor over another, as a loop's body
/// does with its next state.
bool replacesWholeTensor(const Group &group) {
  if (group.members.size() != 1 || group.buffers.size() != 2)
    return false;
  const Group::Buffer &from = group.buffers[0], &to = group.buffers[1];
  linalg::GenericOp copy = group.members[0].op;
  kernel::UpdateOp update = to.update;
  int64_t elements = productOf(group.extents);
  return update && !from.result && isElementwise(copy) &&
         isa<BlockArgument>(copy.getBody()->back().getOperand(0)) &&
         from.access.axes == to.access.axes && from.access.offset == 0 &&
         to.access.offset == 0 && elements == productOf(shapeOf(update)) &&
         elements == productOf(shapeOf(from.access.base));
}

/// Tells the passes that place tensors what they need to know about a call.
void describeCall(kernel::CallOp call, kernel::GroupOp op, Group group,
                  const Blocking &blocking) {
  call.setCopies(replacesWholeTensor(group));
  Target target = targetOf(op);
  if (op.getCores() > 0) {
    target.cores = op.getCores();
    SymbolTable::lookupNearestSymbolFrom<kernel::FuncOp>(call,
                                                         call.getCalleeAttr())
        .setCores(op.getCores());
  }
  if (!Schedule::of(op).estimatesBusyTime)
    return;
  for (Group::Buffer &buffer : group.buffers)
    buffer.isResident = true;
  if (double cycles = BlockCost(target, group).cycles(blocking);
      std::isfinite(cycles))
    call.setBusyCycles(std::llround(cycles));
}

LogicalResult tile(kernel::GroupOp op, StringRef name) {
  if (!op.getBlocking() && op.getMembers().size() == 1 &&
      !isRegular(op.getMembers()[0])) {
    wrapIrregular(op, name);
    return success();
  }
  std::optional<Group> group = Group::of(op.getMembers());
  std::optional<Blocking> blocking =
      group ? Blocking::from(op.getBlockingAttr(), *group) : std::nullopt;
  if (!group || !blocking)
    return op.emitOpError("lacks a blocking that suits its members");
  if (kernel::CallOp call = tileGroup(op, *group, *blocking, name))
    describeCall(call, op, *group, *blocking);
  return success();
}

LogicalResult tile(kernel::RaggedProductOp op, StringRef name) {
  RaggedProduct product(op);
  std::optional<Blocking> blocking = product.blockingFrom(op.getBlockingAttr());
  if (!blocking)
    return op.emitOpError("lacks a blocking that suits it");
  tileRagged(op, product, *blocking, name);
  return success();
}

struct Tile : impl::TileBase<Tile> {
  void runOnEntry(func::FuncOp entry) override {
    // Go from the last group to the first, and erase none until all are done.
    // Each then still sees the neighbours that its blocks were chosen for.
    size_t count = 0;
    auto newName = [&] { return "kernel" + std::to_string(count++); };
    SmallVector<func::FuncOp> graphs = graphsOf(entry);
    for (func::FuncOp graph : llvm::reverse(graphs)) {
      for (Operation *op : llvm::to_vector(
               llvm::make_pointer_range(llvm::reverse(graph.front())))) {
        if (auto ragged = dyn_cast<kernel::RaggedProductOp>(op);
            ragged && failed(tile(ragged, newName())))
          return signalPassFailure();
        if (auto scatter = dyn_cast<kernel::ScatterOp>(op);
            scatter && scatter.getOrder())
          tileSortedScatter(scatter, newName());
        else if (isa<kernel::GatherOp, kernel::ScatterOp>(op))
          tileIndexedCopy(op, newName());
        else if (auto take = dyn_cast<kernel::TakeOp>(op))
          tileTake(take, newName());
        else if (auto scan = dyn_cast<kernel::ScanOp>(op))
          tileScan(scan, newName());
        else if (auto sort = dyn_cast<kernel::SortOp>(op))
          tileSort(sort, newName());
        else if (auto group = dyn_cast<kernel::GroupOp>(op);
                 group && failed(tile(group, newName())))
          return signalPassFailure();
      }
      eraseDeadOps(graph.front());
    }
    keepCalledKernels(entry);
  }
};

} // namespace
} // namespace tpuc
