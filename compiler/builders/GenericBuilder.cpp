#include "compiler/builders/GenericBuilder.h"

#include "compiler/builders/Scalars.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

AffineMap GenericBuilder::mapOf(ArrayRef<AffineExpr> indices) const {
  return AffineMap::get(extents.size(), 0, indices, builder.getContext());
}

AffineMap GenericBuilder::mapOfDims(ArrayRef<int64_t> iterDims) const {
  return mapOf(llvm::map_to_vector(iterDims, [&](int64_t iterDim) {
    return builder.getAffineDimExpr(iterDim);
  }));
}

AffineMap GenericBuilder::firstDims(size_t count) const {
  return mapOfDims(llvm::to_vector(llvm::seq<int64_t>(count)));
}

size_t GenericBuilder::addInput(Value tensor, AffineMap map) {
  for (size_t i = 0; i < inputs.size(); ++i)
    if (inputs[i] == tensor && inputMaps[i] == map)
      return i;
  inputs.push_back(tensor);
  inputMaps.push_back(map);
  return inputs.size() - 1;
}

void GenericBuilder::addOutput(Value init, AffineMap map) {
  outputs.push_back(init);
  outputMaps.push_back(map);
}

void GenericBuilder::addFreshOutput(Type element, AffineMap map) {
  addOutput(createEmpty(builder, location,
                        applyPermutationMap<int64_t>(map, extents), element),
            map);
}

bool coversDims(ArrayRef<AffineMap> maps, size_t dimCount) {
  llvm::SmallBitVector covered(dimCount);
  for (AffineMap map : maps)
    for (AffineExpr index : map.getResults())
      if (auto iterDim = dyn_cast<AffineDimExpr>(index))
        covered.set(iterDim.getPosition());
  return covered.all();
}

linalg::GenericOp GenericBuilder::build(Body body) {
  size_t usedInputs = inputs.size();
  auto allMaps = [&] {
    return llvm::to_vector(llvm::concat<AffineMap>(inputMaps, outputMaps));
  };
  if (!coversDims(allMaps(), extents.size()))
    addInput(createEmpty(builder, location, extents, builder.getI1Type()),
             identity());

  SmallVector<utils::IteratorType> iterators;
  for (size_t iterDim = 0; iterDim < extents.size(); ++iterDim)
    iterators.push_back(outputMaps.front().isFunctionOfDim(iterDim)
                            ? utils::IteratorType::parallel
                            : utils::IteratorType::reduction);
  return linalg::GenericOp::create(
      builder, location, ValueRange(outputs).getTypes(), inputs, outputs,
      allMaps(), iterators, [&](OpBuilder &inner, Location, ValueRange args) {
        linalg::YieldOp::create(inner, location,
                                body(inner, args.take_front(usedInputs),
                                     args.take_back(outputs.size())));
      });
}

SmallVector<Value> cloneBody(OpBuilder &builder, linalg::LinalgOp op,
                             ValueRange arguments,
                             function_ref<Value(unsigned)> indexOf) {
  IRMapping mapping;
  Block &body = *op.getBlock();
  mapping.map(body.getArguments(), arguments);
  SmallVector<linalg::IndexOp> indices;
  for (Operation &step : body.without_terminator())
    builder.clone(step, mapping)->walk([&](linalg::IndexOp index) {
      indices.push_back(index);
    });
  auto yielded = llvm::map_to_vector(
      body.getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
  if (!indexOf)
    return yielded;

  OpBuilder::InsertionGuard guard(builder);
  for (linalg::IndexOp index : indices) {
    builder.setInsertionPoint(index);
    Value replacement = indexOf(index.getDim());
    llvm::replace(yielded, Value(index), replacement);
    index.replaceAllUsesWith(replacement);
    index.erase();
  }
  return yielded;
}

void copyMarks(Operation *from, Operation *to) {
  for (StringRef name : {attr::passes, attr::matrix})
    if (Attribute mark = from->getAttr(name))
      to->setAttr(name, mark);
}

static void eraseWithOperands(Operation *root) {
  llvm::SmallSetVector<Operation *, 8> candidates;
  for (Operation *op = root; op;) {
    for (Value operand : op->getOperands())
      if (Operation *producer = operand.getDefiningOp())
        candidates.insert(producer);
    op->erase();
    op = nullptr;
    while (!op && !candidates.empty())
      if (Operation *next = candidates.pop_back_val(); isOpTriviallyDead(next))
        op = next;
  }
}

void replaceOp(Operation *op, ValueRange results) {
  op->replaceAllUsesWith(results);
  eraseWithOperands(op);
}

Value createEmpty(OpBuilder &builder, Location location,
                  ArrayRef<int64_t> shape, Type element) {
  return tensor::EmptyOp::create(builder, location, shape, element);
}

Value createSliceAt(OpBuilder &builder, Location location, Value tensor,
                    size_t dim, Value index) {
  SmallVector<OpFoldResult> sizes =
      getAsIndexOpFoldResult(builder.getContext(), shapeOf(tensor));
  SmallVector<OpFoldResult> starts(sizes.size(), builder.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(sizes.size(), builder.getIndexAttr(1));
  starts[dim] = index;
  sizes[dim] = strides[dim];
  return tensor::ExtractSliceOp::create(builder, location, tensor, starts,
                                        sizes, strides);
}

Value createPad(OpBuilder &builder, Location location, Value tensor,
                ArrayRef<int64_t> low, ArrayRef<int64_t> high,
                TypedAttr constant) {
  auto pad = tensor::PadOp::create(builder, location, Type(), tensor, low, high,
                                   ValueRange(), ValueRange());
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&pad.getRegion(), {},
                      SmallVector<Type>(low.size(), builder.getIndexType()),
                      SmallVector<Location>(low.size(), location));
  tensor::YieldOp::create(
      builder, location,
      arith::ConstantOp::create(builder, location, constant));
  return pad;
}

Value createSplat(OpBuilder &builder, Location location,
                  ArrayRef<int64_t> shape, TypedAttr constant) {
  return createMap(builder, location, shape, constant.getType(), {},
                   [&](OpBuilder &inner, ValueRange) {
                     return arith::ConstantOp::create(inner, location,
                                                      constant);
                   });
}

TypedAttr findSplat(Value tensor) {
  while (auto view = tensor.getDefiningOp<kernel::ViewOp>())
    tensor = view.getSource();
  tensor = kernel::lookIntoGroup(tensor);
  TypedAttr constant;
  if (auto generic = tensor.getDefiningOp<linalg::GenericOp>()) {
    unsigned number = cast<OpResult>(tensor).getResultNumber();
    if (generic.getIndexingMapMatchingResult(cast<OpResult>(tensor))
            .isProjectedPermutation())
      matchPattern(generic.getBody()->getTerminator()->getOperand(number),
                   m_Constant(&constant));
  }
  SplatElementsAttr splat;
  if (matchPattern(tensor, m_Constant(&splat)))
    constant = splat.getSplatValue<TypedAttr>();
  return constant;
}

Value createMap(OpBuilder &builder, Location location, ArrayRef<int64_t> shape,
                Type element, ValueRange tensors,
                function_ref<Value(OpBuilder &, ValueRange)> function) {
  GenericBuilder generic(builder, location, shape);
  auto positions = llvm::map_to_vector(tensors, [&](Value tensor) {
    return generic.addInput(tensor, shapeOf(tensor).empty()
                                        ? generic.mapOf({})
                                        : generic.identity());
  });
  generic.addFreshOutput(element, generic.identity());
  return generic
      .build([&](OpBuilder &inner, ValueRange inputs, ValueRange) {
        auto elements = llvm::map_to_vector(
            positions, [&](size_t position) { return inputs[position]; });
        return SmallVector<Value>{function(inner, elements)};
      })
      .getResult(0);
}

Value createCopy(OpBuilder &builder, Location location, Value tensor) {
  return createMap(
      builder, location, shapeOf(tensor), getElementTypeOrSelf(tensor), tensor,
      [](OpBuilder &, ValueRange elements) { return elements[0]; });
}

Value createStack(OpBuilder &builder, Location location, ValueRange pieces,
                  size_t dim) {
  Shape extents(shapeOf(pieces[0]));
  extents.insert(extents.begin() + dim, std::ssize(pieces));
  GenericBuilder generic(builder, location, extents);
  auto positions = llvm::map_to_vector(pieces, [&](Value piece) {
    return generic.addInput(
        piece, generic.identity().dropResult(static_cast<int64_t>(dim)));
  });
  generic.addFreshOutput(getElementTypeOrSelf(pieces[0]), generic.identity());
  auto body = [&](OpBuilder &inner, ValueRange elements, ValueRange) {
    Scalars s(inner, location);
    Value number = s.make<arith::IndexCastOp>(inner.getI32Type(),
                                              s.create<linalg::IndexOp>(dim));
    // The commonest piece needs no test, as the zeros of interior padding.
    size_t commonest =
        positions[positions.size() > 2 && positions[0] == positions[1]
                      ? 0
                      : positions.size() - 1];
    Value chosen = elements[commonest];
    for (auto [i, position] : llvm::enumerate(positions))
      if (position != commonest)
        chosen = s.select(s.equals(number, static_cast<int64_t>(i)),
                          elements[position], chosen);
    return SmallVector<Value>{chosen};
  };
  return generic.build(body).getResult(0);
}

} // namespace tpuc
