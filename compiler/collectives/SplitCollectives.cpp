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
    bool isRagged = !op.getRagged().empty();
    SmallVector<Value> dests = {
        isRagged     ? op.getRagged().back()
        : leavesGaps ? createSplat(builder, op.getLoc(), shapeOf(op),
                                   builder.getZeroAttr(element))
                     : createEmpty(builder, op.getLoc(), shapeOf(op), element)};
    if (exchange.getPattern() == Pattern::ReduceScatter)
      dests.push_back(
          createEmpty(builder, op.getLoc(), shapeOf(source), element));

    bool landsAnyTime = !exchange.getInRings() && !leavesGaps && !isRagged &&
                        !exchange.isWithHost() &&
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
    // One tensor of a ragged all_to_all usually has room to spare.
    auto [least, most] = std::minmax({byteSizeOf(source), byteSizeOf(op)});
    const Target &target = targetOf(op);
    double cycles = LinkCost(target, groups)
                        .choose(exchange.getPattern(), isRagged ? least : most)
                        .cycles;
    if (exchange.getContinues())
      cycles -= target.cyclesOfNs(target.ici.startupNs);
    start.setLinkCycles(std::llround(cycles));
    channel += CollectiveProgram(exchange, topology, start.getOperands())
                   .semaphoreCount();
    if (channel > tpusim::iciSemaphoreCount)
      return emitError(op.getLoc(), "the program has too many collectives");
    op.erase();
    return success();
  }

private:
  kernel::CallOp call(kernel::CollectiveOp op, ValueRange dests, StringRef name,
                      bool waits, bool landsAnyTime) {
    SmallVector<Value> inputs = {op.getSource()};
    if (!op.getRagged().empty())
      inputs.push_back(op.getRagged().front());
    SmallVector<Value> tensors = inputs;
    llvm::append_range(tensors, dests);
    SmallVector<Attribute> blocks;
    for (size_t i = 0; i < tensors.size(); ++i)
      blocks.push_back(builder.getAttr<kernel::BlockAttr>(
          i < inputs.size() ? Role::Input : Role::Output, 0, 0, nullptr,
          nullptr, nullptr, -1));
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
    return kernel::CallOp::create(
        builder, op.getLoc(), dests.getTypes(), function.getSymName(), inputs,
        dests, /*work=*/nullptr, name, channel, waits, landsAnyTime);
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
