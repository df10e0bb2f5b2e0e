/// The gradient of max pooling. Nothing is scattered: each window notes which
/// of its taps it selects, and each element then looks at the few windows that
/// cover it.

#include "compiler/import/stablehlo/StablehloLowering.h"
#include "compiler/import/stablehlo/Window.h"

namespace tpuc {

using Results = StablehloLowering::Results;

/// A constant table of 32-bit integers.
static Value createTable(OpBuilder &builder, Location location,
                         ArrayRef<int64_t> shape,
                         function_ref<int64_t(ArrayRef<int64_t>)> entryAt) {
  SmallVector<int32_t> entries;
  SmallVector<int64_t> strides = computeSuffixProduct(shape);
  for (int64_t i = 0; i < productOf(shape); ++i)
    entries.push_back(static_cast<int32_t>(entryAt(delinearize(i, strides))));
  return arith::ConstantOp::create(
      builder, location,
      DenseElementsAttr::get(RankedTensorType::get(shape, builder.getI32Type()),
                             ArrayRef(entries)));
}

Value StablehloLowering::selectTaps(Value padding, const Window &window,
                                    ArrayRef<int64_t> sizes) {
  auto scatter = cast<stablehlo::SelectAndScatterOp>(op);
  ArrayRef<int64_t> windows = shapeOf(scatter.getSource());
  size_t rank = sizes.size();
  Shape extents(windows);
  llvm::append_range(extents, sizes);
  GenericBuilder generic(builder, location, extents);

  // A padded tensor of ones, over the dimensions that have padding, says which
  // taps are inside.
  SmallVector<AffineExpr> indices, taps, paddedIndices;
  Shape inner;
  Padding edges;
  for (size_t dim = 0; dim < rank; ++dim) {
    taps.push_back(builder.getAffineDimExpr(rank + dim));
    indices.push_back(
        window.index(dim, builder.getAffineDimExpr(dim), taps.back()));
    if (window.padding.low[dim] <= 0 && window.padding.high[dim] <= 0)
      continue;
    paddedIndices.push_back(indices.back());
    inner.push_back(shapeOf(scatter.getOperand())[dim]);
    edges.low.push_back(window.padding.low[dim]);
    edges.high.push_back(window.padding.high[dim]);
    edges.interior.push_back(0);
  }
  SmallVector<int64_t> weights = computeSuffixProduct(sizes);
  size_t value = generic.addInput(padding, generic.mapOf(indices));
  size_t tap = generic.addInput(
      createTable(builder, location, sizes,
                  [&](ArrayRef<int64_t> at) { return linearize(at, weights); }),
      generic.mapOf(taps));
  size_t isInside = generic.addInput(
      padded(createSplat(builder, location, inner, builder.getBoolAttr(true)),
             zeros({}, builder.getI1Type()), edges),
      generic.mapOf(paddedIndices));
  for (TypedAttr first : {TypedAttr(builder.getI32IntegerAttr(-1)),
                          builder.getZeroAttr(getElementTypeOrSelf(padding))})
    generic.addOutput(createSplat(builder, location, windows, first),
                      generic.firstDims(rank));

  auto choose = [&](OpBuilder &body, ValueRange next, ValueRange chosen) {
    Scalars s(body, location);
    Value keeps = computeBody(body, scatter.getSelect(),
                              {chosen[1], next[value]}, body.getI1Type())[0];
    Value takes =
        s.both(next[isInside],
               s.select(keeps, s.equals(chosen[0], -1), s.boolean(true)));
    return SmallVector<Value>{s.select(takes, next[tap], chosen[0]),
                              s.select(takes, next[value], chosen[1])};
  };
  return generic.build(choose).getResult(0);
}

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
  Type element = getElementTypeOrSelf(input);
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

  // Element `stride * period + phase` of the padded input lies in the windows
  // from `period - reach + 1` to `period`. The iteration dimensions are each
  // period with its phase, and then the reaches.
  Shape extents, reaches, merged, tableShape;
  Padding around = {.interior = Shape(rank)}, crop = around;
  SmallVector<AffineExpr> indices, tableIndices;
  for (size_t dim = 0; dim < rank; ++dim) {
    int64_t stride = window->strides[dim], count = shapeOf(source)[dim];
    int64_t reach = ceilDiv(sizes[dim], stride);
    int64_t periods = ceilDiv(shapeOf(padding)[dim], stride);
    // If there are fewer windows than that, as in global pooling, the dimension
    // is one period, and each element looks at all of them.
    bool seesAll = count < reach;
    if (seesAll)
      std::tie(periods, stride, reach) =
          std::tuple(1, shapeOf(padding)[dim], count);
    extents.append({periods, stride});
    reaches.push_back(reach);
    merged.push_back(periods * stride);
    tableShape.append({stride, reach});
    around.low.push_back(seesAll ? 0 : reach - 1);
    around.high.push_back(seesAll ? 0 : periods - count);
    crop.low.push_back(-window->padding.low[dim]);
    crop.high.push_back(shape[dim] - crop.low.back() - merged.back());
    AffineExpr later = builder.getAffineDimExpr(2 * rank + dim);
    indices.push_back(builder.getAffineDimExpr(2 * dim) + later);
    tableIndices.append({builder.getAffineDimExpr(2 * dim + 1), later});
  }
  // The tap that an element is in each of those windows, or -2 if it is none.
  auto tapAt = [&](ArrayRef<int64_t> at) -> int64_t {
    int64_t number = 0;
    for (size_t dim = 0; dim < rank; ++dim) {
      int64_t tap = at[2 * dim] +
                    window->strides[dim] * (around.low[dim] - at[2 * dim + 1]);
      if (tap < 0 || tap >= sizes[dim])
        return -2;
      number = number * sizes[dim] + tap;
    }
    return number;
  };

  Value totals = copyThrough(init, extents, {});
  llvm::append_range(extents, reaches);
  GenericBuilder generic(builder, location, extents);
  Value none =
      createSplat(builder, location, {}, builder.getI32IntegerAttr(-1));
  generic.addInput(
      padded(source, zeros({}, getElementTypeOrSelf(source)), around),
      generic.mapOf(indices));
  generic.addInput(padded(selectTaps(padding, *window, sizes), none, around),
                   generic.mapOf(indices));
  generic.addInput(createTable(builder, location, tableShape, tapAt),
                   generic.mapOf(tableIndices));
  generic.addOutput(totals, generic.firstDims(2 * rank));
  auto gather = [&](OpBuilder &inner, ValueRange x, ValueRange total) {
    Scalars s(inner, location);
    Value more = computeBody(inner, scatter.getScatter(), {total[0], x[0]})[0];
    return SmallVector<Value>{s.select(s.differs(x[1], x[2]), total[0], more)};
  };
  return one(
      padded(reshaped(generic.build(gather).getResult(0), merged), init, crop));
}

} // namespace tpuc
