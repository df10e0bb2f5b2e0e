#include "compiler/Passes.h"
#include "compiler/graph/GenericBuilder.h"
#include "compiler/kernel/BlockCost.h"
#include "compiler/kernel/KernelBuilder.h"
#include "compiler/kernel/Tiling.h"

namespace tpuc {
namespace {

/// Builds one member's linalg ops on the blocks of a step. Buffers and the
/// kernel's operands have the same numbers.
class MemberTiler {
public:
  MemberTiler(const Group &group, const Group::Member &member,
              const KernelBuilder::Step &step)
      : group(group), member(member), op(member.op), step(step),
        s(step.scalars), location(op.getLoc()) {}

  void initializeResults() {
    Shape reduced = member.dims();
    llvm::erase_if(reduced,
                   [&](int64_t dim) { return !group.reduces(member, dim); });
    for (auto [init, buffer] :
         llvm::zip(op.getDpsInitsMutable(), member.resultBuffers))
      if (isUsed(op, init))
        s.when(step.isFirst(reduced), [&] { initialize(init, buffer); });
  }

  void compute() {
    Shape dims = member.dims();
    ArrayRef<int64_t> inputs =
        ArrayRef(member.operandBuffers).take_front(op.getNumDpsInputs());
    Shape used =
        llvm::filter_to_vector<6>(inputs, [](int64_t b) { return b >= 0; });
    SmallVector<Value> starts =
        llvm::map_to_vector(dims, [&](int64_t dim) { return step.start(dim); });
    linalg::GenericOp tiled = buildGeneric(
        dims, used, member.resultBuffers,
        [&](OpBuilder &inner, ValueRange args) {
          SmallVector<Value> arguments;
          size_t next = 0;
          for (int64_t buffer : inputs)
            arguments.push_back(buffer < 0 ? Value() : args[next++]);
          llvm::append_range(arguments, args.take_back(op.getNumResults()));
          return cloneBody(inner, op, arguments, [&](unsigned loop) {
            return buildIndex(Scalars(inner, location), loop, dims, starts);
          });
        });
    copyMarks(op, tiled);
  }

  /// For the group's running maximum, in place of the two above. It starts
  /// finite, so that a block of masked scores has weights of zero, not NaN.
  void raiseMaximum(const Group::RunningMax &running) {
    int64_t peak = member.resultBuffers[0];
    auto type = cast<FloatType>(group.buffers[peak].element);
    Value isFirst = step.isFirst(group.accumulatedDims());
    Value isLater = s.make<arith::XOrIOp>(isFirst, s.boolean(true));
    s.when(isFirst, [&] {
      linalg::FillOp::create(
          s.builder, location,
          s.constant(
              FloatAttr::get(type, APFloat::getLargest(type.getFloatSemantics(),
                                                       /*Negative=*/true))),
          step.block(peak));
    });
    s.when(isLater, [&] {
      update(running.correction, peak,
             [](const Scalars &, Value, Value before) { return before; });
    });
    compute();
    s.when(isLater, [&] {
      update(running.correction, peak,
             [](const Scalars &inner, Value before, Value now) {
               return inner.make<math::ExpOp>(
                   inner.make<arith::SubFOp>(before, now));
             });
      for (int64_t sum : running.sums)
        update(sum, running.correction,
               [](const Scalars &inner, Value total, Value correction) {
                 return inner.make<arith::MulFOp>(total, correction);
               });
    });
  }

private:
  /// Sets each element of `dest` to `combine(dest, source)`, in f32.
  void update(int64_t dest, int64_t source,
              function_ref<Value(const Scalars &, Value, Value)> combine) {
    Shape dims =
        llvm::map_to_vector<6>(group.buffers[dest].access.axes,
                               [](const Axis &axis) { return axis.loop(); });
    buildGeneric(dims, source, dest, [&](OpBuilder &builder, ValueRange args) {
      Scalars inner(builder, location);
      Value wide = args[0].getType().isF32()
                       ? args[0]
                       : inner.make<arith::ExtFOp>(args[1].getType(), args[0]);
      return SmallVector<Value>{combine(inner, args[1], wide)};
    });
  }

  void initialize(OpOperand &init, int64_t buffer) {
    int64_t source = member.operandBuffers[init.getOperandNumber()];
    if (source < 0) {
      TypedAttr constant = findSplat(init.get());
      linalg::FillOp::create(
          s.builder, location,
          s.constant(
              constant ? constant
                       : s.builder.getZeroAttr(group.buffers[buffer].element)),
          step.block(buffer));
      return;
    }
    Shape dims = member.dims();
    llvm::erase_if(dims,
                   [&](int64_t dim) { return group.reduces(member, dim); });
    buildGeneric(dims, source, buffer, [](OpBuilder &, ValueRange args) {
      return SmallVector<Value>{args[0]};
    });
  }

  /// In 32 bits where they suffice, since 64-bit lanes cost twice as much.
  Value buildIndex(const Scalars &inner, unsigned loop, ArrayRef<int64_t> dims,
                   ArrayRef<Value> starts) {
    Type indexType = inner.builder.getIndexType();
    Type type = op.getStaticLoopRanges()[loop] > INT32_MAX
                    ? indexType
                    : inner.builder.getI32Type();
    auto convert = [&](Value value, Type to) {
      return value.getType() == to ? value
                                   : inner.make<arith::IndexCastOp>(to, value);
    };
    Value index = convert(inner.index(0), type);
    for (int64_t dim : member.dimsOfLoop[loop]) {
      size_t position = llvm::find(dims, dim) - dims.begin();
      Value local = linalg::IndexOp::create(inner.builder, location, position);
      index = inner.add(
          inner.add(convert(local, type), convert(starts[position], type)),
          inner.mul(index, group.extents[dim]));
    }
    return convert(index, indexType);
  }

  AffineMap mapOf(int64_t buffer, ArrayRef<int64_t> dims) const {
    SmallVector<AffineExpr> indices;
    for (const Axis &axis : group.buffers[buffer].access.axes) {
      AffineExpr index = s.builder.getAffineConstantExpr(0);
      for (Axis::Term term : axis.terms)
        index = index + s.builder.getAffineDimExpr(llvm::find(dims, term.loop) -
                                                   dims.begin()) *
                            term.coefficient;
      indices.push_back(index);
    }
    return AffineMap::get(dims.size(), 0, indices, s.builder.getContext());
  }

  /// A memref that is never read, from which linalg takes the loops' extents.
  Value buildIterationSpace(ArrayRef<int64_t> dims) const {
    Shape full = llvm::map_to_vector<6>(
        dims, [&](int64_t dim) { return step.fullSize(dim); });
    Value space = memref::AllocaOp::create(
        s.builder, location, MemRefType::get(full, s.builder.getI1Type()));
    return memref::SubViewOp::create(
        s.builder, location, space,
        SmallVector<OpFoldResult>(dims.size(), s.builder.getIndexAttr(0)),
        llvm::map_to_vector(dims, [&](int64_t dim) { return step.size(dim); }),
        SmallVector<OpFoldResult>(dims.size(), s.builder.getIndexAttr(1)));
  }

  linalg::GenericOp
  buildGeneric(ArrayRef<int64_t> dims, ArrayRef<int64_t> inputs,
               ArrayRef<int64_t> outputs,
               function_ref<SmallVector<Value>(OpBuilder &, ValueRange)> body) {
    SmallVector<Value> ins, outs;
    SmallVector<AffineMap> maps, plainMaps;
    for (int64_t buffer : llvm::concat<const int64_t>(inputs, outputs)) {
      (ins.size() < inputs.size() ? ins : outs).push_back(step.block(buffer));
      maps.push_back(mapOf(buffer, dims));
      if (group.buffers[buffer].access.isPlain())
        plainMaps.push_back(maps.back());
    }
    if (!coversLoops(plainMaps, dims.size())) {
      maps.insert(maps.begin() + ins.size(),
                  s.builder.getMultiDimIdentityMap(dims.size()));
      ins.push_back(buildIterationSpace(dims));
    }
    auto iterators = llvm::map_to_vector(dims, [&](int64_t dim) {
      return group.buffers[outputs[0]].access.uses(dim)
                 ? utils::IteratorType::parallel
                 : utils::IteratorType::reduction;
    });
    return linalg::GenericOp::create(
        s.builder, location, ins, outs, maps, iterators,
        [&](OpBuilder &inner, Location, ValueRange args) {
          linalg::YieldOp::create(inner, location, body(inner, args));
        });
  }

  const Group &group;
  const Group::Member &member;
  linalg::GenericOp op;
  const KernelBuilder::Step &step;
  const Scalars &s;
  Location location;
};

/// Builds the members whose entry of `stages` is `stage`.
void buildStage(const Group &group, const Blocking &blocking,
                const KernelBuilder::Step &step, ArrayRef<int64_t> stages,
                int64_t stage) {
  std::array<SmallVector<const Group::Member *>, 2> byEpilogue;
  for (auto [member, its] : llvm::zip(group.members, stages))
    if (its == stage)
      byEpilogue[member.isEpilogue].push_back(&member);
  auto build = [&](bool epilogue) {
    for (const Group::Member *member : byEpilogue[epilogue]) {
      MemberTiler tiler(group, *member, step);
      if (blocking.rescales(group) &&
          member == &group.members[group.runningMax->member]) {
        tiler.raiseMaximum(*group.runningMax);
        continue;
      }
      tiler.initializeResults();
      tiler.compute();
    }
  };
  build(/*epilogue=*/false);
  if (!byEpilogue[1].empty())
    step.scalars.when(step.isLast(group.accumulatedDims()),
                      [&] { build(/*epilogue=*/true); });
}

/// A software pipeline: in each round, stage n works on the slice that stage
/// n - 1 had in the round before.
void buildSlices(const Group &group, const Blocking &blocking,
                 const KernelBuilder::Step &step) {
  const Scalars &s = step.scalars;
  int64_t dim = blocking.slicedDim, size = blocking.sliceSize;
  Shape stages = group.stagesAlong(dim);
  buildStage(group, blocking, step, stages, -1);

  // Vector stages go first: the many instructions of a contraction may fill the
  // MXUs' queues, and hold up whatever follows them.
  llvm::SmallSetVector<int64_t, 4> order;
  for (bool usesMxu : {false, true})
    for (auto [member, stage] : llvm::zip(group.members, stages))
      if (stage >= 0 && member.usesMxu() == usesMxu)
        order.insert(stage);

  Value length = s.valueOf(step.size(dim));
  int64_t lag = std::ranges::max(stages) * size;
  s.repeat(s.add(length, lag), blocking.sizes[dim] + lag, size, [&](Value at) {
    for (int64_t stage : order) {
      Value offset = s.add(at, -stage * size);
      s.when(s.make<arith::CmpIOp>(arith::CmpIPredicate::ult, offset, length),
             [&] {
               buildStage(group, blocking, step.slice(dim, offset, size),
                          stages, stage);
               eraseDeadOps(*s.builder.getInsertionBlock());
             });
    }
  });
}

} // namespace

kernel::CallOp tileGroup(const Target &target, const Group &group,
                         const Blocking &blocking, StringRef name) {
  Location location =
      anchorOf(llvm::map_to_vector(
                   group.members,
                   [](const Group::Member &member) { return member.op; }))
          .getLoc();
  Operation *last = group.members.back().op;
  OpBuilder builder(last);
  KernelBuilder kernel(target, location, group.extents, blocking);
  SmallVector<Value> replaced;
  for (auto [index, buffer] : llvm::enumerate(group.buffers)) {
    kernel::Role role = kernel::Role::Scratch;
    Value tensor;
    if (!buffer.result) {
      role = kernel::Role::Input;
      tensor = buffer.access.base;
    } else if (kernel::UpdateOp update = buffer.update) {
      role = kernel::Role::Output;
      tensor = update.getDest();
      replaced.push_back(update);
    } else if (buffer.stored) {
      role = kernel::Role::Output;
      tensor = createEmpty(builder, location, shapeOf(buffer.result),
                           buffer.element);
      replaced.push_back(buffer.result);
    }
    kernel.addBlocked(role, tensor, buffer.element, buffer.access,
                      bufferCountOf(group, index, blocking));
  }
  if (replaced.empty())
    return {};

  kernel.allowSplitting([&](int64_t dim) {
    return group.kinds[dim] == Group::DimKind::Parallel;
  });
  kernel::CallOp call =
      kernel.build(builder, name, [&](const KernelBuilder::Step &step) {
        if (blocking.isSliced())
          buildSlices(group, blocking, step);
        else
          buildStage(group, blocking, step, Shape(group.members.size()), 0);
      });

  int64_t macs = 0;
  for (const Group::Member &member : group.members)
    if (linalg::GenericOp op = member.op; op->hasAttr(attr::matrix))
      macs += productOf(op.getStaticLoopRanges());
  call->setAttr(attr::matrixCycles,
                builder.getI64IntegerAttr(macs / target.peakMacsPerCycle()));
  if (last->hasAttr(attr::atLoad))
    call->setAttr(attr::atLoad, builder.getUnitAttr());
  for (auto [before, after] : llvm::zip(replaced, call.getResults()))
    before.replaceAllUsesWith(after);
  return call;
}

} // namespace tpuc
