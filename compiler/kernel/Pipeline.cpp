#include "compiler/Passes.h"
#include "compiler/kernel/Barrier.h"

namespace tpuc {
#define GEN_PASS_DEF_PIPELINE
#include "compiler/Passes.h.inc"

namespace {

using kernel::Role;

struct Range {
  int64_t least, most;
};

/// The values that a position takes over the grid, if it is simple enough.
std::optional<Range> rangeOf(Value position, ArrayRef<int64_t> grid) {
  if (std::optional<int64_t> constant = getConstantIntValue(position))
    return Range{*constant, *constant};
  if (auto index = dyn_cast<BlockArgument>(position))
    return Range{0, grid[index.getArgNumber()] - 1};
  Operation *op = position.getDefiningOp();
  if (!isa<arith::AddIOp, arith::MulIOp>(op))
    return std::nullopt;
  std::optional<Range> a = rangeOf(op->getOperand(0), grid);
  std::optional<Range> b = rangeOf(op->getOperand(1), grid);
  if (!a || !b)
    return std::nullopt;
  if (isa<arith::AddIOp>(op))
    return Range{a->least + b->least, a->most + b->most};
  auto [least, most] = std::minmax({a->least * b->least, a->least * b->most,
                                    a->most * b->least, a->most * b->most});
  return Range{least, most};
}

/// One operand's buffers in VMEM, and the transfers that fill or drain them.
struct Stream {
  kernel::BlockAttr block;
  MemRefType type;
  int64_t semaphore = 0;
  Space home = Space::Hbm;
  Value tensorAddress;
  int64_t firstBuffer = 0;
  int64_t bufferBytes = 0;
  size_t firstPosition = 0;
  SmallVector<std::optional<Range>> ranges;

  bool is(Role role) const {
    return block.getBuffers() > 0 && block.getRole() == role;
  }
  ArrayRef<Value> positionsIn(ArrayRef<Value> all) const {
    return all.slice(firstPosition, ranges.size());
  }

  Value bufferAfter(const Scalars &s, Value buffer) const {
    int64_t last = firstBuffer + (block.getBuffers() - 1) * bufferBytes;
    if (block.getBuffers() < 2)
      return buffer;
    if (block.getBuffers() == 2)
      return s.sub(s.index(firstBuffer + last), buffer);
    return s.select(s.equals(buffer, last), s.index(firstBuffer),
                    s.add(buffer, bufferBytes));
  }

  Value moves(const Scalars &s, ArrayRef<Value> from,
              ArrayRef<Value> to) const {
    Value differs = s.boolean(false);
    for (auto [range, now, then] :
         llvm::zip(ranges, positionsIn(from), positionsIn(to)))
      if (!range || range->least != range->most)
        differs = s.either(s.differs(now, then), differs);
    return differs;
  }

  /// Moves the part of the block that lies within the tensor, and pads the rest
  /// if the block asks for it.
  void startTransfer(const Scalars &s, ArrayRef<Value> allPositions,
                     Value buffer) const {
    int64_t bytes = elementBytesOf(type);
    Value address = s.add(tensorAddress, block.getOffset() * bytes);
    SmallVector<Value> shape, padLow, padHigh;
    Shape tensorStrides, bufferStrides;
    for (auto [position, range, extent, bufferStride, size, stride] : llvm::zip(
             positionsIn(allPositions), ranges, type.getShape(),
             type.getStridesAndOffset().first, block.getSizes().asArrayRef(),
             block.getStrides().asArrayRef())) {
      bool mayUnderrun = block.getPadding() && (!range || range->least < 0);
      bool mayOverrun = !range || range->most + extent > size;
      Value zero = s.index(0);
      Value first = mayUnderrun ? s.max(position, 0) : position;
      Value beyond =
          mayOverrun ? s.max(s.add(position, extent - size), 0) : zero;
      address = s.add(s.mul(first, stride * bytes), address);
      if (extent == 1 && !mayUnderrun && !mayOverrun)
        continue;
      tensorStrides.push_back(stride * bytes);
      bufferStrides.push_back(bufferStride * bytes);
      shape.push_back(s.index(extent));
      if (block.getPadding()) {
        padLow.push_back(s.sub(first, position));
        padHigh.push_back(beyond);
      } else {
        shape.back() = s.sub(shape.back(), beyond);
      }
    }

    ElementType element = elementTypeOf(type);
    if (block.getRole() == Role::Output)
      tpu::DmaOp::create(s.builder, s.location, element, home, address,
                         tensorStrides, Space::Vmem, buffer, bufferStrides,
                         shape, semaphore, {}, {}, 0, nullptr);
    else
      tpu::DmaOp::create(
          s.builder, s.location, element, Space::Vmem, buffer, bufferStrides,
          home, address, tensorStrides, shape, semaphore, padLow, padHigh,
          block.getPadding() ? tpu::registerBitsOf(block.getPadding()) : 0,
          nullptr);
  }

  void wait(const Scalars &s, Value count) const {
    tpu::WaitOp::create(s.builder, s.location, semaphore, count);
  }
};

/// What one step hands to the next.
struct State {
  SmallVector<Value> index;
  SmallVector<Value> buffers;
  /// For each stream, its transfers that have had no wait.
  SmallVector<Value> unwaited;

  SmallVector<Value> flatten() const {
    return llvm::to_vector_of<Value>(
        llvm::concat<const Value>(index, buffers, unwaited));
  }
  void unflatten(ValueRange values) {
    for (auto [slot, value] :
         llvm::zip(llvm::concat<Value>(index, buffers, unwaited), values))
      slot = value;
  }
};

/// As in "grid 4x2; input 2 x bf16[512,256], output 2 x f32[512,128]".
std::string describeBlocks(kernel::FuncOp function) {
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::interleave(function.getGrid(), out << "grid ", "x");
  out << (function.getGrid().empty() ? "1" : "");
  for (size_t i = 0; i < function.getBlocks().size(); ++i) {
    kernel::BlockAttr block = function.getBlock(i);
    Value memref = function.getBlockArgument(i);
    out << (i == 0 ? "; " : ", ") << stringifyRole(block.getRole()) << ' '
        << (block.getBuffers() == 0 ? "whole"
                                    : std::to_string(block.getBuffers()) + " x")
        << ' '
        << tpusim::TensorType{elementTypeOf(memref.getType()),
                              shapeOf(memref).vec()}
               .str();
    if (i < function.getTensorCount() && function.getHomesAttr() &&
        static_cast<Space>(function.getHomesAttr()[i]) == Space::Vmem)
      out << (block.getRole() == Role::Input ? " from vmem" : " to vmem");
  }
  return text;
}

class Pipeliner {
public:
  Pipeliner(const Target &target, kernel::FuncOp source)
      : target(target), source(source), grid(source.getGrid()), builder(source),
        s(builder, source.getLoc()) {}

  LogicalResult run() {
    auto function = func::FuncOp::create(
        builder, s.location, source.getSymName(),
        builder.getFunctionType(
            SmallVector<Type>(source.getTensorCount(), builder.getIndexType()),
            {}));
    function.setPrivate();
    function->setAttr(attr::blocksInWords,
                      builder.getStringAttr(describeBlocks(source)));
    builder.setInsertionPointToStart(function.addEntryBlock());
    if (failed(placeStreams(function.getArguments())))
      return failure();

    if (target.cores == 1) {
      runSteps(s.index(0), s.index(productOf(grid)));
    } else {
      runShare();
      // The next kernel may read what any core wrote.
      awaitOtherCores(s, target);
    }
    func::ReturnOp::create(builder, s.location);
    source.erase();
    return success();
  }

private:
  /// Each core takes one run of the grid's parallel indices.
  void runShare() {
    auto marked = source->getAttrOfType<IntegerAttr>(attr::parallelDims);
    int64_t parallel = productOf(grid.take_front(marked ? marked.getInt() : 0));
    int64_t share =
        ceilDiv(parallel, target.cores) * (productOf(grid) / parallel);
    Value first =
        s.mul(tpu::CoreOp::create(builder, s.location, builder.getIndexType()),
              share);
    Value count = s.min(s.sub(s.index(productOf(grid)), first), share);
    s.when(s.less(s.index(0), count),
           [&] { runSteps(first, share == 1 ? s.index(1) : count); });
  }

  void runSteps(Value first, Value count) {
    State state = start(first);
    if (getConstantIntValue(count) == 1) {
      state = step(state, s.index(0));
    } else {
      Value last = s.add(count, -1);
      fetchAhead(state, s.less(s.index(0), last));
      auto loop = scf::ForOp::create(
          builder, s.location, s.index(0), count, s.index(1), state.flatten(),
          [&](OpBuilder &, Location, Value done, ValueRange values) {
            state.unflatten(values);
            scf::YieldOp::create(builder, s.location,
                                 step(state, s.sub(last, done)).flatten());
          });
      state.unflatten(loop.getResults());
    }
    for (auto [stream, unwaited] : llvm::zip(streams, state.unwaited))
      if (stream.is(Role::Output))
        stream.wait(s, unwaited);
  }

  LogicalResult placeStreams(ValueRange addresses) {
    ValueRange positions = source.getPositions().front().back().getOperands();
    int64_t used = 0;
    size_t nextPosition = 0;
    for (size_t i = 0; i < source.getBlocks().size(); ++i) {
      Stream &stream = streams.emplace_back();
      stream.block = source.getBlock(i);
      stream.type = cast<MemRefType>(source.getBlockArgument(i).getType());
      stream.semaphore = static_cast<int64_t>(i) + 1;
      if (i < addresses.size()) {
        stream.tensorAddress = addresses[i];
        if (source.getHomesAttr())
          stream.home = static_cast<Space>(source.getHomesAttr()[i]);
      }
      if (stream.block.getBuffers() == 0)
        continue;
      stream.firstBuffer = used;
      stream.bufferBytes = vmemBytesOf(target, stream.type);
      used += stream.block.getBuffers() * stream.bufferBytes;
      stream.firstPosition = nextPosition;
      for (int64_t dim = 0; dim < stream.type.getRank(); ++dim)
        stream.ranges.push_back(rangeOf(positions[nextPosition++], grid));
    }
    if (used > target.vmemBytes())
      return emitError(s.location, "the kernel's blocks need ")
             << used << " bytes of VMEM, but there are " << target.vmemBytes();
    if (std::ssize(addresses) > maxKernelOperands(target))
      return emitError(s.location, "the kernel has ")
             << addresses.size() << " operands, too many for dma.semaphores";
    return success();
  }

  SmallVector<Value> positionsAt(ValueRange index) {
    return inlineRegion(builder, source.getPositions(), index);
  }

  State start(Value firstStep) {
    State state;
    for (auto [steps, stride] : llvm::zip(grid, computeSuffixProduct(grid)))
      state.index.push_back(s.make<arith::RemUIOp>(
          s.make<arith::DivUIOp>(firstStep, s.index(stride)), s.index(steps)));
    SmallVector<Value> positions = positionsAt(state.index);
    for (const Stream &stream : streams) {
      state.buffers.push_back(s.index(stream.firstBuffer));
      state.unwaited.push_back(s.index(stream.is(Role::Input) ? 1 : 0));
      if (stream.is(Role::Input))
        stream.startTransfer(s, positions, state.buffers.back());
    }
    return state;
  }

  SmallVector<Value> nextIndex(SmallVector<Value> index) {
    Value carry = s.boolean(true);
    for (auto [value, steps] : llvm::reverse(llvm::zip(index, grid))) {
      Value wraps = s.equals(value, steps - 1);
      value =
          s.select(carry, s.select(wraps, s.index(0), s.add(value, 1)), value);
      carry = s.both(wraps, carry);
    }
    return index;
  }

  void runBody(const State &state) {
    SmallVector<Value> arguments = state.index;
    for (auto [stream, buffer] : llvm::zip(streams, state.buffers)) {
      bool isWhole = stream.block.getBuffers() == 0;
      arguments.push_back(tpu::BlockOp::create(
          builder, s.location, stream.type, isWhole ? stream.home : Space::Vmem,
          isWhole ? stream.tensorAddress : buffer));
    }
    inlineRegion(builder, source.getBody(), arguments);
  }

  /// Starts the loads of the step after `state`, for inputs with three buffers.
  void fetchAhead(const State &state, Value stepExists) {
    auto isDeep = [](const Stream &stream) {
      return stream.is(Role::Input) && stream.block.getBuffers() == 3;
    };
    if (llvm::none_of(streams, isDeep))
      return;
    SmallVector<Value> from = positionsAt(state.index);
    SmallVector<Value> to = positionsAt(nextIndex(state.index));
    for (size_t i = 0; i < streams.size(); ++i)
      if (const Stream &stream = streams[i]; isDeep(stream))
        s.when(s.both(stepExists, stream.moves(s, from, to)), [&] {
          stream.startTransfer(s, to, stream.bufferAfter(s, state.buffers[i]));
        });
  }

  State step(const State &state, Value stepsAfter) {
    State next = state;
    next.index = nextIndex(state.index);
    SmallVector<Value> positions = positionsAt(state.index);
    SmallVector<Value> nextPositions = positionsAt(next.index);
    Value isLast = s.equals(stepsAfter, 0);
    Value goesOn = s.make<arith::XOrIOp>(isLast, s.boolean(true));

    SmallVector<Value> moves;
    for (auto [stream, buffer] : llvm::zip(streams, next.buffers)) {
      moves.push_back(
          s.both(goesOn, stream.moves(s, positions, nextPositions)));
      buffer = s.select(moves.back(), stream.bufferAfter(s, buffer), buffer);
    }
    auto fetchNext = [&](int64_t bufferCount) {
      for (size_t i = 0; i < streams.size(); ++i)
        if (streams[i].is(Role::Input) &&
            streams[i].block.getBuffers() == bufferCount)
          s.when(moves[i], [&] {
            streams[i].startTransfer(s, nextPositions, next.buffers[i]);
          });
    };
    auto count = [&](Value condition) {
      return s.make<arith::IndexCastUIOp>(builder.getIndexType(), condition);
    };

    fetchNext(2);
    fetchAhead(next, s.less(s.index(1), stepsAfter));
    for (auto [stream, unwaited, moved] :
         llvm::zip(streams, next.unwaited, moves)) {
      if (stream.is(Role::Input)) {
        stream.wait(s, std::exchange(unwaited, count(moved)));
      } else if (stream.is(Role::Output)) {
        // The buffer about to be written is free once only the others drain.
        Value draining = s.min(unwaited, stream.block.getBuffers() - 1);
        stream.wait(s, s.sub(std::exchange(unwaited, draining), draining));
      }
    }
    runBody(state);
    for (size_t i = 0; i < streams.size(); ++i) {
      if (!streams[i].is(Role::Output))
        continue;
      Value isComplete = s.either(moves[i], isLast);
      s.when(isComplete,
             [&] { streams[i].startTransfer(s, positions, state.buffers[i]); });
      next.unwaited[i] = s.add(next.unwaited[i], count(isComplete));
    }
    fetchNext(1);
    return next;
  }

  const Target &target;
  kernel::FuncOp source;
  ArrayRef<int64_t> grid;
  OpBuilder builder;
  Scalars s;
  SmallVector<Stream, 4> streams;
};

struct Pipeline : impl::PipelineBase<Pipeline> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    std::optional<Target> target = targetOf(module);
    if (!target)
      return signalPassFailure();
    for (auto function :
         llvm::make_early_inc_range(module.getOps<kernel::FuncOp>()))
      if (failed(Pipeliner(*target, function).run()))
        return signalPassFailure();
    module.walk([](kernel::LaunchOp launch) {
      OpBuilder builder(launch);
      func::CallOp::create(builder, launch.getLoc(), launch.getCalleeAttr(),
                           TypeRange(), launch.getAddresses())
          ->setDiscardableAttrs(launch->getDiscardableAttrDictionary());
      launch.erase();
    });
  }
};

} // namespace
} // namespace tpuc
