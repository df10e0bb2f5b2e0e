#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/StridedLayout.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/ir/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/IR/Verifier.h"

namespace tpuc {
#define GEN_PASS_DEF_DECOMPOSEAGGREGATES
#include "compiler/ir/Passes.h.inc"

namespace {

/// The slices that a `tensor.gather` or `tensor.scatter` accesses, as the
/// offsets and strides that `kernel.gather` and `kernel.scatter` take.
struct Slices {
  Value offsets;
  Shape shape, strides;

  Slices(const Scalars &s, Value whole, Value indices, ArrayRef<int64_t> dims)
      : shape{productOf(shapeOf(indices).drop_back())} {
    Shape all = StridedLayout::rowMajor(shapeOf(whole)).strides;
    Value rows = createReshape(s.builder, s.location, indices,
                               {shape[0], std::ssize(dims)});
    Type wide = s.builder.getI64Type();
    offsets =
        createMap(s.builder, s.location, shape, wide, {},
                  [&](OpBuilder &builder, ValueRange) {
                    Scalars inner(builder, s.location);
                    Value row = inner.make<linalg::IndexOp>(0),
                          sum = inner.index(0);
                    for (int64_t i = 0; i < std::ssize(dims); ++i) {
                      Value at = inner.make<tensor::ExtractOp>(
                          rows, ValueRange{row, inner.index(i)});
                      if (!at.getType().isIndex())
                        at = inner.make<arith::IndexCastOp>(sum.getType(), at);
                      sum = inner.add(sum, inner.mul(at, all[dims[i]]));
                    }
                    return inner.make<arith::IndexCastOp>(wide, sum);
                  });
    Shape others = otherDimensions(dims, all.size());
    shape.append(pick(shapeOf(whole), others));
    strides = pick(all, others);
  }
};

Value decompose(const Scalars &s, tensor::GatherOp gather) {
  Slices slices(s, gather.getSource(), gather.getIndices(),
                gather.getGatherDims());
  Value gathered = s.create<kernel::GatherOp>(
      gather.getType().clone(slices.shape), gather.getSource(), slices.offsets,
      slices.strides);
  return createReshape(s.builder, s.location, gathered, shapeOf(gather));
}

Value decompose(const Scalars &s, tensor::ScatterOp scatter) {
  if (productOf(shapeOf(scatter.getSource())) == 0)
    return scatter.getDest();
  Slices slices(s, scatter.getDest(), scatter.getIndices(),
                scatter.getScatterDims());
  return s.create<kernel::ScatterOp>(
      scatter.getType(),
      createReshape(s.builder, s.location, scatter.getSource(), slices.shape),
      scatter.getDest(), slices.offsets, slices.strides);
}

/// The op's definition scales its random integers in f64, which the chip lacks.
/// This does the same in f32.
LogicalResult decompose(RewriterBase &rewriter, linalg::FillRng2DOp fill) {
  FailureOr<linalg::GenericOp> generic =
      linalg::generalizeNamedOp(rewriter, fill);
  if (failed(generic))
    return failure();
  Block &body = *generic->getBody();
  rewriter.setInsertionPointToStart(&body);
  Scalars s(rewriter, generic->getLoc());
  Type single = rewriter.getF32Type();
  auto narrow = [&](Value use, Value constant) {
    if (APFloat number(0.0); use.getType().isF64() &&
                             matchPattern(constant, m_ConstantFloat(&number)))
      use.replaceAllUsesWith(
          s.constant(rewriter.getFloatAttr(single, number.convertToDouble())));
  };
  for (auto [argument, input] :
       llvm::zip(body.getArguments(), generic->getInputs()))
    narrow(argument, input);
  for (Operation &op : llvm::make_early_inc_range(body.without_terminator())) {
    Value result = op.getResult(0);
    if (isa<arith::ConstantOp>(op)) {
      narrow(result, result);
    } else if (result.getType().isF64()) {
      result.setType(single);
    } else if (isa<arith::TruncFOp>(op) && result.getType() == single) {
      rewriter.replaceOp(&op, op.getOperand(0));
    }
  }
  return verify(*generic);
}

LogicalResult decompose(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  Scalars s(rewriter, op->getLoc());
  if (auto gather = dyn_cast<tensor::GatherOp>(op)) {
    rewriter.replaceOp(op, decompose(s, gather));
    return success();
  }
  if (auto scatter = dyn_cast<tensor::ScatterOp>(op)) {
    rewriter.replaceOp(op, decompose(s, scatter));
    return success();
  }
  if (auto fill = dyn_cast<linalg::FillRng2DOp>(op))
    return decompose(rewriter, fill);
  if (auto pack = dyn_cast<linalg::PackOp>(op))
    return linalg::lowerPack(rewriter, pack,
                             /*lowerPadLikeWithInsertSlice=*/false);
  if (auto unpack = dyn_cast<linalg::UnPackOp>(op))
    return linalg::lowerUnPack(rewriter, unpack,
                               /*lowerUnpadLikeWithExtractSlice=*/false);
  if (auto filter = dyn_cast<linalg::WinogradFilterTransformOp>(op))
    return linalg::decomposeWinogradFilterTransformOp(rewriter, filter);
  if (auto input = dyn_cast<linalg::WinogradInputTransformOp>(op))
    return linalg::decomposeWinogradInputTransformOp(rewriter, input);
  if (auto output = dyn_cast<linalg::WinogradOutputTransformOp>(op))
    return linalg::decomposeWinogradOutputTransformOp(rewriter, output);
  auto aggregate = dyn_cast<linalg::AggregatedOpInterface>(op);
  if (!aggregate)
    return success();
  FailureOr<SmallVector<Value>> results =
      aggregate.decomposeOperation(rewriter);
  if (succeeded(results))
    rewriter.replaceOp(op, *results);
  return results;
}

struct DecomposeAggregates
    : impl::DecomposeAggregatesBase<DecomposeAggregates> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    WalkResult result = getOperation().walk([&](Operation *op) -> WalkResult {
      if (succeeded(decompose(rewriter, op)))
        return WalkResult::advance();
      return op->emitOpError("cannot be decomposed");
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc
