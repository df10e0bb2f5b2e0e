#include "compiler/memory/EntryBuilder.h"

#include "compiler/analysis/StridedLayout.h"
#include "compiler/builders/Barrier.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
namespace {

using Values = SmallVector<Value>;

bool isScalar(Value value) { return !isa<RankedTensorType>(value.getType()); }

class EntryBuilder {
public:
  EntryBuilder(const MemoryPlan &plan, func::FuncOp function)
      : plan(plan), placement(plan.placement),
        keepsScalarOps(function.getName() == entryName),
        builder(OpBuilder::atBlockBegin(function.addEntryBlock())),
        s(builder, function.getLoc()) {}

  void run(func::FuncOp graph) {
    if (Value tensor = placement.preloaded) {
      Placement::Copies preloaded;
      preloaded[tensor] = placement.temporaries.lookup(tensor).offset;
      fetch(preloaded);
      await(preloaded);
    }
    build(graph);
    func::ReturnOp::create(builder, graph.getLoc());
  }

private:
  /// Returns the scalars among the graph's results.
  Values build(func::FuncOp graph) {
    for (Operation &op : graph.front().without_terminator()) {
      s.location = op.getLoc();
      if (auto memory = placement.atOps.find(&op);
          memory != placement.atOps.end())
        llvm::TypeSwitch<Operation *>(&op)
            .Case<kernel::CallOp, kernel::ControlOp>(
                [&](auto typed) { build(typed, memory->second); })
            .Case<tensor::ExtractOp, kernel::BoxOp>(
                [&](auto typed) { build(typed); });
      else if (keepsScalarOps && llvm::all_of(op.getResults(), isScalar))
        builder.clone(op, scalars);
    }
    return scalarsOf(graph.front().back().getOperands());
  }

  Values scalarsOf(ValueRange values) const {
    return llvm::map_to_vector(
        llvm::make_filter_range(values, isScalar),
        [&](Value value) { return scalars.lookup(value); });
  }

  void build(kernel::CallOp call, const Placement::AtOp &memory) {
    fetch(memory.fetched);
    Values addresses;
    Shape homes;
    for (Value tensor : llvm::map_range(call.getOperands(), storageOf)) {
      Placement::Place place = placement.temporaries.lookup(tensor);
      if (memory.usable.contains(tensor))
        place = {Space::Vmem, memory.usable.lookup(tensor)};
      homes.push_back(static_cast<int64_t>(place.space));
      addresses.push_back(addressOf(tensor, place));
    }
    plan.kernels.lookup<kernel::FuncOp>(call.getCallee()).setHomes(homes);
    if (call.getChannel() != 0)
      addresses.push_back(s.index(call.getChannel()));
    s.create<kernel::InvokeOp>(call.getCallee(), addresses, call.getLabel(),
                               memory.liveScratchBytes);
    await(memory.fetched);
  }

  /// Every core loads and stores scalars for itself. None may go on, and reuse
  /// their memory, before all have.
  void build(tensor::ExtractOp load) {
    Value tensor = storageOf(load.getTensor());
    Placement::Place place = placement.temporaries.lookup(tensor);
    place.offset += View::of(load.getTensor()).layout.offset *
                    elementBytesOf(load.getType());
    scalars.map(load.getResult(),
                s.create<tpu::LoadOp>(load.getType(),
                                      elementTypeOf(load.getType()),
                                      place.space, addressOf(tensor, place)));
    awaitOtherCores(s, plan.target);
  }

  void build(kernel::BoxOp box) {
    Placement::Place place = placement.temporaries.lookup(box);
    s.create<tpu::StoreOp>(elementTypeOf(box.getType()), place.space,
                           addressOf(box, place),
                           scalars.lookup(box.getElement()));
    awaitOtherCores(s, plan.target);
  }

  void build(kernel::ControlOp control, const Placement::AtOp &memory) {
    fetch(memory.fetched);
    await(memory.fetched);
    Values state = scalarsOf(control.getState());
    SmallVector<func::FuncOp> bodies = control.getFunctions();
    state = control.getRepeats() ? buildLoop(control, bodies.front(), state)
                                 : buildChoice(control, bodies, 0, state);
    scalars.map(llvm::make_filter_range(control.getResults(), isScalar), state);
  }

  Values buildBody(kernel::ControlOp control, func::FuncOp body,
                   ValueRange state) {
    Values arguments(state);
    llvm::append_range(arguments, scalarsOf(control.getCaptured()));
    scalars.map(llvm::make_filter_range(body.getArguments(), isScalar),
                arguments);
    return build(body);
  }

  Values buildLoop(kernel::ControlOp control, func::FuncOp body,
                   ValueRange state) {
    auto test = [](OpBuilder &inner, Location location, ValueRange now) {
      scf::ConditionOp::create(inner, location, now.front(), now);
    };
    auto repeat = [&](OpBuilder &, Location location, ValueRange now) {
      scf::YieldOp::create(builder, location, buildBody(control, body, now));
    };
    return scf::WhileOp::create(builder, control.getLoc(), state.getTypes(),
                                state, test, repeat)
        .getResults();
  }

  /// Halves the bodies, of which the first has the number `first`.
  Values buildChoice(kernel::ControlOp control, ArrayRef<func::FuncOp> bodies,
                     int64_t first, ValueRange state) {
    if (bodies.size() == 1)
      return buildBody(control, bodies.front(), state);
    int64_t half = std::ssize(bodies) / 2;
    Value isLow =
        s.make<arith::CmpIOp>(arith::CmpIPredicate::ult, state.front(),
                              s.integerLike(state.front(), first + half));
    auto side = [&](ArrayRef<func::FuncOp> some, int64_t number) {
      return [=, this](OpBuilder &, Location location) {
        scf::YieldOp::create(builder, location,
                             buildChoice(control, some, number, state));
      };
    };
    return scf::IfOp::create(builder, control.getLoc(), isLow,
                             side(bodies.take_front(half), first),
                             side(bodies.drop_front(half), first + half))
        .getResults();
  }

  void fetch(const Placement::Copies &copies) {
    for (auto [tensor, address] : copies)
      tpu::DmaOp::create(
          builder, s.location, ElementType::U8, Space::Vmem, s.index(address),
          Shape{1}, Space::Hbm, addressOf(tensor, {}), Shape{1},
          s.index(byteSizeOf(tensor)), s.index(prefetchSemaphore(plan.target)),
          {}, {}, 0, nullptr);
  }

  void await(const Placement::Copies &copies) {
    if (!copies.empty())
      s.create<tpu::WaitOp>(s.index(prefetchSemaphore(plan.target)),
                            s.index(std::ssize(copies)));
  }

  Value addressOf(Value tensor, Placement::Place place) {
    if (place.space == Space::Vmem)
      return s.index(place.offset);
    return s.add(
        s.create<tpu::BufferOp>(builder.getIndexType(),
                                plan.buffers.lookup_or(tensor, plan.scratch)),
        place.offset);
  }

  const MemoryPlan &plan;
  const Placement &placement;
  bool keepsScalarOps;
  OpBuilder builder;
  Scalars s;
  IRMapping scalars;
};

} // namespace

void buildEntry(const MemoryPlan &plan, func::FuncOp graph, StringRef name) {
  OpBuilder builder(graph);
  EntryBuilder(plan, func::FuncOp::create(builder, graph.getLoc(), name,
                                          builder.getFunctionType({}, {})))
      .run(graph);
}

} // namespace tpuc
