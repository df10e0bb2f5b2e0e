#include "compiler/ir/Passes.h"
#include "compiler/kernel/Tiling.h"

namespace tpuc {
#define GEN_PASS_DEF_TILE
#include "compiler/ir/Passes.h.inc"

namespace {

/// A group's call stands at its last member, which may be after views of an
/// earlier member's result.
void moveViewsAfterSources(Block &body) {
  for (auto view : llvm::to_vector(body.getOps<kernel::ViewOp>()))
    if (Operation *source = view.getSource().getDefiningOp())
      view->moveAfter(source);
}

/// Drops what the calls have replaced. Members may use results of their own
/// call, so they are not dead in order.
void eraseReplacedOps(Block &body) {
  SmallVector<Operation *> replaced;
  for (Operation &op : body)
    if (isa<linalg::GenericOp, kernel::UpdateOp, kernel::GatherOp,
            kernel::ScatterOp, tensor::PadOp>(op))
      replaced.push_back(&op);
  for (Operation *op : replaced)
    op->dropAllReferences();
  for (auto view :
       llvm::to_vector(llvm::reverse(body.getOps<kernel::ViewOp>())))
    if (view.use_empty())
      view.erase();
  for (Operation *op : replaced)
    op->erase();
  moveViewsAfterSources(body);
  eraseDeadOps(body);
}

/// Numbers the kernels in the order of their calls. One that only made a
/// constant for others to start from has no call left.
void keepCalledKernels(func::FuncOp entry) {
  llvm::StringMap<kernel::FuncOp> uncalled;
  for (auto function : entry->getBlock()->getOps<kernel::FuncOp>())
    uncalled[function.getSymName()] = function;
  SmallVector<kernel::CallOp> calls;
  for (func::FuncOp graph : graphsOf(entry))
    llvm::append_range(calls, graph.getOps<kernel::CallOp>());
  for (auto [number, call] : llvm::enumerate(calls)) {
    kernel::FuncOp function =
        std::exchange(uncalled[call.getCallee()], nullptr);
    function.setSymName("kernel" + std::to_string(number));
    function->moveBefore(entry);
    call.setCallee(function.getSymName());
  }
  for (auto &named : uncalled)
    if (named.second)
      named.second.erase();
}

/// `op` is an indexed copy, or the last of `members`.
FailureOr<kernel::CallOp> tile(const Target &target, Operation *op,
                               ArrayRef<linalg::GenericOp> members,
                               StringRef name) {
  if (members.empty())
    return tileIndexedCopy(target, op, name);
  if (members.size() == 1 && !isRegular(members[0]))
    return wrapIrregular(target, members[0], name);
  std::optional<Group> group = Group::of(members);
  std::optional<Blocking> blocking =
      group ? Blocking::readFrom(*group) : std::nullopt;
  if (!group || !blocking)
    return op->emitOpError(
        "lacks block sizes and an order that suit its group");
  return tileGroup(target, *group, *blocking, name);
}

struct Tile : impl::TileBase<Tile> {
  void runOnOperation() override {
    func::FuncOp entry = entryOf(getOperation());
    std::optional<Target> target = targetOf(getOperation());
    if (!entry || !target)
      return signalPassFailure();
    DenseMap<Operation *, SmallVector<linalg::GenericOp, 2>> groupEndingAt;
    for (auto &members : collectGroups(entry))
      groupEndingAt[members.back()] = members;

    // Last to first, so that each group still sees the producers that its
    // blocks were chosen for.
    size_t count = 0;
    for (func::FuncOp graph : graphsOf(entry)) {
      for (Operation *op : llvm::to_vector(
               llvm::make_pointer_range(llvm::reverse(graph.front())))) {
        ArrayRef<linalg::GenericOp> members = groupEndingAt[op];
        if (members.empty() && !isa<kernel::GatherOp, kernel::ScatterOp>(op))
          continue;
        FailureOr<kernel::CallOp> call =
            tile(*target, op, members, "kernel" + std::to_string(count++));
        if (failed(call))
          return signalPassFailure();
        if (Attribute name = op->getAttr(attr::kernelName); name && *call)
          (*call)->setAttr(attr::kernelName, name);
      }
      eraseReplacedOps(graph.front());
    }
    keepCalledKernels(entry);
  }
};

} // namespace
} // namespace tpuc
