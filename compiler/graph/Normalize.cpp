#include "compiler/analysis/Access.h"
#include "compiler/analysis/ConstantFolder.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Updates.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/builders/SpecialFunctions.h"
#include "compiler/graph/Assertions.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Stablehlo.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

namespace tpuc {
#define GEN_PASS_DEF_NORMALIZE
#include "compiler/ir/Passes.h.inc"

namespace {

bool isTensor(Type type) { return isa<RankedTensorType>(type); }

/// Replaces a branch in a body by computing both sides and selecting. The
/// vector unit can do that, and its time does not depend on the data. It is
/// safe because a read out of range gives zero.
SmallVector<Value> flatten(OpBuilder &builder, scf::IfOp branch) {
  bool isFlat = llvm::all_of(branch->getRegions(), [](Region &side) {
    return llvm::all_of(side.getOps(), [](Operation &op) {
      return op.getNumRegions() == 0 &&
             (isMemoryEffectFree(&op) || isa<cf::AssertOp>(op));
    });
  });
  if (!isFlat)
    return {};
  guardAssertions(branch);
  for (Block *side : {branch.thenBlock(), branch.elseBlock()})
    if (side)
      branch->getBlock()->getOperations().splice(
          Block::iterator(branch), side->getOperations(), side->begin(),
          std::prev(side->end()));
  if (branch.getNumResults() == 0)
    return {};
  SmallVector<Value> chosen;
  for (auto [a, b] : llvm::zip(branch.thenYield().getOperands(),
                               branch.elseYield().getOperands()))
    chosen.push_back(
        Scalars(builder, branch.getLoc()).select(branch.getCondition(), a, b));
  return chosen;
}

/// Copies into a body the scalar computations that it captures, expands its
/// rare ops, flattens its branches, folds its constants, and moves its
/// assertions out.
void closeBody(linalg::GenericOp generic) {
  Region &region = generic.getRegion();
  OpBuilder builder(generic.getContext());
  for (bool changed = true; changed;) {
    changed = false;
    llvm::SetVector<Value> captured;
    getUsedValuesDefinedAbove(region, captured);
    for (Value value : captured) {
      if (isTensor(value.getType()))
        continue;
      builder.setInsertionPointToStart(generic.getBody());
      Operation *copy = builder.clone(*value.getDefiningOp());
      replaceAllUsesInRegionWith(
          value, copy->getResult(cast<OpResult>(value).getResultNumber()),
          region);
      changed = true;
    }
  }

  region.walk([&](Operation *op) {
    builder.setInsertionPoint(op);
    SmallVector<Value> results;
    if (auto branch = dyn_cast<scf::IfOp>(op))
      results = flatten(builder, branch);
    else if (op->getNumResults() > 0 && !op->hasTrait<OpTrait::ConstantLike>())
      static_cast<void>(builder.tryFold(op, results));
    if (results.empty())
      results = expandArithmetic(Scalars(builder, op->getLoc()), op);
    if (!results.empty()) {
      op->replaceAllUsesWith(results);
      op->erase();
    }
  });
  hoistAssertions(generic);
  eraseDeadOps(*generic.getBody());
}

/// Rewrites one op of the entry, whose operands are already in normal form.
class OpNormalizer {
public:
  using Results = FailureOr<SmallVector<Value>>;

  explicit OpNormalizer(Operation *op)
      : op(op), builder(op), location(namedLocationOf(op)) {}

  /// Returns no values if the op stays.
  Results run() {
    auto isEmpty = [](Value result) {
      return isTensor(result.getType()) && productOf(shapeOf(result)) == 0;
    };
    if (op->getNumResults() > 0 && llvm::all_of(op->getResults(), isEmpty) &&
        !isa<tensor::EmptyOp>(op))
      return llvm::map_to_vector(op->getResults(), [&](Value result) {
        return createEmpty(builder, location, shapeOf(result),
                           getElementTypeOrSelf(result));
      });
    return llvm::TypeSwitch<Operation *, Results>(op)
        .Case<linalg::LinalgOp, arith::ConstantOp, tensor::ExtractSliceOp,
              tensor::InsertSliceOp, tensor::InsertOp, tensor::ConcatOp,
              tensor::PadOp, tensor::FromElementsOp, tensor::GenerateOp,
              tensor::BitcastOp, bufferization::AllocTensorOp>(
            [&](auto typed) { return rewrite(typed); })
        .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp,
              bufferization::MaterializeInDestinationOp>([&](auto) {
          return one(createReshape(builder, location, op->getOperand(0),
                                   resultShape()));
        })
        .Case([&](tensor::SplatOp splat) {
          return one(filledWith(splat.getInput(), resultShape()));
        })
        .Case<tensor::EmptyOp, tensor::ExtractOp, func::ReturnOp,
              kernel::ViewOp, kernel::GatherOp, kernel::ScatterOp,
              kernel::ScanOp, kernel::SortOp, kernel::UpdateOp,
              kernel::ControlOp, kernel::CallOp, kernel::BoxOp,
              stablehlo::OptimizationBarrierOp, tpu::IdentifyOp>(
            [](auto) { return SmallVector<Value>(); })
        .Case<kernel::RaggedProductOp, kernel::TakeOp>(
            [](auto) { return SmallVector<Value>(); })
        .Default([&](auto) { return rewriteArithmetic(); });
  }

  Value filledWith(Value scalar, ArrayRef<int64_t> shape) {
    return generate(shape, scalar.getType(),
                    [&](const Scalars &, ValueRange) { return scalar; });
  }

private:
  static Results one(Value value) { return SmallVector<Value>{value}; }
  ArrayRef<int64_t> resultShape() const { return shapeOf(op->getResult(0)); }
  Type resultElement() const { return getElementTypeOrSelf(op->getResult(0)); }
  LogicalResult unsupported(StringRef detail = "") const {
    return emitError(location, "unsupported operation '")
           << op->getName() << "'" << detail;
  }

  Value generate(ArrayRef<int64_t> shape, Type element,
                 function_ref<Value(const Scalars &, ValueRange)> elementAt) {
    Value tensor = createMap(
        builder, location, shape, element, {},
        [&](OpBuilder &inner, ValueRange) {
          SmallVector<Value> index;
          for (size_t dim = 0; dim < shape.size(); ++dim)
            index.push_back(linalg::IndexOp::create(inner, location, dim));
          return elementAt(Scalars(inner, location), index);
        });
    closeBody(tensor.getDefiningOp<linalg::GenericOp>());
    return tensor;
  }

  /// Turns arithmetic on tensors into a generic. Arithmetic on scalars stays,
  /// and `closeBody` copies it into the bodies that use it.
  Results rewriteArithmetic() {
    if (!isa_and_nonnull<arith::ArithDialect, math::MathDialect>(
            op->getDialect()))
      return unsupported();
    if (llvm::none_of(op->getResultTypes(), isTensor))
      return SmallVector<Value>();
    return mapElements([&](OpBuilder &inner, ValueRange x) {
      Operation *scalar = inner.clone(*op);
      scalar->setOperands(x);
      for (Value result : scalar->getResults())
        result.setType(getElementTypeOrSelf(result));
      return SmallVector<Value>(scalar->getResults());
    });
  }

  /// Builds a generic that applies `function` to the elements of the op's
  /// operands. A scalar operand is broadcast.
  Results mapElements(
      function_ref<SmallVector<Value>(OpBuilder &, ValueRange)> function) {
    GenericBuilder generic(builder, location, resultShape());
    auto positions = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return generic.addInput(isTensor(operand.getType())
                                  ? operand
                                  : filledWith(operand, resultShape()),
                              generic.identity());
    });
    for (Value result : op->getResults())
      generic.addFreshOutput(getElementTypeOrSelf(result), generic.identity());
    linalg::GenericOp result =
        generic.build([&](OpBuilder &inner, ValueRange inputs, ValueRange) {
          return function(inner, pick(inputs, positions));
        });
    closeBody(result);
    return SmallVector<Value>(result.getResults());
  }

  Results rewrite(tensor::BitcastOp /*unused*/) {
    return mapElements([&](OpBuilder &inner, ValueRange x) {
      return SmallVector<Value>{
          arith::BitcastOp::create(inner, location, resultElement(), x[0])};
    });
  }

  Results rewrite(bufferization::AllocTensorOp fresh) {
    if (fresh.getCopy())
      return one(fresh.getCopy());
    return one(createEmpty(builder, location, resultShape(), resultElement()));
  }

  Results rewrite(arith::ConstantOp constant) {
    if (TypedAttr splat = findSplat(constant))
      return one(createSplat(builder, location, resultShape(), splat));
    return SmallVector<Value>();
  }

  Value generateBy(Region &body) {
    return generate(resultShape(), resultElement(),
                    [&](const Scalars &s, ValueRange index) {
                      return inlineRegion(s.builder, body, index)[0];
                    });
  }

  Results rewrite(tensor::GenerateOp source) {
    return one(generateBy(source.getBody()));
  }

  Results rewrite(tensor::FromElementsOp source) {
    Shape strides = StridedLayout::rowMajor(resultShape()).strides;
    return one(generate(
        resultShape(), resultElement(),
        [&](const Scalars &s, ValueRange index) {
          Value flat = s.index(0);
          for (auto [position, stride] : llvm::zip(index, strides))
            flat = s.add(flat, s.mul(position, stride));
          Value chosen = source.getElements().front();
          for (auto [i, element] : llvm::enumerate(source.getElements()))
            chosen = s.select(s.equals(flat, static_cast<int64_t>(i)), element,
                              chosen);
          return chosen;
        }));
  }

  /// A slice of a tensor. Its offset is that of `layout`, plus each dynamic
  /// value in `scaledOffsets` times its stride.
  struct Slice {
    StridedLayout layout;
    SmallVector<std::pair<Value, int64_t>> scaledOffsets;
  };

  /// The layout has the shape of `part`, which may lack dimensions of size 1.
  static std::optional<Slice> sliceOf(OffsetSizeAndStrideOpInterface slice,
                                      Value whole, Value part) {
    Slice result;
    result.layout.shape = Shape(shapeOf(part));
    result.layout.strides = Shape(shapeOf(part).size());
    size_t partDim = 0;
    for (auto [offset, size, step, stride] :
         llvm::zip(slice.getMixedOffsets(), slice.getMixedSizes(),
                   slice.getMixedStrides(),
                   StridedLayout::rowMajor(shapeOf(whole)).strides)) {
      std::optional<int64_t> knownStep = getConstantIntValue(step);
      if (!knownStep)
        return std::nullopt;
      if (std::optional<int64_t> known = ConstantFolder().integer(offset))
        result.layout.offset += *known * stride;
      else
        result.scaledOffsets.emplace_back(cast<Value>(offset), stride);
      if (getConstantIntValue(size) == 1)
        continue;
      while (shapeOf(part)[partDim] == 1)
        ++partDim;
      result.layout.strides[partDim++] = *knownStep * stride;
    }
    return result;
  }

  Value offsetsOf(const Slice &slice) {
    return generate(
        {1}, builder.getI64Type(), [&](const Scalars &s, ValueRange) {
          Value flat = s.index(slice.layout.offset);
          for (auto [offset, stride] : slice.scaledOffsets)
            flat = s.add(flat, s.mul(offset, stride));
          return s.make<arith::IndexCastOp>(builder.getI64Type(), flat);
        });
  }

  static Shape asOneSlice(ArrayRef<int64_t> shape) {
    Shape slices = {1};
    llvm::append_range(slices, shape);
    return slices;
  }

  Results rewrite(tensor::ExtractSliceOp extract) {
    Value source = extract.getSource();
    std::optional<Slice> slice = sliceOf(extract, source, extract);
    if (!slice)
      return unsupported(" with a dynamic stride");
    if (slice->scaledOffsets.empty())
      return one(createView(builder, location, source, slice->layout));
    Value gathered = kernel::GatherOp::create(
        builder, location, extract.getType().clone(asOneSlice(resultShape())),
        source, offsetsOf(*slice), slice->layout.strides);
    return one(createReshape(builder, location, gathered, resultShape()));
  }

  Value insert(Value part, Value dest, const Slice &slice) {
    if (productOf(shapeOf(part)) == 0)
      return dest;
    if (slice.scaledOffsets.empty())
      return createUpdate(
          builder, location, part, dest,
          {slice.layout.offset, Shape(shapeOf(part)), slice.layout.strides});
    return kernel::ScatterOp::create(
        builder, location, dest.getType(),
        createReshape(builder, location, part, asOneSlice(shapeOf(part))), dest,
        offsetsOf(slice), slice.layout.strides);
  }

  /// A slice that is put into a constant tensor, as the gradient of slicing
  /// is, amounts to padding. Readers then need no pass to fill the rest. That
  /// does not hold if more slices follow, or if the rows are too short for DMA.
  Value asPadding(tensor::InsertSliceOp insert) {
    ArrayRef<int64_t> part = shapeOf(insert.getSource());
    TypedAttr constant = findSplat(insert.getDest());
    if (!constant || part.size() != resultShape().size() || part.empty() ||
        productOf(part) == 0 || !insert.hasUnitStride() ||
        llvm::any_of(insert->getUses(), [](OpOperand &use) {
          auto next = dyn_cast<tensor::InsertSliceOp>(use.getOwner());
          return next ? &next.getDestMutable() == &use
                      : !isa<linalg::GenericOp>(use.getOwner());
        }))
      return {};
    Shape low, high;
    for (auto [offset, size, extent] :
         llvm::zip(insert.getMixedOffsets(), part, resultShape())) {
      std::optional<int64_t> start = ConstantFolder().integer(offset);
      if (!start || *start < 0 || *start + size > extent)
        return {};
      low.push_back(*start);
      high.push_back(extent - *start - size);
    }
    if (part == resultShape() || (part.back() < resultShape().back() &&
                                  4 * part.back() < targetOf(op).vector.lanes))
      return {};
    return padWith(constant, insert.getSource(), low, high);
  }

  /// Two paddings with one constant become one.
  Value padWith(TypedAttr constant, Value tensor, Shape low, Shape high) {
    auto inner = tensor.getDefiningOp<tensor::PadOp>();
    if (TypedAttr other;
        inner &&
        matchPattern(inner.getConstantPaddingValue(), m_Constant(&other)) &&
        other == constant) {
      tensor = inner.getSource();
      for (size_t dim = 0; dim < low.size(); ++dim) {
        low[dim] += inner.getStaticLow()[dim];
        high[dim] += inner.getStaticHigh()[dim];
      }
    }
    return createPad(builder, location, tensor, low, high, constant);
  }

  Results rewrite(tensor::InsertSliceOp source) {
    if (Value padded = asPadding(source))
      return one(padded);
    std::optional<Slice> slice =
        sliceOf(source, source.getDest(), source.getSource());
    if (!slice)
      return unsupported(" with a dynamic stride");
    return one(insert(source.getSource(), source.getDest(), *slice));
  }

  Results rewrite(tensor::InsertOp source) {
    Slice slice;
    for (auto [index, stride] :
         llvm::zip(source.getIndices(),
                   StridedLayout::rowMajor(resultShape()).strides))
      slice.scaledOffsets.emplace_back(index, stride);
    return one(
        insert(filledWith(source.getScalar(), {}), source.getDest(), slice));
  }

  /// Pieces are written into their places, unless they are too short for DMA.
  Results rewrite(tensor::ConcatOp concat) {
    constexpr size_t mostStackedPieces = 8;
    ValueRange pieces = concat.getInputs();
    ArrayRef<int64_t> shape = shapeOf(pieces[0]);
    if (pieces.size() <= mostStackedPieces &&
        llvm::all_equal(pieces.getTypes()) &&
        productOf(shape.take_front(concat.getDim())) > 1 &&
        4 * productOf(shape.drop_front(concat.getDim())) <=
            targetOf(op).vector.lanes)
      return one(
          createReshape(builder, location,
                        createStack(builder, location, pieces, concat.getDim()),
                        resultShape()));

    Value result =
        createEmpty(builder, location, resultShape(), resultElement());
    Slice slice = {StridedLayout::rowMajor(resultShape())};
    for (Value input : concat.getInputs()) {
      result = insert(input, result, slice);
      slice.layout.offset += shapeOf(input)[concat.getDim()] *
                             slice.layout.strides[concat.getDim()];
    }
    return one(result);
  }

  Results rewrite(tensor::PadOp pad) {
    Value value = pad.getConstantPaddingValue();
    ArrayRef<int64_t> low = pad.getStaticLow(), high = pad.getStaticHigh();
    auto isNegative = [](int64_t edge) { return edge < 0; };
    if (llvm::any_of(low, isNegative) || llvm::any_of(high, isNegative))
      return unsupported(" with negative padding");
    TypedAttr constant;
    if (value && matchPattern(value, m_Constant(&constant)) &&
        productOf(shapeOf(pad.getSource())) > 0)
      return one(padWith(constant, pad.getSource(), Shape(low), Shape(high)));
    Slice slice = {StridedLayout::rowMajor(resultShape())};
    slice.layout.offset = linearize(low, slice.layout.strides);
    return one(insert(pad.getSource(), generateBy(pad.getRegion()), slice));
  }

  /// Drops the dimensions of size 1 that a result indexes by a constant. If the
  /// op reduces one tensor, and only over dimensions of size 1, the result
  /// gains those instead, which makes the op elementwise.
  std::pair<Value, AffineMap> squeeze(Value init, AffineMap map,
                                      ArrayRef<int64_t> extents) {
    Shape shape;
    SmallVector<AffineExpr> indices;
    for (auto [extent, index] : llvm::zip(shapeOf(init), map.getResults())) {
      if (extent == 1 && isa<AffineConstantExpr>(index))
        continue;
      shape.push_back(extent);
      indices.push_back(index);
    }
    if (op->getNumOperands() == 2 && map.isProjectedPermutation() &&
        productOf(shape) == productOf(extents))
      for (unsigned iterDim = 0; iterDim < extents.size(); ++iterDim) {
        if (map.isFunctionOfDim(iterDim))
          continue;
        shape.push_back(1);
        indices.push_back(builder.getAffineDimExpr(iterDim));
      }
    return {createReshape(builder, location, init, shape),
            AffineMap::get(map.getNumDims(), 0, indices, map.getContext())};
  }

  Results rewrite(linalg::LinalgOp source) {
    if (!source.hasPureTensorSemantics() || source.getNumDpsInits() == 0)
      return unsupported(" without a tensor to write");
    Shape extents(source.getStaticLoopRanges());
    if (productOf(extents) == 0)
      return SmallVector<Value>(source.getDpsInits());

    // Each argument of the old body is a scalar, a new input or a new output.
    GenericBuilder generic(builder, location, extents);
    DenseMap<OpOperand *, size_t> inputs;
    SmallVector<OpOperand *> operands = source.getOpOperandsMatchingBBargs();
    for (OpOperand &operand : source->getOpOperands()) {
      Value value = operand.get();
      AffineMap map = source.getMatchingIndexingMap(&operand);
      bool isRead = llvm::is_contained(operands, &operand) &&
                    source.payloadUsesValueFromOperand(&operand);
      if (source.isDpsInit(&operand)) {
        std::tie(value, map) = squeeze(value, map, extents);
        if (map.isPermutation())
          generic.addFreshOutput(getElementTypeOrSelf(value), map);
        else
          generic.addOutput(value, map);
        isRead &= map.isPermutation();
      }
      if (isRead && isTensor(value.getType()))
        inputs[&operand] = generic.addInput(value, map);
    }
    linalg::GenericOp result = generic.build([&](OpBuilder &inner,
                                                 ValueRange elements,
                                                 ValueRange outputs) {
      auto arguments = llvm::map_to_vector(operands, [&](OpOperand *operand) {
        if (auto input = inputs.find(operand); input != inputs.end())
          return elements[input->second];
        return source.isDpsInit(operand)
                   ? outputs[source.getTiedOpResult(operand).getResultNumber()]
                   : operand->get();
      });
      return cloneBody(inner, source, arguments);
    });
    copyMarks(op, result);
    closeBody(result);

    SmallVector<Value> results(result.getResults());
    if (Value view = createViewForCopy(builder, result))
      results = {view};
    for (auto [value, original] : llvm::zip(results, op->getResults()))
      value = createReshape(builder, location, value, shapeOf(original));
    return results;
  }

  Operation *op;
  OpBuilder builder;
  Location location;
};

/// Scalars enter and leave the program as tensors of rank 0.
void boxScalarArguments(func::FuncOp entry) {
  OpBuilder builder = OpBuilder::atBlockBegin(&entry.front());
  for (BlockArgument argument : entry.getArguments()) {
    if (isTensor(argument.getType()))
      continue;
    argument.setType(RankedTensorType::get({}, argument.getType()));
    auto scalar =
        tensor::ExtractOp::create(builder, argument.getLoc(), argument, {});
    argument.replaceAllUsesExcept(scalar, scalar);
  }
}

/// An argument without elements has nothing to read.
void dropEmptyArguments(func::FuncOp graph) {
  OpBuilder builder = OpBuilder::atBlockBegin(&graph.front());
  for (BlockArgument argument : graph.getArguments())
    if (isTensor(argument.getType()) && productOf(shapeOf(argument)) == 0)
      argument.replaceAllUsesWith(createEmpty(builder, argument.getLoc(),
                                              shapeOf(argument),
                                              getElementTypeOrSelf(argument)));
}

LogicalResult normalize(func::FuncOp graph) {
  Block &body = graph.front();
  dropEmptyArguments(graph);
  boxScalarArguments(graph);
  for (Operation &op : llvm::make_early_inc_range(body)) {
    if (auto assertion = dyn_cast<cf::AssertOp>(op)) {
      assertElementOf(assertion,
                      OpNormalizer(&op).filledWith(assertion.getArg(), {}));
      continue;
    }
    OpNormalizer::Results results = OpNormalizer(&op).run();
    if (failed(results))
      return failure();
    if (!results->empty()) {
      op.replaceAllUsesWith(*results);
      op.erase();
    }
  }
  if (failed(refuseAssertionsLeftIn(graph)))
    return failure();
  Operation *terminator = body.getTerminator();
  for (OpOperand &result : terminator->getOpOperands())
    if (!isTensor(result.get().getType()))
      result.set(OpNormalizer(terminator).filledWith(result.get(), {}));
  updateSignature(graph);
  eraseDeadOps(body);
  return success();
}

struct Normalize : impl::NormalizeBase<Normalize> {
  void runOnEntry(func::FuncOp entry) override {
    for (func::FuncOp graph : graphsAndStretchesOf(entry))
      if (failed(normalize(graph)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace tpuc
