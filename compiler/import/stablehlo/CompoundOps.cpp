/// Expansions of the ops that are compositions of a few simpler ones.

#include "compiler/import/stablehlo/StablehloExpansion.h"

#include <numbers>

namespace tpuc {

using namespace stablehlo;
using Expansion = StablehloExpansion;

Expansion::Results Expansion::zeros() {
  if (op->getNumResults() != 1)
    return invalid("number of results");
  RankedTensorType type = typeOf(x.empty() ? op->getResult(0) : x[0]);
  if (!type.hasStaticShape())
    return invalid("result shape");
  return Values{full(type, 0)};
}

Expansion::Results Expansion::constant() {
  if (x.empty())
    return recreate("constant", {});
  Attribute value = op->getAttr("value");
  if (!isa<FloatAttr, IntegerAttr>(value) ||
      cast<TypedAttr>(value).getType() != getElementTypeOrSelf(x[0]))
    return invalid("value");
  return Values{make<ConstantOp>(x[0].getType(),
                                 DenseElementsAttr::get(typeOf(x[0]), value))};
}

Expansion::Results Expansion::broadcasting() {
  StringRef name = op->getName().getStringRef();
  name.consume_front("chlo.broadcast_");
  if (x.size() != (name == "select" ? 3 : 2))
    return invalid("number of operands");
  int64_t rank = 0;
  for (Value operand : x)
    rank = std::max(rank, typeOf(operand).getRank());
  auto given = op->getAttrOfType<DenseI64ArrayAttr>("broadcast_dimensions");
  Shape shape(rank, 1);
  SmallVector<Shape> dims;
  for (Value operand : x) {
    int64_t own = typeOf(operand).getRank();
    dims.push_back(given && given.size() == own && own < rank
                       ? Shape(given.asArrayRef())
                       : range(rank - own, rank));
    for (auto [dim, extent] : llvm::zip(dims.back(), shapeOf(operand))) {
      if (dim < 0 || dim >= rank)
        return invalid("list of dimensions");
      shape[dim] = extent == 1 ? shape[dim] : extent;
    }
  }
  for (auto [operand, itsDims] : llvm::zip(x, dims))
    operand = broadcast(operand, shape, itsDims);
  bool isChlo = llvm::is_contained({"next_after", "polygamma", "zeta"}, name);
  return recreate(((isChlo ? "chlo." : "") + name).str(), x);
}

Expansion::Results Expansion::prefixBroadcast() {
  Shape shape(cast<BroadcastOp>(op).getBroadcastSizes());
  int64_t added = std::ssize(shape);
  if (llvm::any_of(shape, [](int64_t extent) { return extent < 0; }))
    return invalid("size");
  llvm::append_range(shape, shapeOf(x[0]));
  return Values{broadcast(x[0], shape, range(added, std::ssize(shape)))};
}

Expansion::Results Expansion::dot() {
  return recreate(
      "dot_general", x,
      record("dot_dimension_numbers", "dot",
             {list("lhs_contracting_dimensions", typeOf(x[0]).getRank() - 1),
              list("rhs_contracting_dimensions", 0)}));
}

Expansion::Results Expansion::unaryEinsum() {
  Value one = full(typeOf(x[0]).clone(ArrayRef<int64_t>()), 1);
  StringRef config = cast<UnaryEinsumOp>(op).getEinsumConfig();
  // Multiplying by one must not round.
  Attribute highest = builder.getAttr<ChoiceAttr>("precision", "HIGHEST");
  return recreate("einsum", {one, x[0]},
                  {{"einsum_config", builder.getStringAttr("," + config)},
                   {"precision_config", builder.getArrayAttr(highest)}});
}

Expansion::Results Expansion::indexSelect() {
  auto select = cast<TorchIndexSelectOp>(op);
  int64_t rank = typeOf(x[0]).getRank(), indexRank = typeOf(x[1]).getRank();
  int64_t dim = select.getDimAttr().getInt();
  int64_t batch = select.getBatchDimsAttr().getInt();
  dim += dim < 0 ? rank : 0;
  batch += batch < 0 ? indexRank : 0;
  if (batch < 0 || batch > std::min(dim, indexRank) || dim >= rank)
    return invalid("dimension");
  Shape sizes(shapeOf(x[0])), offsetDims = range(batch, dim);
  std::fill_n(sizes.begin(), batch, 1);
  sizes[dim] = 1;
  llvm::append_range(
      offsetDims, range(dim + indexRank - batch, rank - 1 + indexRank - batch));
  return recreate(
      "gather", x,
      {list("slice_sizes", sizes),
       record("dimension_numbers", "gather",
              {list("offset_dims", offsetDims),
               list("collapsed_slice_dims", dim), list("start_index_map", dim),
               list("operand_batching_dims", range(0, batch)),
               list("start_indices_batching_dims", range(0, batch)),
               number("index_vector_dim", indexRank)})});
}

Expansion::Results Expansion::batchNorm() {
  ArrayRef<int64_t> shape = shapeOf(x[0]);
  int64_t feature = op->getAttrOfType<IntegerAttr>("feature_index").getInt();
  if (feature < 0 || feature >= std::ssize(shape))
    return invalid("feature index");
  for (Value &operand : x)
    operand = convert(operand, builder.getF32Type());
  Shape others = range(0, std::ssize(shape));
  others.erase(others.begin() + feature);
  auto spread = [&](Value v) { return broadcast(v, shape, feature); };
  auto times = [&](Value a, Value b) { return apply("multiply", {a, b}); };
  auto average = [&](Value total) {
    int64_t count = productOf(shape) / std::max<int64_t>(shape[feature], 1);
    return apply("divide", {total, full(total.getType(), count)});
  };

  bool trains = isa<BatchNormTrainingOp>(op), isGrad = isa<BatchNormGradOp>(op);
  Value mean = trains ? average(sum(x[0], others)) : x[isGrad ? 2 : 3];
  Value centred = apply("subtract", {x[0], spread(mean)});
  Value variance = trains ? average(sum(times(centred, centred), others))
                          : x[isGrad ? 3 : 4];
  double epsilon = op->getAttrOfType<FloatAttr>("epsilon").getValueAsDouble();
  Value inverseDeviation = apply(
      "rsqrt", apply("add", {variance, full(variance.getType(), epsilon)}));
  Value normal = times(centred, spread(inverseDeviation));
  Values results;
  if (isGrad) {
    Value byScale = sum(times(x[4], normal), others);
    Value byOffset = sum(x[4], others);
    Value explained = apply("add", {spread(average(byOffset)),
                                    times(normal, spread(average(byScale)))});
    Value gain = times(x[1], inverseDeviation);
    results = {times(apply("subtract", {x[4], explained}), spread(gain)),
               byScale, byOffset};
  } else {
    results = {apply("add", {times(normal, spread(x[1])), spread(x[2])})};
    if (trains)
      results.append({mean, variance});
  }
  for (auto [result, type] : llvm::zip(results, op->getResultTypes()))
    result = convert(result, getElementTypeOrSelf(type));
  return results;
}

/// The specification leaves the generator's state to the implementation. Here
/// each op has its own key, which also differs in each trip of the loops around
/// it.
Expansion::Results Expansion::random() {
  FailureOr<Shape> shape = shapeFrom(x[2]);
  if (failed(shape))
    return failure();
  Type element = getElementTypeOrSelf(x[0]);
  Type word = builder.getIntegerType(64, /*isSigned=*/false);
  Value state = full(RankedTensorType::get(2, word), ++randomOps);
  if (Value trip = scatteredTripNumber(*this, op))
    state = apply("add", {state, broadcast(trip, 2, {})});
  Value bits = make<RngBitGeneratorOp>(
                   state.getType(), RankedTensorType::get(*shape, word), state,
                   builder.getAttr<ChoiceAttr>("rng_algorithm", "THREE_FRY"))
                   .getOutput();
  Type wide = isa<FloatType>(element) ? builder.getF32Type() : word;
  Value a = broadcast(convert(x[0], wide), *shape, {});
  Value b = broadcast(convert(x[1], wide), *shape, {});
  StringRef kind = cast<RngOp>(op).getRngDistribution().getValue();
  if (kind != "UNIFORM" && (kind != "NORMAL" || wide == word))
    return invalid("distribution");
  Value span = apply("subtract", {b, a});
  if (wide == word)
    return Values{
        convert(apply("add", {a, apply("remainder", {bits, span})}), element)};

  auto affine = [&](Value v, Value scale, Value offset) {
    return apply("add", {apply("multiply", {v, scale}), offset});
  };
  auto real = [&](double value) { return full(a.getType(), value); };
  Value count = convert(
      apply("shift_right_logical", {bits, full(bits.getType(), 64 - 23)}),
      wide);
  if (kind == "NORMAL") {
    Value z =
        apply("chlo.erf_inv", affine(count, real(0x1p-22), real(0x1p-23 - 1)));
    return Values{
        convert(affine(apply("multiply", {z, real(std::numbers::sqrt2)}), b, a),
                element)};
  }
  // Rounding may reach the upper end, which is excluded.
  Value drawn = convert(
      affine(apply("multiply", {count, real(0x1p-23)}), span, a), element);
  return Values{apply("select", {compare("LT", drawn, convert(b, element)),
                                 drawn, convert(a, element)})};
}

} // namespace tpuc
