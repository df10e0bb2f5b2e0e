/// Contractions and reductions.

#include "compiler/import/stablehlo/ProductPrecision.h"
#include "compiler/import/stablehlo/StablehloLowering.h"
#include "compiler/import/stablehlo/Window.h"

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
  if (std::optional<SmallVector<Value>> selected = asScan(reduce))
    return *selected;
  if (Value taken = asTake(reduce))
    return one(taken);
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
  if (std::optional<SmallVector<Value>> running = asScan(reduce))
    return *running;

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

} // namespace tpuc
