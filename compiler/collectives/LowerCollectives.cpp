#include "compiler/builders/Barrier.h"
#include "compiler/collectives/CollectiveProgram.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_LOWERCOLLECTIVES
#include "compiler/ir/Passes.h.inc"

namespace {

/// Builds the function that starts a collective, or the one that waits for it.
/// Only a chip's first core does either, on behalf of all its cores.
void lower(const Target &target, const Topology &topology,
           kernel::FuncOp source, kernel::ExchangeAttr exchange) {
  OpBuilder builder(source);
  Scalars s(builder, source.getLoc());
  auto function = func::FuncOp::create(
      builder, s.location, source.getSymName(),
      builder.getFunctionType(SmallVector<Type>(source.getTensorCount() + 1,
                                                builder.getIndexType()),
                              {}));
  function.setPrivate();
  builder.setInsertionPointToStart(function.addEntryBlock());

  CollectiveProgram program(exchange, topology,
                            shapeOf(source.getBlockArgument(0)));
  function->setAttr(attr::tier,
                    builder.getStringAttr(nameOf(tpusim::Tier::Collective)));
  function->setAttr(attr::blocksInWords,
                    builder.getStringAttr(program.describe()));
  bool waits = source->hasAttr(attr::waits);
  Value talks = target.cores == 1
                    ? s.boolean(true)
                    : s.equals(s.make<tpu::IdentifyOp>(builder.getIndexType(),
                                                       tpusim::Identity::Core),
                               0);
  s.when(talks, [&] {
    if (waits)
      tpu::IciWaitOp::create(builder, s.location,
                             function.getArguments().back(),
                             s.index(program.signalCount()), s.index(0));
    else
      program.build(s, function.getArguments(),
                    !source->hasAttr(attr::landsAnyTime));
  });
  if (waits)
    awaitOtherCores(s, target);
  func::ReturnOp::create(builder, s.location);
  source.erase();
}

struct LowerCollectives : impl::LowerCollectivesBase<LowerCollectives> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    std::optional<Target> target = targetOf(module);
    if (!target)
      return signalPassFailure();
    Topology topology = topologyOf(module, *target);
    for (auto function :
         llvm::make_early_inc_range(module.getOps<kernel::FuncOp>()))
      if (auto exchange =
              function->getAttrOfType<kernel::ExchangeAttr>(attr::exchange))
        lower(*target, topology, function, exchange);
    module.walk([](kernel::LaunchOp launch) {
      OpBuilder builder(launch);
      if (auto channel = launch->getAttrOfType<IntegerAttr>(attr::channel))
        launch.getAddressesMutable().append(
            Scalars(builder, launch.getLoc()).index(channel.getInt()));
    });
  }
};

} // namespace
} // namespace tpuc
