/// Contractions, convolutions and reductions.

#include "compiler/import/stablehlo/ProductPrecision.h"
#include "compiler/import/stablehlo/StablehloLowering.h"

namespace tpuc {

using Results = StablehloLowering::Results;

Results StablehloLowering::contract(GenericBuilder &generic,
                                    AffineMap resultMap,
                                    ArrayRef<int64_t> shape,
                                    std::pair<size_t, size_t> factors) {
  FailureOr<ProductPrecision> precision = ProductPrecision::of(op);
  if (failed(precision))
    return failure();
  Type type = precision->sumType;
  generic.addOutput(zeros(shape, signlessOf(type)), resultMap);
  linalg::GenericOp product =
      generic.build([&](OpBuilder &inner, ValueRange inputs, ValueRange sums) {
        Scalars s(inner, location);
        Value a = precision->factor(s, 0, inputs[factors.first]);
        Value b = precision->factor(s, 1, inputs[factors.second]);
        Value sum;
        if (isa<FloatType>(type))
          sum = s.make<arith::AddFOp>(sums[0], s.make<arith::MulFOp>(a, b));
        else if (type.isInteger(1))
          sum = s.either(sums[0], s.both(a, b));
        else
          sum = s.add(sums[0], s.mul(a, b));
        return SmallVector<Value>{sum};
      });
  if (precision->passes)
    product->setAttr(attr::passes,
                     builder.getI64IntegerAttr(*precision->passes));
  Type declared = getElementTypeOrSelf(op->getResult(0));
  if (type == declared)
    return one(product.getResult(0));
  return one(converted(product.getResult(0), type, declared));
}

Results StablehloLowering::lower(stablehlo::DotGeneralOp dot) {
  stablehlo::RecordAttr numbers = dot.getDotDimensionNumbers();
  struct Side {
    ArrayRef<int64_t> shape, batching, contracting;
    Shape iterDims;
  };
  std::array<Side, 2> sides;
  for (auto [side, value, prefix] :
       llvm::zip(sides, dot->getOperands(),
                 std::array<std::string, 2>{"lhs", "rhs"})) {
    side = {shapeOf(value), numbers.list(prefix + "_batching_dimensions"),
            numbers.list(prefix + "_contracting_dimensions"),
            Shape(shapeOf(value).size(), -1)};
    Shape named(side.batching);
    llvm::append_range(named, side.contracting);
    if (!areDimensions(named, side.shape.size()) ||
        side.batching.size() != sides[0].batching.size() ||
        side.contracting.size() != sides[0].contracting.size())
      return invalid("set of dimension numbers");
  }

  Shape extents;
  auto addSharedDims = [&](ArrayRef<int64_t> Side::*dims) {
    for (auto [left, right] : llvm::zip(sides[0].*dims, sides[1].*dims)) {
      if (sides[0].shape[left] != sides[1].shape[right])
        return false;
      sides[0].iterDims[left] = sides[1].iterDims[right] = std::ssize(extents);
      extents.push_back(sides[0].shape[left]);
    }
    return true;
  };
  bool batchesMatch = addSharedDims(&Side::batching);
  for (Side &side : sides)
    for (int64_t dim : otherDimensions(side.contracting, side.shape.size()))
      if (side.iterDims[dim] < 0) {
        side.iterDims[dim] = std::ssize(extents);
        extents.push_back(side.shape[dim]);
      }
  Shape shape = extents;
  if (!batchesMatch || !addSharedDims(&Side::contracting))
    return invalid("pair of operand shapes");

  GenericBuilder generic(builder, location, extents);
  size_t lhs = generic.addInput(operand(dot.getLhs()),
                                generic.mapOfDims(sides[0].iterDims));
  size_t rhs = generic.addInput(operand(dot.getRhs()),
                                generic.mapOfDims(sides[1].iterDims));
  return contract(generic, generic.firstDims(shape.size()), shape, {lhs, rhs});
}

Results StablehloLowering::lower(stablehlo::EinsumOp einsum) {
  std::string config = einsum.getEinsumConfig().str();
  std::erase(config, ' ');
  auto [inputs, output] = StringRef(config).split("->");
  auto [left, right] = inputs.split(',');
  std::string letters = output.str();
  Shape extents(letters.size(), -1);
  std::array<Shape, 2> iterDims;
  for (auto [side, term, value] :
       llvm::zip(iterDims, std::array{left, right}, einsum->getOperands())) {
    if (term.size() != shapeOf(value).size() ||
        !llvm::all_of(term, llvm::isAlpha))
      return invalid("configuration");
    for (auto [letter, extent] : llvm::zip(term, shapeOf(value))) {
      if (letters.find(letter) == std::string::npos) {
        letters += letter;
        extents.push_back(-1);
      }
      side.push_back(static_cast<int64_t>(letters.find(letter)));
      int64_t known = std::exchange(extents[side.back()], extent);
      if (known >= 0 && known != extent)
        return invalid("pair of operand shapes");
    }
  }
  if (llvm::is_contained(extents, -1))
    return invalid("configuration");
  GenericBuilder generic(builder, location, extents);
  size_t lhs = generic.addInput(operand(einsum.getLhs()),
                                generic.mapOfDims(iterDims[0]));
  size_t rhs = generic.addInput(operand(einsum.getRhs()),
                                generic.mapOfDims(iterDims[1]));
  return contract(generic, generic.firstDims(output.size()),
                  ArrayRef(extents).take_front(output.size()), {lhs, rhs});
}

namespace {

/// How a window slides along each of some dimensions.
struct Window {
  Shape strides, dilations;
  StablehloLowering::Padding padding;

  static std::optional<Window> of(size_t rank, DenseI64ArrayAttr strides,
                                  DenseI64ArrayAttr dilations,
                                  DenseI64ArrayAttr baseDilations,
                                  DenseIntElementsAttr edges) {
    auto orOnes = [&](DenseI64ArrayAttr list) {
      return list && !list.empty() ? Shape(list.asArrayRef()) : Shape(rank, 1);
    };
    Window window = {orOnes(strides),
                     orOnes(dilations),
                     {Shape(rank), Shape(rank), orOnes(baseDilations)}};
    for (const Shape &list :
         {window.strides, window.dilations, window.padding.interior})
      if (list.size() != rank || llvm::any_of(list, [](int64_t factor) {
            return factor < 1 || factor > UINT16_MAX;
          }))
        return std::nullopt;
    for (int64_t &dilation : window.padding.interior)
      --dilation;
    if (!edges || edges.empty())
      return window;
    if (static_cast<size_t>(edges.size()) != 2 * rank)
      return std::nullopt;
    for (auto [i, edge] : llvm::enumerate(edges.getValues<int64_t>()))
      (i % 2 == 0 ? window.padding.low : window.padding.high)[i / 2] = edge;
    return window;
  }

  int64_t positions(size_t dim, int64_t paddedExtent, int64_t size) const {
    int64_t span = size == 0 ? 0 : (size - 1) * dilations[dim] + 1;
    return paddedExtent < std::max<int64_t>(span, 1)
               ? 0
               : (paddedExtent - span) / strides[dim] + 1;
  }

  AffineExpr index(size_t dim, AffineExpr position, AffineExpr tap) const {
    return position * strides[dim] + tap * dilations[dim];
  }
};

} // namespace

Results StablehloLowering::lower(stablehlo::ConvolutionOp convolution) {
  stablehlo::RecordAttr numbers = convolution.getDimensionNumbers();
  ArrayRef<int64_t> inputDims = numbers.list("input");
  ArrayRef<int64_t> kernelDims = numbers.list("kernel");
  ArrayRef<int64_t> outputDims = numbers.list("output");
  Value input = operand(convolution.getLhs());
  Value kernel = operand(convolution.getRhs());
  size_t rank = resultShape().size();
  if (numbers.getKind() != "conv" || inputDims.size() != rank ||
      kernelDims.size() != rank || outputDims.size() != rank ||
      shapeOf(input).size() != rank || shapeOf(kernel).size() != rank)
    return invalid("set of dimension numbers");
  size_t spatialRank = rank - 2;
  std::optional<Window> window = Window::of(
      spatialRank, convolution.getWindowStridesAttr(),
      convolution.getRhsDilationAttr(), convolution.getLhsDilationAttr(),
      convolution.getPaddingAttr());
  ArrayRef<bool> reversal =
      convolution.getWindowReversal().value_or(ArrayRef<bool>());
  if (!window || (!reversal.empty() && reversal.size() != spatialRank))
    return invalid("window");

  int64_t featureGroups = convolution.getFeatureGroupCountAttr().getInt();
  int64_t batchGroups = convolution.getBatchGroupCountAttr().getInt();
  int64_t groups = std::max(featureGroups, batchGroups);
  int64_t batch = shapeOf(input)[inputDims[0]];
  int64_t channels = shapeOf(kernel)[kernelDims[0]];
  int64_t features = shapeOf(kernel)[kernelDims[1]];
  if (std::min(featureGroups, batchGroups) != 1 || groups > INT32_MAX ||
      features % groups != 0 || batch % batchGroups != 0 ||
      shapeOf(input)[inputDims[1]] != channels * featureGroups)
    return invalid("group count or number of features");
  batch /= batchGroups;
  features /= groups;

  Shape flipped;
  for (auto [flip, dim] : llvm::zip(reversal, kernelDims.drop_front(2)))
    if (flip)
      flipped.push_back(dim);
  kernel = reversed(kernel, flipped);

  // Each tensor's grouped dimension is split in two, the group first.
  struct Split {
    int64_t dim;
    int64_t operator()(int64_t other) const { return other + (other >= dim); }
  };
  auto split = [&](Value tensor, Split at) {
    Shape shape(shapeOf(tensor));
    shape[at.dim] /= groups;
    shape.insert(shape.begin() + at.dim, groups);
    return reshaped(tensor, shape);
  };
  Split inInput = {inputDims[batchGroups > 1 ? 0 : 1]};
  Split inKernel = {kernelDims[1]};
  Split inOutput = {outputDims[1]};
  kernel = split(kernel, inKernel);

  Padding padding = {Shape(rank + 1), Shape(rank + 1), Shape(rank + 1)};
  for (size_t i = 0; i < spatialRank; ++i)
    for (auto edge : {&Padding::low, &Padding::high, &Padding::interior})
      (padding.*edge)[inInput(inputDims[2 + i])] = (window->padding.*edge)[i];
  input = padded(split(input, inInput), zeros({}, getElementTypeOrSelf(input)),
                 padding);
  if (!input)
    return invalid("padding");

  Shape extents;
  auto addDim = [&](int64_t extent) {
    extents.push_back(extent);
    return builder.getAffineDimExpr(extents.size() - 1);
  };
  SmallVector<AffineExpr> x(rank + 1), w(rank + 1), y(rank + 1);
  x[inInput(inputDims[0])] = y[inOutput(outputDims[0])] = addDim(batch);
  for (size_t i = 2; i < rank; ++i)
    y[inOutput(outputDims[i])] =
        addDim(window->positions(i - 2, shapeOf(input)[inInput(inputDims[i])],
                                 shapeOf(kernel)[inKernel(kernelDims[i])]));
  x[inInput.dim] = w[inKernel.dim] = y[inOutput.dim] = addDim(groups);
  w[inKernel.dim + 1] = y[inOutput.dim + 1] = addDim(features);
  for (size_t i = 2; i < rank; ++i) {
    int64_t dim = inKernel(kernelDims[i]);
    w[dim] = addDim(shapeOf(kernel)[dim]);
    x[inInput(inputDims[i])] =
        window->index(i - 2, y[inOutput(outputDims[i])], w[dim]);
  }
  x[inInput(inputDims[1])] = w[inKernel(kernelDims[0])] = addDim(channels);

  GenericBuilder generic(builder, location, extents);
  Shape shape(applyPermutationMap<int64_t>(generic.mapOf(y), extents));
  Shape merged = shape;
  merged.erase(merged.begin() + inOutput.dim);
  merged[inOutput.dim] *= groups;
  if (productOf(extents) == 0)
    return one(zeros(merged, resultElement()));
  size_t lhs = generic.addInput(input, generic.mapOf(x));
  size_t rhs = generic.addInput(kernel, generic.mapOf(w));
  Results grouped = contract(generic, generic.mapOf(y), shape, {lhs, rhs});
  return failed(grouped) ? grouped : one(reshaped(grouped->front(), merged));
}

Results StablehloLowering::reduceOver(GenericBuilder &generic,
                                      ArrayRef<size_t> inputs, ValueRange inits,
                                      AffineMap resultMap,
                                      ArrayRef<int64_t> shape) {
  for (Value init : inits) {
    if (!shapeOf(init).empty())
      return invalid("initial value");
    generic.addOutput(copyThrough(operand(init), shape, {}), resultMap);
  }
  auto body = [&](OpBuilder &inner, ValueRange elements, ValueRange totals) {
    SmallVector<Value> arguments(totals);
    arguments.append(pick(elements, inputs));
    return computeBody(inner, op->getRegion(0), arguments);
  };
  return SmallVector<Value>(generic.build(body).getResults());
}

Results StablehloLowering::lower(stablehlo::ReduceOp reduce) {
  if (!haveOneShape(reduce.getInputs()))
    return invalid("list of inputs");
  ArrayRef<int64_t> extents = shapeOf(reduce.getInputs().front());
  if (!areDimensions(reduce.getDimensions(), extents.size()))
    return invalid("list of dimensions");
  Shape kept = otherDimensions(reduce.getDimensions(), extents.size());
  GenericBuilder generic(builder, location, extents);
  auto inputs = llvm::map_to_vector(reduce.getInputs(), [&](Value input) {
    return generic.addInput(operand(input), generic.identity());
  });
  return reduceOver(generic, inputs, reduce.getInitValues(),
                    generic.mapOfDims(kept), pick(extents, kept));
}

Results StablehloLowering::lower(stablehlo::ReduceWindowOp reduce) {
  if (!haveOneShape(reduce.getInputs()))
    return invalid("list of inputs");
  size_t rank = shapeOf(reduce.getInputs().front()).size();
  ArrayRef<int64_t> sizes = reduce.getWindowDimensions();
  std::optional<Window> window = Window::of(
      rank, reduce.getWindowStridesAttr(), reduce.getWindowDilationsAttr(),
      reduce.getBaseDilationsAttr(), reduce.getPaddingAttr());
  if (!window || sizes.size() != rank ||
      llvm::any_of(sizes, [](int64_t n) { return n < 1 || n > INT32_MAX; }))
    return invalid("window");

  SmallVector<Value> tensors;
  for (auto [input, init] :
       llvm::zip(reduce.getInputs(), reduce.getInitValues())) {
    tensors.push_back(padded(operand(input), operand(init), window->padding));
    if (!tensors.back())
      return invalid("padding");
  }
  Shape extents;
  for (size_t dim = 0; dim < rank; ++dim)
    extents.push_back(
        window->positions(dim, shapeOf(tensors[0])[dim], sizes[dim]));
  Shape shape = extents;
  if (productOf(shape) == 0)
    return llvm::map_to_vector(tensors, [&](Value tensor) {
      return createEmpty(builder, location, shape,
                         getElementTypeOrSelf(tensor));
    });

  SmallVector<AffineExpr> indices;
  for (size_t dim = 0; dim < rank; ++dim) {
    AffineExpr tap = builder.getAffineConstantExpr(0);
    if (sizes[dim] > 1) {
      tap = builder.getAffineDimExpr(extents.size());
      extents.push_back(sizes[dim]);
    }
    indices.push_back(window->index(dim, builder.getAffineDimExpr(dim), tap));
  }
  GenericBuilder generic(builder, location, extents);
  auto inputs = llvm::map_to_vector(tensors, [&](Value tensor) {
    return generic.addInput(tensor, generic.mapOf(indices));
  });
  return reduceOver(generic, inputs, reduce.getInitValues(),
                    generic.firstDims(rank), shape);
}

/// Finds the position that each window selects, and scatters to those.
Results StablehloLowering::lower(stablehlo::SelectAndScatterOp scatter) {
  Value input = operand(scatter.getOperand()),
        init = operand(scatter.getInitValue());
  Value source = operand(scatter.getSource());
  ArrayRef<int64_t> shape = shapeOf(input);
  size_t rank = shape.size();
  ArrayRef<int64_t> sizes =
      scatter.getWindowDimensions().value_or(ArrayRef<int64_t>());
  std::optional<Window> window = Window::of(
      rank, scatter.getWindowStridesAttr(), {}, {}, scatter.getPaddingAttr());
  if (!window || sizes.size() != rank || shapeOf(source).size() != rank ||
      llvm::any_of(sizes, [](int64_t n) { return n < 1 || n > INT32_MAX; }))
    return invalid("window");
  Type element = getElementTypeOrSelf(input), wide = builder.getI64Type();
  if (!shapeOf(init).empty() ||
      getElementTypeOrSelf(init) != getElementTypeOrSelf(source))
    return invalid("initial value or source");
  Value padding = padded(input, zeros({}, element), window->padding);
  if (!padding)
    return invalid("padding");
  for (size_t dim = 0; dim < rank; ++dim)
    if (window->positions(dim, shapeOf(padding)[dim], sizes[dim]) !=
        shapeOf(source)[dim])
      return invalid("source shape");
  Value start = copyThrough(init, shape, {});
  int64_t windows = productOf(shapeOf(source));
  if (windows == 0 || productOf(shape) == 0)
    return one(start);

  Shape extents(shapeOf(source));
  llvm::append_range(extents, sizes);
  GenericBuilder generic(builder, location, extents);
  SmallVector<AffineExpr> indices;
  for (size_t dim = 0; dim < rank; ++dim)
    indices.push_back(window->index(dim, builder.getAffineDimExpr(dim),
                                    builder.getAffineDimExpr(rank + dim)));
  generic.addInput(padding, generic.mapOf(indices));
  for (TypedAttr first :
       {TypedAttr(builder.getI64IntegerAttr(-1)), builder.getZeroAttr(element)})
    generic.addOutput(createSplat(builder, location, shapeOf(source), first),
                      generic.firstDims(rank));
  auto choose = [&](OpBuilder &inner, ValueRange next, ValueRange chosen) {
    Scalars s(inner, location);
    Value offset = s.index(0), isInside = s.boolean(true);
    for (size_t dim = 0; dim < rank; ++dim) {
      Value at =
          s.add(s.mul(s.make<linalg::IndexOp>(dim), window->strides[dim]),
                s.add(s.make<linalg::IndexOp>(rank + dim),
                      -window->padding.low[dim]));
      isInside = s.both(s.make<arith::CmpIOp>(arith::CmpIPredicate::ult, at,
                                              s.index(shape[dim])),
                        isInside);
      offset = s.add(s.mul(offset, shape[dim]), at);
    }
    Value keeps = computeBody(inner, scatter.getSelect(), {chosen[1], next[0]},
                              inner.getI1Type())[0];
    Value takes = s.both(
        isInside, s.select(keeps, s.equals(chosen[0], -1), s.boolean(true)));
    return SmallVector<Value>{
        s.select(takes, s.make<arith::IndexCastOp>(wide, offset), chosen[0]),
        s.select(takes, next[0], chosen[1])};
  };
  Value offsets = generic.build(choose).getResult(0);
  return combineInto(start, reshaped(source, windows),
                     reshaped(offsets, windows), {}, scatter.getScatter());
}

} // namespace tpuc
