/// Scatters that combine many slices by one associative op, as the gradient of
/// an embedding does. Any index may repeat, and the time must not depend on
/// whether it does.

#include "compiler/analysis/StridedLayout.h"
#include "compiler/import/stablehlo/ElementRegions.h"
#include "compiler/import/stablehlo/ScanForms.h"
#include "compiler/import/stablehlo/StablehloLowering.h"

namespace tpuc {

/// Up to this many slices, comparing each with all others beats sorting them.
static constexpr int64_t mostUnsortedSlices = 32;
/// About how many passes over a register it costs to sort a register of
/// offsets, and to scan and move a register of slices.
static constexpr int64_t passesToSort = 1024, passesToScatter = 12;
/// The kernel of a sorted scatter takes up to so many bytes for each element of
/// its block, which should hold a slice for each sublane.
static constexpr int64_t sortedBytesPerElement = 32;

/// The value that the region's one op combines with any other to give that
/// other; or null.
static TypedAttr identityOf(Region &combiner) {
  if (combiner.front().getOperations().size() != 2)
    return {};
  Operation *op = &combiner.front().front();
  if (isa<arith::AddFOp>(op))
    return FloatAttr::get(op->getResult(0).getType(), -0.0);
  return arith::getNeutralElement(op).value_or(nullptr);
}

/// If the destination has only a few slices, each of them is a reduction over
/// all the updates, with those for other offsets masked.
Value StablehloLowering::combineByComparing(Value dest, Value slices,
                                            Value offsets,
                                            ArrayRef<int64_t> strides,
                                            Region &body) {
  ArrayRef<int64_t> sliceShape = shapeOf(slices).drop_front();
  int64_t count = shapeOf(slices)[0], width = productOf(sliceShape);
  int64_t places = productOf(shapeOf(dest)) / width;
  if (count <= mostUnsortedSlices ||
      places > passesToScatter + passesToSort / width ||
      productOf(shapeOf(dest)) > INT32_MAX ||
      shapeOf(dest).take_back(sliceShape.size()) != sliceShape ||
      strides != ArrayRef(StridedLayout::rowMajor(sliceShape).strides))
    return {};
  Type element = getElementTypeOrSelf(dest), narrow = builder.getI32Type();
  auto combine = [&](OpBuilder &inner, ValueRange pair) {
    return computeBody(inner, body, pair);
  };
  Region combiner;
  buildElementRegion(combiner, location, {element, element}, combine);
  TypedAttr identity = identityOf(combiner);
  if (!identity)
    return {};

  GenericBuilder generic(builder, location, {places, count, width});
  generic.addInput(converted(offsets, builder.getI64Type(), narrow),
                   generic.mapOfDims({1}));
  generic.addInput(reshaped(slices, {count, width}), generic.mapOfDims({1, 2}));
  generic.addOutput(reshaped(dest, {places, width}), generic.mapOfDims({0, 2}));
  auto masked = [&](OpBuilder &inner, ValueRange inputs, ValueRange totals) {
    Scalars s(inner, location);
    Value own = s.mul(
        s.make<arith::IndexCastOp>(narrow, s.make<linalg::IndexOp>(0)), width);
    return combine(inner,
                   {totals[0], s.select(s.differs(inputs[0], own),
                                        s.constant(identity), inputs[1])});
  };
  return reshaped(generic.build(masked).getResult(0), shapeOf(dest));
}

Value StablehloLowering::combineBySorting(Value dest, Value slices,
                                          Value offsets,
                                          ArrayRef<int64_t> strides,
                                          Region &body) {
  const Target &target = targetOf(op);
  int64_t count = shapeOf(slices)[0], elements = productOf(shapeOf(slices));
  int64_t width = elements / count, destElements = productOf(shapeOf(dest));
  if (count <= mostUnsortedSlices || count > INT32_MAX / 2 ||
      shapeOf(slices).size() > tpusim::maxRank ||
      width * target.vector.sublanes * sortedBytesPerElement >
          target.kernelBudgetBytes())
    return {};
  Type element = getElementTypeOrSelf(dest), wide = builder.getI64Type();
  Region combiner;
  buildElementRegion(combiner, location, {element, element},
                     [&](OpBuilder &inner, ValueRange pair) {
                       return computeBody(inner, body, pair);
                     });
  TypedAttr identity = identityOf(combiner);
  if (!identity || !isPlainArithmetic(combiner))
    return {};

  Type key = destElements < INT32_MAX ? builder.getI32Type() : wide;
  SmallVector<Value> lists =
      *sorted({converted(offsets, wide, key)}, 1,
              [](const Scalars &s, ValueRange a, ValueRange b) {
                return s.less(a[0], b[0]);
              });
  Shape rows(shapeOf(offsets));
  offsets = reshaped(converted(lists[0], key, wide), count);
  Value order =
      createMap(builder, location, rows, wide, lists[1],
                [&](OpBuilder &inner, ValueRange position) {
                  Scalars s(inner, location);
                  Value row = s.make<arith::IndexCastOp>(
                      wide, s.make<linalg::IndexOp>(0));
                  return s.mul(s.add(s.mul(row, rows[1]),
                                     s.make<arith::ExtSIOp>(wide, position[0])),
                               width);
                });
  order = reshaped(order, count);
  // The kernel reads a slice of the destination for each update, unless it
  // starts as a constant. A small destination is better read once, afterwards.
  if (4 * destElements > elements ||
      (isa<stablehlo::ScatterOp>(op) && findStablehloSplat(op->getOperand(0))))
    return createCombiningScatter(dest, slices, offsets, order, strides, body);
  Value totals = createCombiningScatter(
      createSplat(builder, location, shapeOf(dest), identity), slices, offsets,
      order, strides, body);
  return createMap(builder, location, shapeOf(dest), element, {dest, totals},
                   [&](OpBuilder &inner, ValueRange pair) {
                     return computeBody(inner, body, pair)[0];
                   });
}

} // namespace tpuc
