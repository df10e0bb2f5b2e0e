#include "compiler/builders/GenericBuilder.h"
#include "compiler/collectives/CollectiveProgram.h"
#include "compiler/collectives/LinkCost.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_SPLITCOLLECTIVES
#include "compiler/ir/Passes.h.inc"

namespace {

using kernel::Pattern;
using kernel::Role;

class Splitter {
public:
  explicit Splitter(ModuleOp module)
      : symbols(module), builder(module.getContext()) {}

  LogicalResult split(kernel::CollectiveOp op) {
    builder.setInsertionPoint(op);
    kernel::ExchangeAttr exchange = op.getExchange();
    Value source = op.getSource();
    Type element = getElementTypeOrSelf(source);
    bool leavesGaps = llvm::is_contained(exchange.getChips().asArrayRef(), -1);
    SmallVector<Value> dests = {
        leavesGaps ? createSplat(builder, op.getLoc(), shapeOf(op),
                                 builder.getZeroAttr(element))
                   : createEmpty(builder, op.getLoc(), shapeOf(op), element)};
    if (exchange.getPattern() == Pattern::ReduceScatter)
      dests.push_back(
          createEmpty(builder, op.getLoc(), shapeOf(source), element));

    bool landsAnyTime = !exchange.getInRings() && !leavesGaps &&
                        isEntry(op->getParentOfType<func::FuncOp>()) &&
                        byteSizeOf(op) <= maxSmallCollectiveBytes;
    std::string scope = SourcePlace::of(op.getLoc()).scope;
    std::string name = scope + (scope.empty() ? "" : "/") + op.getName().str();
    kernel::CallOp start =
        call(op, dests, name + "/start", /*waits=*/false, landsAnyTime);
    op.replaceAllUsesWith(call(op, start.getResults(), name, /*waits=*/true,
                               /*landsAnyTime=*/false)
                              .getResult(0));

    const Topology &topology = topologyOf(op);
    ChipGroups groups(topology, exchange.getChips(), exchange.getCount());
    double cycles = LinkCost(targetOf(op), groups)
                        .choose(exchange.getPattern(),
                                std::max(byteSizeOf(source), byteSizeOf(op)))
                        .cycles;
    start.setLinkCycles(std::llround(cycles));
    channel +=
        CollectiveProgram(exchange, topology, shapeOf(source)).semaphoreCount();
    if (channel > tpusim::iciSemaphoreCount)
      return emitError(op.getLoc(), "the program has too many collectives");
    op.erase();
    return success();
  }

private:
  kernel::CallOp call(kernel::CollectiveOp op, ValueRange dests, StringRef name,
                      bool waits, bool landsAnyTime) {
    SmallVector<Value> tensors = {op.getSource()};
    llvm::append_range(tensors, dests);
    SmallVector<Attribute> blocks;
    for (size_t i = 0; i < tensors.size(); ++i)
      blocks.push_back(builder.getAttr<kernel::BlockAttr>(
          i == 0 ? Role::Input : Role::Output, 0, 0, nullptr, nullptr, nullptr,
          -1));
    OpBuilder inner(builder.getContext());
    auto function = kernel::FuncOp::create(
        inner, op.getLoc(), "collective" + std::to_string(count++),
        ArrayRef<int64_t>(), builder.getArrayAttr(blocks), op.getExchange(),
        waits, landsAnyTime);
    symbols.insert(function);
    for (Region &region : function->getRegions()) {
      inner.createBlock(&region);
      kernel::YieldOp::create(inner, op.getLoc(), ValueRange());
    }
    for (Value tensor : tensors)
      function.getBody().addArgument(
          denseBlockType(Space::Hbm, shapeOf(tensor),
                         getElementTypeOrSelf(tensor)),
          op.getLoc());
    return kernel::CallOp::create(builder, op.getLoc(), dests.getTypes(),
                                  function.getSymName(), op.getSource(), dests,
                                  name, channel, waits, landsAnyTime);
  }

  SymbolTable symbols;
  OpBuilder builder;
  /// The first semaphore of the next collective. Queues are numbered like
  /// semaphores, and 0 is taken, because a wait on queue 0 blocks the program
  /// itself.
  int64_t channel = 1;
  int64_t count = 0;
};

struct SplitCollectives : impl::SplitCollectivesBase<SplitCollectives> {
  void runOnEntry(func::FuncOp entry) override {
    Splitter splitter(getOperation());
    for (auto op : opsInGraphs<kernel::CollectiveOp>(entry))
      if (failed(splitter.split(op)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace tpuc
