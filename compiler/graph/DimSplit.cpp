#include "compiler/graph/DimSplit.h"

#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/StridedLayout.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"

namespace tpuc {

linalg::GenericOp splitDim(linalg::GenericOp generic, DimSplit split) {
  OpBuilder builder(generic);
  Location location = generic.getLoc();
  Shape extents(generic.getStaticLoopRanges());
  extents[split.iterDim] /= split.innerExtent;
  extents.insert(extents.begin() + split.iterDim + 1, split.innerExtent);
  auto renumbered = [&](unsigned iterDim) {
    return iterDim + (iterDim > split.iterDim);
  };

  GenericBuilder rebuilt(builder, location, extents);
  SmallVector<size_t> positions;
  for (OpOperand &operand : generic->getOpOperands()) {
    AffineMap old = generic.getMatchingIndexingMap(&operand);
    Shape iterDims;
    for (unsigned dim = 0; dim < old.getNumResults(); ++dim) {
      iterDims.push_back(renumbered(old.getDimPosition(dim)));
      if (iterDims.back() == split.iterDim)
        iterDims.push_back(split.iterDim + 1);
    }
    AffineMap map = rebuilt.mapOfDims(iterDims);
    Value tensor = createReshape(builder, location, operand.get(),
                                 applyPermutationMap<int64_t>(map, extents));
    if (generic.isDpsInit(&operand))
      rebuilt.addOutput(tensor, map);
    else
      positions.push_back(rebuilt.addInput(tensor, map));
  }
  linalg::GenericOp result = rebuilt.build(
      [&](OpBuilder &inner, ValueRange inputs, ValueRange outputs) {
        SmallVector<Value> arguments = pick(inputs, positions);
        llvm::append_range(arguments, outputs);
        return cloneBody(inner, generic, arguments, [&](unsigned iterDim) {
          Scalars s(inner, location);
          Value index = s.make<linalg::IndexOp>(renumbered(iterDim));
          return iterDim != split.iterDim
                     ? index
                     : s.add(s.mul(index, split.innerExtent),
                             s.make<linalg::IndexOp>(iterDim + 1));
        });
      });
  copyMarks(generic, result);
  for (auto [before, after] :
       llvm::zip(generic.getResults(), result.getResults()))
    before.replaceAllUsesWith(
        createReshape(builder, location, after, shapeOf(before)));
  generic.erase();
  return result;
}

} // namespace tpuc
