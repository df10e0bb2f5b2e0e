#include "compiler/memory/EntryBuilder.h"

#include "compiler/analysis/StridedLayout.h"
#include "compiler/analysis/VmemMap.h"
#include "compiler/builders/Barrier.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tpuc {
namespace {

using Trip = Placement::Fetch::Trip;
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
      int64_t bytes = byteSizeOf(tensor);
      fetch({tensor,
             {1, bytes, {{0, bytes}}},
             placement.temporaries.lookup(tensor)},
            {});
      await(1);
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
      else if (keepsScalarOps && llvm::all_of(op.getResults(), isScalar) &&
               (op.getNumResults() == 0 || !scalars.contains(op.getResult(0))))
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
    for (const Placement::Fetch &piece : memory.fetches)
      fetch(placement.copies[piece.copy], piece);
    await(memory.awaitedBefore);
    if (memory.copiesFromByte)
      copyInBackground(call, *memory.copiesFromByte);
    else
      invoke(call, memory);
    await(memory.awaitedAfter);
    if (memory.sharesTransfers)
      awaitOtherCores(s, plan.target);
  }

  void invoke(kernel::CallOp call, const Placement::AtOp &memory) {
    Values addresses;
    Shape homes, tiles;
    for (auto [number, tensor] : llvm::enumerate(call.getOperands())) {
      auto [rows, rowBytes, tileRows, tileBytes] = tilesOf(tensor);
      tiles.append({rows, rowBytes, tileRows, tileBytes});
      if (auto copy = memory.copyOfOperand.find(number);
          copy != memory.copyOfOperand.end()) {
        homes.push_back(static_cast<int64_t>(Space::Vmem));
        addresses.push_back(
            addressOnChip(placement.copies[copy->second].place));
      } else {
        homes.push_back(static_cast<int64_t>(homeOf(tensor)));
        addresses.push_back(addressOf(tensor));
      }
    }
    if (llvm::all_of(tiles, [](int64_t number) { return number == 1; }))
      tiles.clear();
    if (call.getChannel() != 0)
      addresses.push_back(s.index(call.getChannel()));
    s.create<kernel::InvokeOp>(kernelFor(call, homes, tiles), addresses,
                               call.getLabel(), memory.liveScratchBytes,
                               call.getWorkAttr(), memory.uses);
  }

  /// The calls of equal layers share a kernel, but may have their tensors in
  /// different memories.
  StringRef kernelFor(kernel::CallOp call, const Shape &homes,
                      const Shape &tiles) {
    auto function = plan.kernels.lookup<kernel::FuncOp>(call.getCallee());
    std::map<std::pair<Shape, Shape>, kernel::FuncOp> &known =
        variants[function];
    kernel::FuncOp &variant = known[{homes, tiles}];
    if (!variant) {
      variant = function;
      if (known.size() > 1) {
        variant = function.clone();
        plan.kernels.insert(variant, std::next(function->getIterator()));
        variant.removeTilesAttr();
      }
      variant.setHomes(homes);
      if (!tiles.empty())
        variant.setTiles(tiles);
    }
    return variant.getSymName();
  }

  /// The first core copies it all, and the transfers of the others are empty.
  void copyInBackground(kernel::CallOp call, int64_t sourceOffset) {
    Value source = call.getInputs().front(), dest = call.getDests().front();
    Shape lengths(plan.target.cores), strides = {1};
    lengths[0] = byteSizeOf(dest);
    tpu::DmaOp::create(
        builder, s.location, ElementType::U8, homeOf(dest), addressOf(dest),
        strides, homeOf(source), s.add(addressOf(source), sourceOffset),
        strides, forThisCore(lengths), s.index(prefetchSemaphore(plan.target)),
        {}, {}, 0, nullptr)
        .setTiles(numbersOf(tilesOf(source)));
  }

  tpusim::Tiles tilesOf(Value tensor) const {
    return plan.layouts.tilesOf(storageOf(tensor));
  }

  /// Every core loads and stores scalars for itself.
  void build(tensor::ExtractOp load) {
    Value tensor = load.getTensor();
    int64_t offset =
        View::of(tensor).layout.offset * elementBytesOf(load.getType());
    scalars.map(
        load.getResult(),
        s.create<tpu::LoadOp>(
            load.getType(), elementTypeOf(load.getType()), homeOf(tensor),
            s.add(s.addressFor(load.getType(), addressOf(tensor)), offset)));
    finishScalarAccess(tensor);
  }

  void build(kernel::BoxOp box) {
    s.create<tpu::StoreOp>(elementTypeOf(box.getType()), homeOf(box),
                           s.addressFor(box.getType(), addressOf(box)),
                           scalars.lookup(box.getElement()));
    finishScalarAccess(box);
  }

  /// No core may go on, and reuse memory that they share, before all are done.
  void finishScalarAccess(Value tensor) {
    if (homeOf(tensor) == Space::Hbm)
      awaitOtherCores(s, plan.target);
  }

  void build(kernel::ControlOp control, const Placement::AtOp &memory) {
    llvm::SaveAndRestore inside(innermost, control);
    for (const Placement::Fetch &piece : memory.fetches)
      fetch(placement.copies[piece.copy], piece);
    await(std::ssize(memory.fetches));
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

  /// Starts the transfer of this core's share of a piece. A piece is some of
  /// the rows of the shares, or, if there is only one row, a part of that.
  void fetch(const Placement::Copy &copy, const Placement::Fetch &piece) {
    const Shares &shares = copy.shares;
    auto cut = [&](int64_t count, int64_t unit) {
      auto at = [&](double fraction) {
        return std::min(
            count,
            roundUp(std::llround(fraction * static_cast<double>(count)), unit));
      };
      return Shares::Span{at(piece.begin), at(piece.end)};
    };
    Shares::Span rows =
        shares.rows > 1 ? cut(shares.rows, 1) : Shares::Span{0, 1};
    Shape starts, lengths;
    for (Shares::Span span : shares.spans) {
      Shares::Span part = shares.rows > 1
                              ? Shares::Span{0, span.bytes()}
                              : cut(span.bytes(), VmemMap::alignmentBytes);
      starts.push_back(rows.begin * shares.rowBytes + span.begin + part.begin);
      lengths.push_back(part.bytes());
    }

    Value start = forThisCore(starts);
    Values shape = {forThisCore(lengths)};
    Shape strides = {1};
    // For a trip that will not run, the transfer is empty.
    if (piece.trip != Trip::This) {
      Value selector = innermost.getFunctions().front().getArgument(0);
      shape[0] = s.select(valueOn(piece.trip, selector), shape[0], s.index(0));
    }
    if (shares.rows > 1) {
      shape.insert(shape.begin(), s.index(rows.end - rows.begin));
      strides.insert(strides.begin(), shares.rowBytes);
    }
    Value dest = s.add(addressOnChip(copy.place), start);
    Value source = s.add(addressInHbm(copy.window, piece.trip), start);
    auto dma = tpu::DmaOp::create(
        builder, s.location, ElementType::U8, Space::Vmem, dest, strides,
        Space::Hbm, source, strides, shape,
        s.index(prefetchSemaphore(plan.target)), {}, {}, 0, nullptr);
    dma.setTiles(numbersOf(tilesOf(copy.window)));
    if (Schedule::of(dma).prefetchesInBackground)
      dma.setBackground(true);
  }

  void await(int64_t transfers) {
    if (transfers > 0)
      s.create<tpu::WaitOp>(s.index(prefetchSemaphore(plan.target)),
                            s.index(transfers));
  }

  /// The entry of `values` that has the number of the core.
  Value forThisCore(ArrayRef<int64_t> values) {
    if (llvm::all_equal(values))
      return s.index(values.empty() ? 0 : values.front());
    Value core =
        s.make<tpu::IdentifyOp>(builder.getIndexType(), tpusim::Identity::Core);
    Value chosen = s.index(values.front());
    for (int64_t number = 1; number < std::ssize(values); ++number)
      if (values[number] != values.front())
        chosen =
            s.select(s.equals(core, number), s.index(values[number]), chosen);
    return chosen;
  }

  /// Computes a scalar that follows from the counters of loops, which may be
  /// needed before its place in the graph, or for another trip of the innermost
  /// loop.
  Value valueOn(Trip trip, Value scalar) {
    IRMapping other;
    return valueOn(trip, scalar, trip == Trip::This ? scalars : other);
  }

  Value valueOn(Trip trip, Value scalar, IRMapping &known) {
    if (Value found = known.lookupOrNull(scalar))
      return found;
    if (trip != Trip::This) {
      Block &body = innermost.getFunctions().front().front();
      if (scalar.getParentBlock() != &body)
        return valueOn(Trip::This, scalar);
      if (auto argument = dyn_cast<BlockArgument>(scalar)) {
        unsigned number = argument.getArgNumber();
        bool changes =
            trip == Trip::Next && number < innermost.getState().size();
        return valueOn(Trip::This, changes ? body.back().getOperand(number)
                                           : innermost.getOperand(number));
      }
    }
    Operation *op = scalar.getDefiningOp();
    for (Value operand : op->getOperands())
      known.map(operand, valueOn(trip, operand, known));
    builder.clone(*op, known);
    return known.lookup(scalar);
  }

  Space homeOf(Value tensor) const {
    return placement.temporaries.lookup(storageOf(tensor)).space;
  }

  Value addressOf(Value tensor) {
    if (homeOf(tensor) == Space::Hbm)
      return addressInHbm(tensor, Trip::This);
    return addSliceOffsets(
        addressOnChip(placement.temporaries.lookup(storageOf(tensor))), tensor,
        Trip::This);
  }

  /// Where the tensor would start, in VMEM or CMEM. If a core holds only a
  /// later share of it, that lies before the place, and may be negative.
  Value addressOnChip(const Placement::Place &place) {
    return s.sub(s.index(place.offset), forThisCore(place.skippedBytes));
  }

  Value addressInHbm(Value tensor, Trip trip) {
    Value storage = storageOf(tensor);
    StringAttr buffer = plan.buffers.lookup(storage);
    Value address = s.create<tpu::BufferOp>(builder.getIndexType(),
                                            buffer ? buffer : plan.scratch);
    if (!buffer)
      address = s.add(address, placement.temporaries.lookup(storage).offset);
    return addSliceOffsets(address, tensor, trip);
  }

  Value addSliceOffsets(Value address, Value tensor, Trip trip) {
    auto slice = windowOf(tensor).getDefiningOp<kernel::SliceOp>();
    if (!slice)
      return address;
    Value elements = s.make<arith::IndexCastOp>(
        builder.getIndexType(), valueOn(trip, slice.getOffset()));
    Value source = slice.getSource();
    Value bytes =
        s.div(s.mul(elements, elementBytesOf(source.getType())),
              ceilDiv(productOf(shapeOf(source)), byteSizeOf(source)));
    return addSliceOffsets(s.add(address, bytes), source, trip);
  }

  const MemoryPlan &plan;
  const Placement &placement;
  bool keepsScalarOps;
  OpBuilder builder;
  Scalars s;
  IRMapping scalars;
  DenseMap<Operation *, std::map<std::pair<Shape, Shape>, kernel::FuncOp>>
      variants;
  /// The loop or branch that is being built.
  kernel::ControlOp innermost;
};

} // namespace

void buildEntry(const MemoryPlan &plan, func::FuncOp graph, StringRef name) {
  OpBuilder builder(graph);
  EntryBuilder(plan, func::FuncOp::create(builder, graph.getLoc(), name,
                                          builder.getFunctionType({}, {})))
      .run(graph);
}

} // namespace tpuc
