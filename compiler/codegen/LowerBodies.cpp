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

/// The overloads of `lower` get a block for each of the op's memref operands.
void lower(const Scalars &s, memref::LoadOp load,
           ArrayRef<PlacedBlock> blocks) {
  Value address = blocks[0].addressOf(s, load.getIndices());
  load->replaceAllUsesWith(s.create<tpu::LoadOp>(
      load.getType(), elementTypeOf(load.getType()), blocks[0].space, address));
}

void lower(const Scalars &s, kernel::LoadOrAssumeOp load,
           ArrayRef<PlacedBlock> blocks) {
  load->replaceAllUsesWith(s.create<tpu::LoadOrAssumeOp>(
      load.getType(), elementTypeOf(load.getType()), blocks[0].space,
      blocks[0].addressOf(s, load.getIndices()),
      ValueRange{load.getTotal(), load.getPart(), load.getParts()},
      load.getNote()));
}

void lower(const Scalars &s, memref::StoreOp store,
           ArrayRef<PlacedBlock> blocks) {
  s.create<tpu::StoreOp>(elementTypeOf(store.getMemRefType()), blocks[0].space,
                         blocks[0].addressOf(s, store.getIndices()),
                         store.getValue());
}

void lower(const Scalars &s, kernel::CopyOp copy,
           ArrayRef<PlacedBlock> blocks) {
  const PlacedBlock &source = blocks[0], &dest = blocks[1];
  tpu::DmaOp::create(
      s.builder, s.location, elementTypeOf(copy.getDest().getType()),
      dest.space, dest.address, dest.strides, source.space, source.address,
      source.strides, dest.sizes, copy.getSemaphore(), {}, {}, 0, nullptr)
      .setCountsBytes(true);
}

void lower(const Scalars &s, kernel::CopySlicesOp copy,
           ArrayRef<PlacedBlock> blocks) {
  const PlacedBlock &tensor = blocks[0], &offsets = blocks[1],
                    &block = blocks[2];

  int64_t bytes = elementBytesOf(copy.getBlock().getType());
  PlacedBlock source = {tensor.space,
                        s.add(tensor.address, s.mul(copy.getShift(), bytes))};
  PlacedBlock dest = {block.space, block.address};
  SmallVector<Value> shape;
  for (size_t dim = 0; dim < block.sizes.size(); ++dim) {
    if (dim > 0 && block.mostSizes[dim] == 1)
      continue;
    shape.push_back(block.sizes[dim]);
    source.strides.push_back(bytes *
                             (dim == 0 ? static_cast<int64_t>(copy.getPitch())
                                       : copy.getStrides()[dim - 1]));
    dest.strides.push_back(block.strides[dim]);
  }
  if (copy.getScatter())
    std::swap(source, dest);
  tpu::DmaOp::create(s.builder, s.location,
                     elementTypeOf(copy.getBlock().getType()), dest.space,
                     dest.address, dest.strides, source.space, source.address,
                     source.strides, shape, s.index(0), {}, {}, 0,
                     offsets.address, copy.getLimit(), copy.getScatter());
  s.create<tpu::WaitOp>(s.index(0), s.index(1));
}

/// Lowers the op if it is a load, a store or a copy.
LogicalResult lowerAccess(Operation *op) {
  if (!isa<memref::LoadOp, kernel::LoadOrAssumeOp, memref::StoreOp,
           kernel::CopyOp, kernel::CopySlicesOp>(op))
    return success();
  OpBuilder builder(op);
  Scalars s(builder, op->getLoc());
  SmallVector<PlacedBlock, 3> blocks;
  for (Value operand : op->getOperands()) {
    if (!isa<MemRefType>(operand.getType()))
      continue;
    std::optional<PlacedBlock> block = PlacedBlock::of(s, operand);
    if (!block || !block->address)
      return unplaced(op);
    blocks.push_back(*block);
  }
  llvm::TypeSwitch<Operation *>(op)
      .Case<memref::LoadOp, kernel::LoadOrAssumeOp, memref::StoreOp,
            kernel::CopyOp, kernel::CopySlicesOp>(
          [&](auto typed) { lower(s, typed, blocks); });
  op->erase();
  return success();
}

/// Lowers one kernel, and records its tier for the reports. That is the scalar
/// tier if any of its work needs it, and otherwise the first of matrix, vector
/// and DMA that it uses.
class BodyLowering {
public:
  explicit BodyLowering(bool forceScalar) : forceScalar(forceScalar) {}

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
    WalkResult rest = function.walk(
        [](Operation *op) -> WalkResult { return lowerAccess(op); });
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
      bool onMxu = lowerToMatrix(op, *nest).empty();
      refusal = onMxu ? "" : lowerToVector(op, *nest);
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

  bool forceScalar;
  Tier tier = Tier::Dma;
  Refusal reason;
};

struct LowerBodies : impl::LowerBodiesBase<LowerBodies> {
  using Base::Base;

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!isEntry(function) && !function->hasAttr(attr::tier) &&
          failed(BodyLowering(forceScalar).run(function)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace tpuc
