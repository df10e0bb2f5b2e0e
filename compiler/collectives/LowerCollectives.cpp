#include "compiler/builders/Barrier.h"
#include "compiler/collectives/CollectiveProgram.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_LOWERCOLLECTIVES
#include "compiler/ir/Passes.h.inc"

namespace {

/// The function's arguments, with the addresses as its instructions take them.
SmallVector<Value> addressesAndChannel(const Scalars &s, func::FuncOp function,
                                       kernel::FuncOp source) {
  SmallVector<Value> arguments(function.getArguments());
  for (size_t i = 0; i < source.getTensorCount(); ++i)
    arguments[i] =
        s.addressFor(source.getBlockArgument(i).getType(), arguments[i]);
  return arguments;
}

/// Builds the function that starts a collective, or the one that waits for it.
/// Only a chip's first core does either, on behalf of all its cores.
void lower(kernel::FuncOp source) {
  const Target &target = targetOf(source);
  OpBuilder builder(source);
  Scalars s(builder, source.getLoc());
  auto function = func::FuncOp::create(
      builder, s.location, source.getSymName(),
      builder.getFunctionType(SmallVector<Type>(source.getTensorCount() + 1,
                                                builder.getIndexType()),
                              {}));
  function.setPrivate();
  builder.setInsertionPointToStart(function.addEntryBlock());

  CollectiveProgram program(source.getExchangeAttr(), topologyOf(source),
                            source.getBody().getArguments());
  function->setAttr(attr::tier, builder.getAttr<kernel::TierAttr>(
                                    nameOf(tpusim::Tier::Collective), ""));
  function->setAttr(attr::buffers, builder.getAttr<kernel::BuffersAttr>(
                                       program.describe(), program.smemBytes(),
                                       /*custom=*/false));
  bool waits = source.getWaits();
  Value talks = target.cores == 1
                    ? s.boolean(true)
                    : s.equals(s.make<tpu::IdentifyOp>(builder.getIndexType(),
                                                       tpusim::Identity::Core),
                               0);
  s.when(talks, [&] {
    if (waits) {
      s.create<tpu::IciWaitOp>(function.getArguments().back(),
                               s.index(program.signalCount()), s.index(0));
      return;
    }
    if (kernel::ExchangeAttr exchange = source.getExchangeAttr();
        !exchange.getContinues() && !exchange.isWithHost())
      s.create<tpu::IciBeginOp>();
    program.build(s, addressesAndChannel(s, function, source),
                  !source.getLandsAnyTime());
  });
  if (waits)
    awaitOtherCores(s, target);
  s.create<func::ReturnOp>();
  source.erase();
}

struct LowerCollectives : impl::LowerCollectivesBase<LowerCollectives> {
  void runOnOperation() override {
    for (auto function :
         llvm::to_vector(getOperation().getOps<kernel::FuncOp>()))
      if (function.getExchange())
        lower(function);
  }
};

} // namespace
} // namespace tpuc
