/// Lowers gathers of whole slices to kernel.take, together with a reduction of
/// those slices if one follows. Resizing, adaptive pooling, sampling at a grid
/// and bags of embeddings all have this form:
///
///   sum(x[..., indices, :] * weights, over some dimensions of the indices)

#include "compiler/import/stablehlo/ElementRegions.h"
#include "compiler/import/stablehlo/ScanForms.h"
#include "compiler/import/stablehlo/StablehloLowering.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Kernel.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {

using namespace stablehlo;

/// A kernel of its own pays from this many gathered elements on, in each entry
/// of the batch.
static constexpr int64_t leastGathered = 16384;
/// The taps are added one after another, so a longer sum would lose digits.
static constexpr int64_t mostTaps = 1024;
static constexpr int64_t mostCoefficients = 3, mostTermOps = 16;

/// The roles that the dimensions of a gather play in kernel.take.
struct GatherAxes {
  /// Dimensions of the operand. If it has no rows, its batching dimensions are
  /// not its `batch`, but among the `indexed` ones.
  Shape batch, rows, indexed, columns;
  /// Dimensions of the gather's result.
  Shape resultBatch, resultRows, count, taps, resultColumns;

  /// `reduced` are dimensions of the result. Fails unless each slice is a whole
  /// row and column, and the indices run along all of `reduced`.
  static std::optional<GatherAxes> of(GatherOp gather,
                                      ArrayRef<int64_t> reduced) {
    Indexing numbers = Indexing::of(gather);
    ArrayRef<int64_t> shape = shapeOf(gather.getOperand());
    if (numbers.indexedDims.empty())
      return std::nullopt;
    GatherAxes axes;
    ArrayRef<int64_t> windowDims = numbers.windowDims;
    for (auto [position, size] : llvm::enumerate(gather.getSliceSizes())) {
      auto dim = static_cast<int64_t>(position);
      if (llvm::is_contained(numbers.batchingDims, dim))
        continue;
      bool isIndexed = llvm::is_contained(numbers.indexedDims, dim);
      bool isRow = dim < *llvm::max_element(numbers.indexedDims);
      bool isCollapsed = llvm::is_contained(numbers.collapsedDims, dim);
      if (size != (isIndexed ? 1 : shape[dim]) || (isCollapsed && size != 1))
        return std::nullopt;
      (isIndexed ? axes.indexed
       : isRow   ? axes.rows
                 : axes.columns)
          .push_back(dim);
      if (!isCollapsed)
        (isRow ? axes.resultRows : axes.resultColumns)
            .push_back(windowDims.consume_front());
    }

    Shape indexDims = indexDimsOf(gather);
    if (productOf(pick(shape, axes.rows)) > 1) {
      axes.batch = Shape(numbers.batchingDims);
      axes.resultBatch = pick(indexDims, numbers.indexBatchingDims);
    } else {
      axes.indexed.insert(axes.indexed.begin(), numbers.batchingDims.begin(),
                          numbers.batchingDims.end());
    }
    for (int64_t dim : indexDims)
      if (dim >= 0 && !llvm::is_contained(axes.resultBatch, dim))
        (llvm::is_contained(reduced, dim) ? axes.taps : axes.count)
            .push_back(dim);
    if (axes.taps.size() != reduced.size())
      return std::nullopt;
    return axes;
  }

  /// For each dimension of the indices, that of the result, or -1 for the one
  /// that holds the index vectors.
  static Shape indexDimsOf(GatherOp gather) {
    Indexing numbers = Indexing::of(gather);
    Shape dims = otherDimensions(numbers.windowDims, shapeOf(gather).size());
    dims.insert(dims.begin() + numbers.vectorDim, -1);
    return dims;
  }

  Shape operandOrder() const {
    return llvm::to_vector_of<int64_t>(
        llvm::concat<const int64_t>(batch, rows, indexed, columns));
  }
  Shape tableOrder() const {
    return llvm::to_vector_of<int64_t>(
        llvm::concat<const int64_t>(resultBatch, count, taps));
  }
  Shape resultOrder() const {
    return llvm::to_vector_of<int64_t>(llvm::concat<const int64_t>(
        resultBatch, resultRows, count, resultColumns));
  }
};

/// A reduction whose terms are computed, element by element, from one gather
/// and from broadcast tensors, which become the coefficients.
struct TapSum {
  GatherOp gather;
  /// The gather's result, or a select of that which gives zero outside `mask`.
  Value tap;
  BroadcastInDimOp mask;
  llvm::SetVector<BroadcastInDimOp> coefficients;
  /// The ops that compute a term, each after its operands.
  llvm::SetVector<Operation *> ops;
  TypedAttr initial;
  Region combiner;
  Type resultElement;

  bool follow(Value tensor, int64_t depth = 0) {
    Operation *op = tensor.getDefiningOp();
    if (!op || depth > mostTermOps)
      return false;
    if (tensor == tap || ops.contains(op) || findStablehloSplat(tensor))
      return true;
    if (auto broadcast = dyn_cast<BroadcastInDimOp>(op)) {
      coefficients.insert(broadcast);
      return true;
    }
    if (isa<GatherOp>(op) || masksGather(op)) {
      if (tap)
        return false;
      tap = tensor;
      gather = cast<GatherOp>(
          isa<GatherOp>(op) ? op : op->getOperand(1).getDefiningOp());
      mask = isa<GatherOp>(op)
                 ? nullptr
                 : op->getOperand(0).getDefiningOp<BroadcastInDimOp>();
      return true;
    }
    if (!isa<AddOp, SubtractOp, MultiplyOp, DivideOp, NegateOp, AbsOp,
             MaximumOp, MinimumOp, ConvertOp, CompareOp, SelectOp>(op) ||
        !llvm::all_of(op->getOperands(), [&](Value operand) {
          return follow(operand, depth + 1);
        }))
      return false;
    ops.insert(op);
    return true;
  }

  /// DMA can apply such a mask, by gathering nothing.
  static bool masksGather(Operation *op) {
    if (!isa<SelectOp>(op) ||
        !op->getOperand(0).getDefiningOp<BroadcastInDimOp>() ||
        !op->getOperand(1).getDefiningOp<GatherOp>() ||
        !op->getOperand(1).hasOneUse())
      return false;
    TypedAttr other = findStablehloSplat(op->getOperand(2));
    return other &&
           other == Builder(op->getContext()).getZeroAttr(other.getType());
  }

  /// Whether nothing but `reduce` needs what the gather has gathered.
  bool endsIn(Operation *reduce) const {
    SmallVector<Operation *> all(ops.begin(), ops.end());
    all.push_back(tap.getDefiningOp());
    return llvm::all_of(all, [&](Operation *op) {
      return op->getBlock() == reduce->getBlock() &&
             llvm::all_of(op->getUsers(), [&](Operation *user) {
               return user == reduce || ops.contains(user);
             });
    });
  }

  /// Whether the mask and the coefficients vary only along these dimensions.
  bool variesOnlyAlong(ArrayRef<int64_t> dims) const {
    auto isWithin = [&](BroadcastInDimOp broadcast) {
      for (auto [extent, dim] : llvm::zip(shapeOf(broadcast.getOperand()),
                                          broadcast.getBroadcastDimensions()))
        if (extent != 1 && !llvm::is_contained(dims, dim))
          return false;
      return true;
    };
    return llvm::all_of(coefficients, isWithin) && (!mask || isWithin(mask));
  }

  /// Takes a tap followed by its coefficients.
  Value computeTerm(const Scalars &s, Value term, ValueRange arguments) const {
    DenseMap<Value, Value> elements = {{tap, arguments[0]}};
    for (auto [broadcast, element] :
         llvm::zip(coefficients, arguments.drop_front()))
      elements[broadcast->getResult(0)] = element;
    auto elementOf = [&](Value tensor) {
      Value known = elements.lookup(tensor);
      return known ? known : s.constant(findStablehloSplat(tensor));
    };
    for (Operation *op : ops) {
      Value element = computeElement(
          s, op, llvm::map_to_vector(op->getOperands(), elementOf));
      elements[op->getResult(0)] = element;
    }
    return elementOf(term);
  }
};

/// Whether kernel.take can move the slices in long runs, within the budget.
static bool suitsTake(GatherOp gather, const GatherAxes &axes) {
  const Target &target = targetOf(gather);
  ArrayRef<int64_t> shape = shapeOf(gather.getOperand());
  int64_t rows = productOf(pick(shape, axes.rows));
  int64_t length = productOf(pick(shape, axes.indexed));
  int64_t columns = productOf(pick(shape, axes.columns));
  int64_t taps = productOf(pick(shapeOf(gather), axes.taps));
  int64_t gathered = productOf(shapeOf(gather));
  Type element = getElementTypeOrSelf(gather);
  // Each operand takes two buffers of at least a register, and each tap some
  // bytes in the blocks of the tables and in scratch.
  constexpr int64_t mostOperands = mostCoefficients + 6, bytesPerTap = 128;
  if (!Schedule::of(gather).rewritesIndexing || isInCustomKernel(gather) ||
      element.getIntOrFloatBitWidth() % 8 != 0 || rows * columns == 1 ||
      gathered < leastGathered * productOf(pick(shape, axes.batch)) ||
      maxKernelOperands(target) < mostOperands ||
      2 * mostOperands * VmemLayout(target, {}, 8).bytes + taps * bytesPerTap >
          target.kernelBudgetBytes())
    return false;
  int64_t columnBytes = columns * elementBytesOf(signlessOf(element));
  bool readsMuch = 16 * gathered >= productOf(shape);
  if (rows == 1 || columnBytes >= target.hbm.burstBytes)
    return readsMuch || isIdentityPermutation(axes.operandOrder());
  // Short runs call for a transposed block, which holds whole rows. There are
  // two buffers and that copy, and as much again is left for the other blocks.
  return readsMuch &&
         6 * std::min(rows, target.vector.sublanes) * length * columnBytes <=
             target.kernelBudgetBytes();
}

Value StablehloLowering::asTake(GatherOp gather) {
  std::optional<GatherAxes> axes = GatherAxes::of(gather, {});
  // Without rows, this is what kernel.gather does. Wide integers may be
  // positions, which later passes can follow only through that op.
  Type element = resultElement();
  if (!axes || productOf(pick(shapeOf(gather.getOperand()), axes->rows)) == 1 ||
      (element.isInteger() && element.getIntOrFloatBitWidth() >= 32) ||
      !suitsTake(gather, *axes))
    return {};
  return createTake(*axes, nullptr);
}

Value StablehloLowering::asTake(ReduceOp reduce) {
  TapSum sum;
  if (reduce.getNumOperands() != 2 || reduce.getNumResults() != 1 ||
      !findCombiner(reduce.getBody()) || !sum.follow(reduce.getOperand(0)) ||
      !sum.gather)
    return {};
  std::optional<GatherAxes> axes =
      GatherAxes::of(sum.gather, reduce.getDimensions());
  if (!axes || !suitsTake(sum.gather, *axes))
    return {};
  auto decline = [&](StringRef reason) {
    explain(op, "fusion",
            SourcePlace::of(location).describe() +
                " does not share a kernel with its gather: " + reason);
    return Value();
  };
  Type total = getElementTypeOrSelf(operand(reduce.getOperand(0)));
  sum.initial = findStablehloSplat(reduce.getOperand(1));
  if (!sum.initial || sum.initial.getType() != total ||
      resultElement() != total || !shapeOf(reduce.getOperand(1)).empty())
    return decline("its initial value is not a constant of the terms' type");
  if (!sum.endsIn(reduce))
    return decline("what is gathered has other uses");
  if (!sum.variesOnlyAlong(axes->tableOrder()) ||
      std::ssize(sum.coefficients) > mostCoefficients)
    return decline("its terms need more than a few numbers for each index");
  if (productOf(pick(shapeOf(sum.gather), axes->taps)) > mostTaps ||
      (isa<FloatType>(total) && !total.isF32() &&
       !onlySelects(reduce.getBody())))
    return decline("its total would lose digits");

  SmallVector<Type> types = {total, getElementTypeOrSelf(operand(sum.gather))};
  for (BroadcastInDimOp coefficient : sum.coefficients)
    types.push_back(getElementTypeOrSelf(operand(coefficient)));
  buildElementRegion(sum.combiner, location, types,
                     [&](OpBuilder &inner, ValueRange arguments) {
                       Value term = sum.computeTerm(Scalars(inner, location),
                                                    reduce.getOperand(0),
                                                    arguments.drop_front());
                       return computeBody(inner, reduce.getBody(),
                                          {arguments[0], term});
                     });
  if (hasInvalidBody || !isPlainArithmetic(sum.combiner))
    return decline("its terms are more than arithmetic");
  sum.resultElement = absorbConversion(reduce.getResult(0));

  // The gather's indices are checked, and reported, as its own.
  StablehloLowering gathering(sum.gather, lowered, namedLocationOf(sum.gather),
                              openSize);
  gathering.builder.setInsertionPoint(op);
  return gathering.createTake(*axes, &sum);
}

Value StablehloLowering::createTake(const GatherAxes &axes, TapSum *sum) {
  auto gather = cast<GatherOp>(op);
  Indexing numbers = Indexing::of(op);
  ArrayRef<int64_t> shape = shapeOf(gather.getOperand());
  auto countOf = [&](ArrayRef<int64_t> dims) {
    return productOf(pick(resultShape(), dims));
  };
  Shape tableOrder = axes.tableOrder(),
        extents = pick(resultShape(), tableOrder);
  Shape tableShape = {countOf(axes.resultBatch), countOf(axes.count),
                      countOf(axes.taps)};
  auto iterDimOf = [&](int64_t dim) -> int64_t {
    return dim < 0 ? dim : llvm::find(tableOrder, dim) - tableOrder.begin();
  };
  auto asTable = [&](BroadcastInDimOp broadcast) {
    SmallVector<AffineExpr> indices;
    for (auto [extent, dim] : llvm::zip(shapeOf(broadcast.getOperand()),
                                        broadcast.getBroadcastDimensions()))
      indices.push_back(extent == 1 ? builder.getAffineConstantExpr(0)
                                    : builder.getAffineDimExpr(iterDimOf(dim)));
    return copyThrough(operand(broadcast.getOperand()), extents, indices);
  };

  GenericBuilder generic(builder, location, extents);
  Value all = gather.getStartIndices();
  Shape iterDims =
      llvm::map_to_vector<6>(GatherAxes::indexDimsOf(gather), iterDimOf);
  addIndexInputs(generic,
                 reshaped(operand(all), *checkIndexing(resultShape().size())),
                 iterDims);
  bool isMasked = sum && sum->mask;
  if (isMasked)
    generic.addInput(asTable(sum->mask), generic.identity());
  generic.addFreshOutput(builder.getI64Type(), generic.identity());
  auto indexOf = [&](OpBuilder &inner, ValueRange inputs, ValueRange) {
    Scalars s(inner, location);
    SmallVector<Value> position(shape.size());
    for (auto [dim, indexDim] :
         llvm::zip(numbers.batchingDims, numbers.indexBatchingDims))
      position[dim] = s.create<linalg::IndexOp>(iterDims[indexDim]);
    for (auto [i, dim] : llvm::enumerate(numbers.indexedDims))
      position[dim] =
          clampedStart(s, asIndex(s, inputs[i], all, i), all, shape[dim] - 1);
    Value index = s.index(0);
    for (int64_t dim : axes.indexed)
      index = s.add(position[dim], s.mul(index, shape[dim]));
    if (isMasked)
      index = s.select(inputs.back(), index, s.index(-1));
    return SmallVector<Value>{
        s.make<arith::IndexCastOp>(inner.getI64Type(), index)};
  };
  Value indices = reshaped(generic.build(indexOf).getResult(0), tableShape);
  SmallVector<Value> coefficients;
  if (sum)
    for (BroadcastInDimOp broadcast : sum->coefficients)
      coefficients.push_back(reshaped(asTable(broadcast), tableShape));

  Shape flat;
  for (const Shape &dims : {axes.batch, axes.rows, axes.indexed, axes.columns})
    flat.push_back(productOf(pick(shape, dims)));
  Value source = reshaped(
      transposed(operand(gather.getOperand()), axes.operandOrder()), flat);
  flat[2] = tableShape[1];
  auto take = kernel::TakeOp::create(
      builder, location,
      RankedTensorType::get(flat, sum ? sum->resultElement : resultElement()),
      source, indices, coefficients, sum ? sum->initial : nullptr);
  if (sum)
    take.getCombiner().takeBody(sum->combiner);

  Shape stored = axes.resultOrder(), order = allDims(stored.size());
  std::ranges::sort(order, {}, [&](int64_t dim) { return stored[dim]; });
  return transposed(reshaped(take, pick(resultShape(), stored)), order);
}

} // namespace tpuc
