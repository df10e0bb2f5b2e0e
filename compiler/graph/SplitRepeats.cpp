#include "compiler/analysis/Access.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/graph/DimSplit.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_SPLITREPEATS
#include "compiler/ir/Passes.h.inc"

namespace {

/// Finds an iteration dimension that runs over both a broadcast dimension of
/// the input and its neighbour, and the point at which to split it.
///
/// In grouped-query attention, 2 key heads are broadcast to [2, 4] and reshaped
/// to 8. Head h then reads key head h / 4, which no stride expresses. Split
/// into [2, 4] again, the dimensions have the strides of one head and 0.
std::optional<DimSplit> findSplit(linalg::GenericOp generic, OpOperand &input) {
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
        return DimSplit{map.getDimPosition(dim), edge / stride};
  return std::nullopt;
}

linalg::GenericOp splitOnce(linalg::GenericOp generic) {
  for (OpOperand *input : usedInputsOf(generic))
    if (std::optional<DimSplit> split = findSplit(generic, *input))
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
