#include "compiler/analysis/Access.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_SPLITREPEATS
#include "compiler/ir/Passes.h.inc"

namespace {

struct Split {
  unsigned iterDim;
  int64_t innerExtent;
};

/// Finds an iteration dimension that runs over both a broadcast dimension of
/// the input and its neighbour, and the point at which to split it.
///
/// In grouped-query attention, 2 key heads are broadcast to [2, 4] and reshaped
/// to 8. Head h then reads key head h / 4, which no stride expresses. Split
/// into [2, 4] again, the dimensions have the strides of one head and 0.
std::optional<Split> findSplit(linalg::GenericOp generic, OpOperand &input) {
  View view = View::of(input.get());
  if (!view.base.getDefiningOp<kernel::ViewOp>())
    return std::nullopt;
  StridedLayout source = View::of(view.base).layout;
  Shape edges;
  for (auto [size, stride, weight] : llvm::zip(
           source.shape, source.strides, computeSuffixProduct(source.shape)))
    if (size > 1 && stride == 0)
      edges.append({weight, weight * size});

  AffineMap map = generic.getMatchingIndexingMap(&input);
  for (auto [dim, size, stride] :
       llvm::enumerate(view.layout.shape, view.layout.strides))
    for (int64_t edge : edges)
      if (stride > 0 && edge > stride && edge < stride * size &&
          edge % stride == 0 && size % (edge / stride) == 0)
        return Split{map.getDimPosition(dim), edge / stride};
  return std::nullopt;
}

linalg::GenericOp splitDim(linalg::GenericOp generic, Split split) {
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

linalg::GenericOp splitOnce(linalg::GenericOp generic) {
  for (OpOperand *input : usedInputsOf(generic))
    if (std::optional<Split> split = findSplit(generic, *input))
      return splitDim(generic, *split);
  return {};
}

struct SplitRepeats : impl::SplitRepeatsBase<SplitRepeats> {
  void runOnEntry(func::FuncOp entry) override {
    for (func::FuncOp graph : graphsAndStretchesOf(entry)) {
      for (auto generic : llvm::to_vector(graph.getOps<linalg::GenericOp>())) {
        if (!llvm::all_of(generic.getIndexingMapsArray(), [](AffineMap map) {
              return map.isProjectedPermutation();
            }))
          continue;
        while (generic)
          generic = splitOnce(generic);
      }
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc
