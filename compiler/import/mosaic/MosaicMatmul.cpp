#include "compiler/builders/GenericBuilder.h"
#include "compiler/import/mosaic/MosaicTranslator.h"
#include "compiler/import/stablehlo/StablehloElements.h"

namespace tpuc::mosaic {
namespace {

/// The lists of `#tpu.dot_dimension_numbers`. A pair has the left factor's
/// first, and `Order` says for each dimension of the result which factor's
/// which dimension it is.
enum List { Contracted = 0, Order = 4, Batch = 5, ListCount = 7 };

SmallVector<Shape> dimensionNumbersOf(const MosaicOp &op) {
  SmallVector<Shape> lists = listsIn(op->getAttr("dimension_numbers"));
  int64_t left = op.integer("transpose_lhs", 0) == 0 ? 1 : 0;
  int64_t right = op.integer("transpose_rhs", 0) == 0 ? 0 : 1;
  if (lists.empty())
    lists = {{left}, {right}, {}, {}, {0, 1 - left, 1, 1 - right}, {}, {}};
  op.require(lists.size() == ListCount && lists[Order].size() % 2 == 0 &&
                 lists[Contracted].size() == lists[Contracted + 1].size() &&
                 lists[Batch].size() == lists[Batch + 1].size(),
             "list of dimensions");
  return lists;
}

} // namespace

MosaicTranslator::Values MosaicTranslator::multiply(const MosaicOp &op) {
  std::array factors = {tensor(op, 0), tensor(op, 1)};
  Value init = tensor(op, 2);
  SmallVector<Shape> lists = dimensionNumbersOf(op);
  Shape extents;
  std::array iterDims = {Shape(shapeOf(factors[0]).size(), -1),
                         Shape(shapeOf(factors[1]).size(), -1)};
  auto dimOf = [&](int64_t side, int64_t dim) -> int64_t & {
    op.require((side == 0 || side == 1) && dim >= 0 &&
                   dim < std::ssize(iterDims[side]),
               "list of dimensions");
    return iterDims[side][dim];
  };
  auto addDim = [&](int64_t side, int64_t dim) {
    op.require(std::exchange(dimOf(side, dim), std::ssize(extents)) < 0,
               "list of dimensions");
    extents.push_back(shapeOf(factors[side])[dim]);
  };
  for (size_t i = 0; i < lists[Order].size(); i += 2)
    addDim(lists[Order][i], lists[Order][i + 1]);
  op.require(shapeOf(init) == ArrayRef(extents), "accumulator");
  for (int64_t dim : lists[Contracted])
    addDim(0, dim);
  for (List shared : {Contracted, Batch})
    for (auto [left, right] : llvm::zip(lists[shared], lists[shared + 1]))
      dimOf(0, left) = dimOf(1, right) =
          std::max(dimOf(0, left), dimOf(1, right));
  for (auto [factor, own] : llvm::zip(factors, iterDims))
    for (auto [size, iterDim] : llvm::zip(shapeOf(factor), own))
      op.require(iterDim >= 0 && extents[iterDim] == size, "pair of shapes");

  Type sum = getElementTypeOrSelf(init);
  op.require(!sum.isIndex() && !getElementTypeOrSelf(factors[0]).isIndex() &&
                 !getElementTypeOrSelf(factors[1]).isIndex(),
             "type");
  GenericBuilder generic(builder, s.location, extents);
  size_t left = generic.addInput(factors[0], generic.mapOfDims(iterDims[0]));
  size_t right = generic.addInput(factors[1], generic.mapOfDims(iterDims[1]));
  generic.addOutput(init, generic.firstDims(shapeOf(init).size()));
  linalg::GenericOp product =
      generic.build([&](OpBuilder &inner, ValueRange x, ValueRange total) {
        Scalars at(inner, s.location);
        Value a = convertElement(at, x[left], x[left].getType(), sum);
        Value b = convertElement(at, x[right], x[right].getType(), sum);
        return Values{
            isa<FloatType>(sum)
                ? at.make<arith::AddFOp>(total[0], at.make<arith::MulFOp>(a, b))
                : at.add(total[0], at.mul(a, b))};
      });
  if (op.choice("precision", {"bf16", "fp32"}) == "fp32")
    product->setAttr(attr::passes, builder.getI64IntegerAttr(6));
  return product.getResults();
}

} // namespace tpuc::mosaic
