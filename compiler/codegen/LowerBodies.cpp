#include "compiler/codegen/Tiers.h"
#include "compiler/ir/Passes.h"

#include "mlir/IR/Iterators.h"

namespace tpuc {
#define GEN_PASS_DEF_LOWERBODIES
#include "compiler/ir/Passes.h.inc"

namespace {

using tpusim::Tier;

LogicalResult unplaced(Operation *op) {
  return op->emitOpError("works on a memref that is no block of its kernel");
}

LogicalResult lowerLoad(memref::LoadOp load) {
  OpBuilder builder(load);
  Scalars s(builder, load.getLoc());
  std::optional<PlacedBlock> block = PlacedBlock::of(s, load.getMemRef());
  if (!block || !block->address)
    return unplaced(load);
  load.replaceAllUsesWith(
      s.create<tpu::LoadOp>(load.getType(), elementTypeOf(load.getType()),
                            block->space,
                            block->addressOf(s, load.getIndices()))
          .getResult());
  load.erase();
  return success();
}

LogicalResult lowerStore(memref::StoreOp store) {
  OpBuilder builder(store);
  Scalars s(builder, store.getLoc());
  std::optional<PlacedBlock> block = PlacedBlock::of(s, store.getMemRef());
  if (!block || !block->address)
    return unplaced(store);
  s.create<tpu::StoreOp>(elementTypeOf(store.getMemRefType()), block->space,
                         block->addressOf(s, store.getIndices()),
                         store.getValue());
  store.erase();
  return success();
}

LogicalResult lowerCopy(kernel::CopyOp copy) {
  OpBuilder builder(copy);
  Scalars s(builder, copy.getLoc());
  std::optional<PlacedBlock> source = PlacedBlock::of(s, copy.getSource());
  std::optional<PlacedBlock> dest = PlacedBlock::of(s, copy.getDest());
  if (!source || !dest)
    return unplaced(copy);
  tpu::DmaOp::create(
      builder, s.location, elementTypeOf(copy.getDest().getType()), dest->space,
      dest->address, dest->strides, source->space, source->address,
      source->strides, dest->sizes, copy.getSemaphore(), {}, {}, 0, nullptr)
      .setCountsBytes(true);
  copy.erase();
  return success();
}

LogicalResult lowerCopy(kernel::CopySlicesOp copy) {
  OpBuilder builder(copy);
  Scalars s(builder, copy.getLoc());
  std::optional<PlacedBlock> tensor = PlacedBlock::of(s, copy.getTensor());
  std::optional<PlacedBlock> offsets = PlacedBlock::of(s, copy.getOffsets());
  std::optional<PlacedBlock> block = PlacedBlock::of(s, copy.getBlock());
  if (!tensor || !offsets || !block)
    return unplaced(copy);

  struct End {
    Space space;
    Value address;
    Shape strides;
  };
  int64_t bytes = elementBytesOf(copy.getBlock().getType());
  End source = {tensor->space,
                s.add(tensor->address, s.mul(copy.getShift(), bytes))};
  End dest = {block->space, block->address};
  SmallVector<Value> shape;
  for (size_t dim = 0; dim < block->sizes.size(); ++dim) {
    if (dim > 0 && block->mostSizes[dim] == 1)
      continue;
    shape.push_back(block->sizes[dim]);
    source.strides.push_back(bytes *
                             (dim == 0 ? 1 : copy.getStrides()[dim - 1]));
    dest.strides.push_back(block->strides[dim]);
  }
  if (copy.getScatter())
    std::swap(source, dest);
  tpu::DmaOp::create(builder, s.location,
                     elementTypeOf(copy.getBlock().getType()), dest.space,
                     dest.address, dest.strides, source.space, source.address,
                     source.strides, shape, s.index(0), {}, {}, 0,
                     offsets->address, copy.getLimit(), copy.getScatter());
  s.create<tpu::WaitOp>(s.index(0), s.index(1));
  copy.erase();
  return success();
}

/// Lowers one kernel, and records the tier that names it: scalar if any of its
/// work is, else the mightiest unit that it uses.
class BodyLowering {
public:
  BodyLowering(const Target &target, bool forceScalar)
      : target(target), forceScalar(forceScalar) {}

  LogicalResult run(func::FuncOp function) {
    // Matrix work goes first, since it may absorb a fill.
    for (bool matrixOnly : {true, false}) {
      SmallVector<linalg::LinalgOp> ops;
      function.walk([&](linalg::LinalgOp op) {
        if (!matrixOnly || op->hasAttr(attr::matrix))
          ops.push_back(op);
      });
      for (linalg::LinalgOp op : ops)
        if (failed(lower(op)))
          return failure();
    }
    WalkResult rest = function.walk([](Operation *op) -> WalkResult {
      return llvm::TypeSwitch<Operation *, LogicalResult>(op)
          .Case(lowerLoad)
          .Case(lowerStore)
          .Case<kernel::CopyOp, kernel::CopySlicesOp>(
              [](auto copy) { return lowerCopy(copy); })
          .Default(success());
    });
    function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (isa<memref::SubViewOp, memref::AllocaOp, kernel::PartOp,
              tpu::BlockOp>(op) &&
          op->use_empty())
        op->erase();
    });

    function->setAttr(
        attr::tier, kernel::TierAttr::get(
                        function.getContext(),
                        nameOf(reason.empty() ? tier : Tier::Scalar), reason));
    return failure(rest.wasInterrupted());
  }

private:
  LogicalResult lower(linalg::LinalgOp op) {
    OpBuilder builder(op);
    std::optional<LoopNest> nest =
        LoopNest::of(Scalars(builder, op.getLoc()), op);
    if (!nest)
      return unplaced(op);
    Refusal refusal = "the scalar tier was asked for";
    if (!forceScalar) {
      bool onMxu = lowerToMatrix(target, op, *nest).empty();
      refusal = onMxu ? "" : lowerToVector(target, op, *nest);
      tier = std::min(tier, onMxu ? Tier::Matrix : Tier::Vector);
    }
    if (!refusal.empty()) {
      reason = refusal;
      if (failed(lowerToScalar(op, *nest)))
        return failure();
    }
    op->erase();
    return success();
  }

  const Target &target;
  bool forceScalar;
  Tier tier = Tier::Dma;
  Refusal reason;
};

struct LowerBodies : impl::LowerBodiesBase<LowerBodies> {
  using Base::Base;

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!isEntry(function) && !function->hasAttr(attr::tier) &&
          failed(BodyLowering(targetOf(getOperation()), forceScalar)
                     .run(function)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace tpuc
