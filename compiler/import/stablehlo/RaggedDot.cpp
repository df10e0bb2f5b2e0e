/// Brings any `chlo.ragged_dot` into the form of `kernel.ragged_product`, by
/// transposing its operands and merging their dimensions. These are mostly
/// views, which cost nothing.

#include "compiler/analysis/Dimensions.h"
#include "compiler/import/stablehlo/ProductPrecision.h"
#include "compiler/import/stablehlo/StablehloExpansion.h"
#include "compiler/ir/Schedule.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {
namespace {

using namespace stablehlo;

Shape joined(std::initializer_list<ArrayRef<int64_t>> lists) {
  Shape all;
  for (ArrayRef<int64_t> list : lists)
    llvm::append_range(all, list);
  return all;
}

class RaggedDotBuilder : StablehloBuilder {
public:
  explicit RaggedDotBuilder(chlo::RaggedDotOp op)
      : StablehloBuilder(op), op(op), lhs(op.getLhs()), rhs(op.getRhs()),
        sizes(op.getGroupSizes()), numbers(op.getRaggedDotDimensionNumbers()),
        lhsBatch(numbers.list("lhs_batching_dimensions")),
        rhsBatch(numbers.list("rhs_batching_dimensions")),
        lhsDepth(numbers.list("lhs_contracting_dimensions")),
        rhsDepth(numbers.list("rhs_contracting_dimensions")),
        rhsGroup(numbers.list("rhs_group_dimensions")),
        lhsFree(
            otherDimensions(joined({lhsBatch, lhsDepth}), shapeOf(lhs).size())),
        rhsFree(otherDimensions(joined({rhsBatch, rhsDepth, rhsGroup}),
                                shapeOf(rhs).size())) {}

  /// `ragged` is a dimension of the left operand, and no batch dimension.
  /// Returns null if the op's dimensions do not fit together.
  Value build(int64_t ragged) {
    bool raggedDepth = llvm::is_contained(lhsDepth, ragged);
    if (!hasValidDimensions(raggedDepth))
      return nullptr;

    // The dimensions of the same kind that come before the ragged one have
    // sizes of their own, as batches do. If all share one list of sizes, the
    // ragged dimension may as well come first.
    Shape &siblings = raggedDepth ? lhsDepth : lhsFree;
    size_t position = llvm::find(siblings, ragged) - siblings.begin();
    Shape ownSizes =
        joined({lhsBatch, ArrayRef(siblings).take_front(position)});
    if (shapeOf(sizes).size() == 1) {
      ownSizes = lhsBatch;
      auto rotate = [&](Shape &dims) {
        std::rotate(dims.begin(), dims.begin() + position,
                    dims.begin() + position + 1);
      };
      rotate(siblings);
      if (raggedDepth)
        rotate(rhsDepth);
      position = 0;
    } else if (shapeOf(sizes).drop_back() !=
               ArrayRef(pick(shapeOf(lhs), ownSizes))) {
      return nullptr;
    }
    groups = shapeOf(sizes).back();
    spans = pick(shapeOf(lhs), ownSizes);
    prepareSizes(productOf(
        pick(shapeOf(lhs), ArrayRef(siblings).drop_front(position + 1))));
    prepareTypes();
    return convert(raggedDepth ? alongDepth() : alongRows(),
                   getElementTypeOrSelf(op.getType()));
  }

private:
  bool hasValidDimensions(bool raggedDepth) const {
    ArrayRef<int64_t> left = shapeOf(lhs), right = shapeOf(rhs);
    return !shapeOf(sizes).empty() &&
           rhsGroup.size() == (raggedDepth ? 0 : 1) &&
           areDimensions(joined({lhsBatch, lhsDepth}), left.size()) &&
           areDimensions(joined({rhsBatch, rhsDepth, rhsGroup}),
                         right.size()) &&
           pick(left, lhsBatch) == pick(right, rhsBatch) &&
           pick(left, lhsDepth) == pick(right, rhsDepth) &&
           (raggedDepth || right[rhsGroup[0]] == shapeOf(sizes).back());
  }

  /// Each index along the ragged dimension stands for `inner` merged ones.
  void prepareSizes(int64_t inner) {
    if (inner != 1 || !getElementTypeOrSelf(sizes).isSignlessInteger(32))
      sizes = convert(sizes, builder.getI64Type());
    if (inner != 1)
      sizes = apply("multiply", {sizes, full(sizes.getType(), inner)});
    if (shapeOf(sizes).size() == 1 && !spans.empty())
      sizes = broadcast(sizes, joined({spans, groups}), std::ssize(spans));
    sizes = reshape(sizes, {productOf(spans), groups});
  }

  /// Leaves operands that the MXU takes as they are, and widens the others.
  void prepareTypes() {
    tpusim::MatrixUnitSpec mxu(targetOf(op));
    auto suitsMxu = [&](Type type) {
      return type.isSignlessIntOrFloat() && mxu.supports(elementTypeOf(type));
    };
    Type left = getElementTypeOrSelf(lhs), right = getElementTypeOrSelf(rhs);
    product = getElementTypeOrSelf(op.getType());
    if (llvm::any_of(std::array{left, right, product},
                     llvm::IsaPred<FloatType>)) {
      for (Value *operand : {&lhs, &rhs})
        if (Type type = getElementTypeOrSelf(*operand);
            !isa<FloatType>(type) || !suitsMxu(type))
          *operand = convert(*operand, type.getIntOrFloatBitWidth() <= 8
                                           ? Type(builder.getBF16Type())
                                           : builder.getF32Type());
      if (!product.isBF16() && !product.isF16())
        product = builder.getF32Type();
      return;
    }
    product =
        builder.getIntegerType(std::max(product.getIntOrFloatBitWidth(), 32U));
    if (product.isInteger(32) && left == right && suitsMxu(left))
      return;
    auto fitsInt8 = [](Type type) {
      return type.isSignlessInteger(8) || type.isInteger(4);
    };
    Type wide = product.isInteger(32) && fitsInt8(left) && fitsInt8(right) &&
                        mxu.supports(ElementType::I8)
                    ? builder.getI8Type()
                    : product;
    lhs = convert(lhs, wide);
    rhs = convert(rhs, wide);
  }

  /// Makes one dimension of each list of dimensions.
  Value merged(Value tensor, ArrayRef<Shape> lists) {
    Shape order, shape;
    for (const Shape &dims : lists) {
      llvm::append_range(order, dims);
      shape.push_back(productOf(pick(shapeOf(tensor), dims)));
    }
    return reshape(transpose(tensor, order), shape);
  }

  Value multiply(Value left, Value right, ArrayRef<int64_t> shape) {
    auto type = RankedTensorType::get(shape, product);
    if (productOf(shapeOf(left)) == 0 || productOf(shapeOf(right)) == 0 ||
        groups == 0)
      return full(type, 0);
    return make<kernel::RaggedProductOp>(
        type, left, right, sizes, /*modifiers=*/ValueRange(),
        std::max(passesAskedBy(op), precisionPassesOf(op)),
        /*repeats=*/nullptr, /*blocking=*/nullptr);
  }

  Value alongRows() {
    Shape rows = joined({lhsBatch, lhsFree});
    Value left = merged(lhs, {rows, lhsDepth});
    Value right = merged(rhs, {rhsBatch, rhsGroup, rhsDepth, rhsFree});
    ArrayRef<int64_t> shape = shapeOf(right);
    if (productOf(spans) > shape[0])
      right = broadcast(
          right,
          joined({shape[0], productOf(spans) / shape[0], shape.drop_front()}),
          {0, 2, 3, 4});
    right = reshape(right, {productOf(spans) * groups, shape[2], shape[3]});
    Value result = multiply(left, right, {shapeOf(left)[0], shape[3]});
    if (Schedule::of(op).masksRaggedRows)
      result = maskRowsBeyondGroups(result);

    Shape order = joined(
        {invertPermutationVector(ranksOf(rows)),
         range(std::ssize(rows), std::ssize(rows) + std::ssize(rhsFree))});
    return transpose(reshape(result, joined({pick(shapeOf(lhs), rows),
                                             pick(shapeOf(rhs), rhsFree)})),
                     order);
  }

  Value maskRowsBeyondGroups(Value result) {
    int64_t count = productOf(spans);
    if (productOf(shapeOf(result)) == 0)
      return result;
    Shape shape = {count, shapeOf(result)[0] / count, shapeOf(result)[1]};
    Value rows = iota(typeOf(sizes).clone(shape), 1);
    Value isInGroup = compare("LT", rows, broadcast(sum(sizes, 1), shape, 0));
    Value all = reshape(result, shape);
    return apply("select", {isInGroup, all, full(all.getType(), 0)});
  }

  /// The place in the op's result of each of the left operand's `dims`.
  Shape ranksOf(ArrayRef<int64_t> dims) const {
    Shape declared = joined({lhsBatch, lhsFree});
    std::sort(declared.begin() + lhsBatch.size(), declared.end());
    return llvm::map_to_vector<6>(dims, [&](int64_t dim) -> int64_t {
      return llvm::find(declared, dim) - declared.begin();
    });
  }

  Value alongDepth() {
    Value left = merged(lhs, {lhsFree, joined({lhsBatch, lhsDepth})});
    Value right = merged(rhs, {joined({rhsBatch, rhsDepth}), rhsFree});
    int64_t rows = shapeOf(left)[0], columns = shapeOf(right)[1];
    Shape batch = pick(shapeOf(lhs), lhsBatch);
    int64_t addends = productOf(ArrayRef(spans).drop_front(batch.size()));
    if (addends != 1 && isa<FloatType>(product))
      product = builder.getF32Type();
    Value result =
        multiply(left, right, {productOf(spans) * groups, rows, columns});
    if (addends != 1)
      result = sum(
          reshape(result, {productOf(batch), addends, groups, rows, columns}),
          1);
    result = reshape(result, {productOf(batch), groups, rows, columns});
    return reshape(transpose(result, {1, 0, 2, 3}),
                   joined({groups, batch, pick(shapeOf(lhs), lhsFree),
                           pick(shapeOf(rhs), rhsFree)}));
  }

  chlo::RaggedDotOp op;
  Value lhs, rhs, sizes;
  RecordAttr numbers;
  Shape lhsBatch, rhsBatch, lhsDepth, rhsDepth, rhsGroup, lhsFree, rhsFree;
  /// The extents of the dimensions along which the sizes differ.
  Shape spans;
  int64_t groups = 0;
  /// The element type of the `kernel.ragged_product`.
  Type product;
};

} // namespace

StablehloExpansion::Results StablehloExpansion::raggedDot() {
  auto dot = cast<chlo::RaggedDotOp>(op);
  RecordAttr numbers = dot.getRaggedDotDimensionNumbers();
  ArrayRef<int64_t> ragged = numbers.list("lhs_ragged_dimensions");
  if (ragged.size() != 1 || !areDimensions(ragged, shapeOf(x[0]).size()))
    return invalid("ragged dimension");
  if (!llvm::is_contained(numbers.list("lhs_batching_dimensions"), ragged[0])) {
    if (Value result = RaggedDotBuilder(dot).build(ragged[0]))
      return Values{result};
    return invalid("set of dimension numbers");
  }

  // Groups of batches change nothing, since each batch has its own operands.
  SmallVector<NamedAttribute> fields;
  for (StringRef name :
       {"lhs_batching_dimensions", "rhs_batching_dimensions",
        "lhs_contracting_dimensions", "rhs_contracting_dimensions"})
    fields.push_back(list(name, numbers.list(name)));
  return recreate("dot_general", {x[0], x[1]},
                  record("dot_dimension_numbers", "dot", fields));
}

} // namespace tpuc
