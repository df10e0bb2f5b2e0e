#include "compiler/builders/GenericBuilder.h"
#include "compiler/fusion/BlockCost.h"
#include "compiler/ir/NumberFormats.h"
#include "compiler/ir/Passes.h"
#include "compiler/kernel/LiveSteps.h"
#include "compiler/kernel/Tiling.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {
namespace {

/// Builds the linalg ops of one of a group's loops, on the blocks of a grid
/// step. The group's buffers and the kernel's operands have the same numbers.
class LoopTiler {
public:
  LoopTiler(const Group &group, const Group::Loop &loop,
            const KernelBuilder::GridStep &step, const LiveSteps &live)
      : group(group), loop(loop), step(step), live(live), s(step.scalars),
        location(group.lastOf(loop).op->getLoc()) {}

  void initializeResults(const Group::Member &member) {
    linalg::GenericOp op = member.op;
    Shape reduced = member.dims();
    llvm::erase_if(reduced,
                   [&](int64_t dim) { return !group.reduces(member, dim); });
    for (auto [init, buffer] :
         llvm::zip(op.getDpsInitsMutable(), member.resultBuffers))
      if (isUsed(op, init))
        s.when(step.isFirst(reduced),
               [&] { initialize(member, init, buffer); });
  }

  void compute() {
    live.forEachPart(step, loop,
                     [&](const KernelBuilder::GridStep &part, bool isPlain) {
                       LoopTiler(group, loop, part, live).computePart(isPlain);
                     });
  }

  void computePart(bool isPlain) {
    Shape dims = group.lastOf(loop).dims();
    SmallVector<Value> starts =
        llvm::map_to_vector(dims, [&](int64_t dim) { return step.start(dim); });
    auto body = [&](OpBuilder &inner, ValueRange args) {
      DenseMap<int64_t, Value> elements;
      for (auto [buffer, element] : llvm::zip(
               llvm::concat<const int64_t>(loop.loads, loop.stores), args))
        elements[buffer] = element;
      auto elementOf = [&](int64_t buffer) { return elements.lookup(buffer); };
      for (const Group::Member &member : group.membersOf(loop)) {
        auto arguments = llvm::map_to_vector(
            llvm::concat<const int64_t>(member.inputBuffers(),
                                        member.resultBuffers),
            elementOf);
        auto indexOf = [&](unsigned index) {
          return buildIndex(Scalars(inner, location), member, index, dims,
                            starts);
        };
        for (auto [buffer, element] : llvm::zip(
                 member.resultBuffers,
                 isPlain
                     ? live.clonePlainBody(inner, member.op, arguments, indexOf)
                     : cloneBody(inner, member.op, arguments, indexOf)))
          elements[buffer] = element;
      }
      return llvm::map_to_vector(loop.stores, elementOf);
    };
    copyMarks(group.lastOf(loop).op,
              buildGeneric(dims, loop.loads, loop.stores, body));
  }

  /// Takes the place of `compute` for the group's running maximum, and rescales
  /// the sums when that rises. The maximum starts finite, so that a block of
  /// masked scores gets weights of zero, not NaN.
  void raiseMaximum(const Group::RunningMax &running) {
    int64_t peak = group.lastOf(loop).resultBuffers[0];
    auto type = cast<FloatType>(group.buffers[peak].element);
    Value isFirst = step.isFirst(group.accumulatedDims());
    Value isLater = s.make<arith::XOrIOp>(isFirst, s.boolean(true));
    auto lowest = FloatAttr::get(type, lowestOf(type));
    // A maximum that is stored must be exact, so it is made finite only later.
    bool isStored = running.stored >= 0;
    if (isStored)
      initializeResults(group.lastOf(loop));
    else
      s.when(isFirst, [&] { fill(peak, lowest); });
    s.when(isLater, [&] {
      copy(running.correction, peak);
      if (isStored)
        copy(peak, running.stored);
    });
    compute();
    if (isStored) {
      copy(running.stored, peak);
      update(peak, running.stored,
             [&](const Scalars &inner, Value, Value exact) {
               return inner.make<arith::MaximumFOp>(
                   exact, inner.like(exact, lowest.getValueAsDouble()));
             });
    }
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

  void copy(int64_t dest, int64_t source) {
    update(dest, source,
           [](const Scalars &, Value, Value from) { return from; });
  }

  /// Faults if the loop's final maximum is beyond the limits that skipping
  /// needs.
  void checkMaximum() {
    int64_t peak = group.members[*group.live->checkedMaximum].resultBuffers[0];
    s.when(live.mustCheck(step), [&] {
      update(peak, -1, [&](const Scalars &inner, Value maximum, Value) {
        live.check(inner, maximum);
        return maximum;
      });
    });
  }

private:
  void fill(int64_t buffer, TypedAttr constant) {
    Value element = s.constant(constant);
    linalg::FillOp::create(s.builder, location, element, step.block(buffer));
  }

  /// Sets each element of `dest` to `combine(dest, source)`, in f32. The source
  /// may be -1, for none.
  void update(int64_t dest, int64_t source,
              function_ref<Value(const Scalars &, Value, Value)> combine) {
    Shape dims =
        llvm::map_to_vector<6>(group.buffers[dest].access.axes,
                               [](const Axis &axis) { return axis.iterDim(); });
    buildGeneric(dims, Shape(source < 0 ? 0 : 1, source), dest,
                 [&](OpBuilder &builder, ValueRange args) {
                   Scalars inner(builder, location);
                   Type wide = builder.getF32Type();
                   Value combined =
                       combine(inner, inner.castFloat(args.back(), wide),
                               inner.castFloat(args.front(), wide));
                   return SmallVector<Value>{
                       inner.castFloat(combined, args.back().getType())};
                 });
  }

  void initialize(const Group::Member &member, OpOperand &init,
                  int64_t buffer) {
    int64_t source = member.operandBuffers[init.getOperandNumber()];
    if (source < 0) {
      TypedAttr constant = findSplat(init.get());
      Type element = group.buffers[buffer].element;
      return fill(buffer, constant ? constant : s.builder.getZeroAttr(element));
    }
    Shape dims = member.dims();
    llvm::erase_if(dims,
                   [&](int64_t dim) { return group.reduces(member, dim); });
    buildGeneric(dims, source, buffer, [](OpBuilder &, ValueRange args) {
      return SmallVector<Value>{args[0]};
    });
  }

  /// Builds the index along one of a member's iteration dimensions. It uses 32
  /// bits where they suffice, since 64-bit lanes cost twice as much.
  Value buildIndex(const Scalars &inner, const Group::Member &member,
                   unsigned number, ArrayRef<int64_t> dims,
                   ArrayRef<Value> starts) {
    Type indexType = inner.builder.getIndexType();
    Type type =
        linalg::GenericOp(member.op).getStaticLoopRanges()[number] > INT32_MAX
            ? indexType
            : inner.builder.getI32Type();
    auto convert = [&](Value value, Type to) {
      return value.getType() == to ? value
                                   : inner.make<arith::IndexCastOp>(to, value);
    };
    Value index = convert(inner.index(0), type);
    for (int64_t dim : member.groupDims[number]) {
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
      AffineExpr index =
          s.builder.getAffineConstantExpr(axis.reachBack(step.blockSizes()));
      for (Axis::Term term : axis.terms)
        index = index + s.builder.getAffineDimExpr(
                            llvm::find(dims, term.iterDim) - dims.begin()) *
                            term.coefficient;
      indices.push_back(index);
    }
    return AffineMap::get(dims.size(), 0, indices, s.builder.getContext());
  }

  /// A memref that is never read, from which linalg takes its iteration space.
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
      const Group::Buffer &its = group.buffers[buffer];
      (ins.size() < inputs.size() ? ins : outs)
          .push_back(
              step.block(its.owner < 0 ? buffer : its.owner, its.shifts));
      maps.push_back(mapOf(buffer, dims));
      if (group.buffers[buffer].access.isPlain())
        plainMaps.push_back(maps.back());
    }
    if (!coversDims(plainMaps, dims.size())) {
      maps.insert(maps.begin() + ins.size(),
                  s.builder.getMultiDimIdentityMap(dims.size()));
      ins.push_back(buildIterationSpace(dims));
    }
    auto iterators = llvm::map_to_vector(dims, [&](int64_t dim) {
      return llvm::all_of(outputs,
                          [&](int64_t output) {
                            return group.buffers[output].access.uses(dim);
                          })
                 ? utils::IteratorType::parallel
                 : utils::IteratorType::reduction;
    });
    auto generic = linalg::GenericOp::create(
        s.builder, location, ins, outs, maps, iterators,
        [&](OpBuilder &inner, Location, ValueRange args) {
          SmallVector<Value> elements(args.take_front(inputs.size()));
          llvm::append_range(elements, args.take_back(outputs.size()));
          linalg::YieldOp::create(inner, location, body(inner, elements));
        });
    eraseDeadOps(*generic.getBody());
    return generic;
  }

  const Group &group;
  const Group::Loop &loop;
  const KernelBuilder::GridStep &step;
  const LiveSteps &live;
  const Scalars &s;
  Location location;
};

/// Builds the loops whose entry of `stages` is `stage`.
void buildStage(const Group &group, const Blocking &blocking,
                const LiveSteps &live, const KernelBuilder::GridStep &step,
                ArrayRef<int64_t> stages, int64_t stage) {
  std::array<SmallVector<const Group::Loop *>, 2> byEpilogue;
  for (auto [loop, its] : llvm::zip(group.loops, stages))
    if (its == stage)
      byEpilogue[group.lastOf(loop).isEpilogue].push_back(&loop);
  auto build = [&](bool epilogue) {
    for (const Group::Loop *loop : byEpilogue[epilogue]) {
      LoopTiler tiler(group, *loop, step, live);
      bool rescales = blocking.rescales(group) && group.raisesMaximum(*loop);
      for (const Group::Member &member :
           group.membersOf(*loop).drop_back(rescales ? 1 : 0))
        tiler.initializeResults(member);
      if (rescales)
        tiler.raiseMaximum(*group.runningMax);
      else
        tiler.compute();
      if (!rescales && group.raisesMaximum(*loop) &&
          group.runningMax->stored >= 0)
        tiler.copy(group.runningMax->stored,
                   group.lastOf(*loop).resultBuffers[0]);
      if (live.limitsMaximumOf(*loop))
        tiler.checkMaximum();
    }
  };
  build(/*epilogue=*/false);
  if (!byEpilogue[1].empty())
    step.scalars.when(step.isLast(group.accumulatedDims()),
                      [&] { build(/*epilogue=*/true); });
}

/// Works through a grid step in slices, as a software pipeline: in each round,
/// stage n works on the slice that stage n - 1 had in the round before. For a
/// product followed by an activation, in three slices:
///
///   round         0        1        2        3
///   MXU        slice 0  slice 1  slice 2
///   vector              slice 0  slice 1  slice 2
void buildSlices(const Group &group, const Blocking &blocking,
                 const LiveSteps &live, const KernelBuilder::GridStep &step) {
  const Scalars &s = step.scalars;
  int64_t dim = blocking.slicedDim, size = blocking.sliceSize;
  Shape stages = group.stagesAlong(dim);
  buildStage(group, blocking, live, step, stages, -1);

  // Vector stages go first: the many instructions of a contraction may fill the
  // MXUs' queues, and hold up whatever follows them.
  llvm::SmallSetVector<int64_t, 4> order;
  for (bool usesMxu : {false, true})
    for (auto [loop, stage] : llvm::zip(group.loops, stages))
      if (stage >= 0 && group.lastOf(loop).usesMxu() == usesMxu)
        order.insert(stage);

  Value length = s.valueOf(step.size(dim));
  int64_t lag = std::ranges::max(stages) * size;
  s.repeat(s.add(length, lag), blocking.sizes[dim] + lag, size, [&](Value at) {
    for (int64_t stage : order) {
      Value offset = s.add(at, -stage * size);
      s.when(s.make<arith::CmpIOp>(arith::CmpIPredicate::ult, offset, length),
             [&] {
               buildStage(group, blocking, live,
                          live.narrowed(step.slice(dim, offset, size)), stages,
                          stage);
               eraseDeadOps(*s.builder.getInsertionBlock());
             });
    }
  });
}

} // namespace

kernel::CallOp tileGroup(kernel::GroupOp op, const Group &group,
                         const Blocking &blocking, StringRef name) {
  const Target &target = targetOf(op);
  Location location = op.getLoc();
  OpBuilder builder(op);
  KernelBuilder kernel(target, location, group.extents, blocking);
  SmallVector<Value> replaced;
  for (auto [index, buffer] : llvm::enumerate(group.buffers)) {
    if (!buffer.hasOwnBlock()) {
      kernel.skipNumber();
      continue;
    }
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

  LiveSteps live(group, blocking);
  live.addTo(kernel);
  kernel.allowSplitting([&](int64_t dim) {
    return group.kinds[dim] == Group::DimKind::Parallel;
  });
  kernel::CallOp call =
      kernel.build(builder, name, [&](const KernelBuilder::GridStep &step) {
        if (blocking.isSliced())
          buildSlices(group, blocking, live, step);
        else
          buildStage(group, blocking, live, step, Shape(group.loops.size()), 0);
      });

  tpusim::MatrixUnitSpec mxu(target);
  int64_t macs = 0; // As many of bf16 take as long.
  for (const Group::Member &member : group.members) {
    if (!member.usesMxu())
      continue;
    int64_t products =
        productOf(linalg::GenericOp(member.op).getStaticLoopRanges());
    bool isWide = getElementTypeOrSelf(member.op->getOperand(0)).isF32();
    ElementType pace =
        mxu.paceOf(elementTypeOf(member.op->getOperand(0).getType()),
                   elementTypeOf(member.op->getOperand(1).getType()));
    macs += products * (isWide ? precisionPassesOf(member.op) : 1) /
            std::max<int64_t>(mxu.speedupOf(pace), 1);
    if (llvm::all_of(member.op->getOperands(), [&](Value operand) {
          return productOf(shapeOf(operand)) < products;
        }))
      call.setMultipliesMatrices(true);
  }
  LiveShare share = LiveShares(group).of(blocking);
  macs = static_cast<int64_t>(static_cast<double>(macs) * share.steps *
                              share.computed);
  call.setMatrixCycles(macs / mxu.peakMacsPerCycle());
  call.setAtLoad(group.members.back().op->hasAttr(attr::atLoad));
  call.setLabel(op.getLabel());
  call.setWorkAttr(op.getWorkAttr());
  for (auto [result, inside] : llvm::zip(op.getResults(), op.getReturned()))
    if (auto *found = llvm::find(replaced, inside); found != replaced.end())
      result.replaceAllUsesWith(call.getResult(found - replaced.begin()));
  return call;
}

} // namespace tpuc
