/// Scans and selections in the body of a custom kernel, where kernel.scan
/// cannot stand. Their direct lowering would leave most lanes idle, or repeat
/// work.

#include "compiler/analysis/ConstantFolder.h"
#include "compiler/import/stablehlo/ScanForms.h"
#include "compiler/import/stablehlo/StablehloExpansion.h"

namespace tpuc {

using namespace stablehlo;
using Expansion = StablehloExpansion;

/// Up to this length, one kernel with the whole window is faster.
static constexpr int64_t longestWindow = 64;
/// A selection such as argmax goes through its dimension sequentially, with one
/// lane for each result. With fewer than `enoughResults` results, it is split
/// into stages of `stageLength` elements, to fill the lanes.
static constexpr int64_t stageLength = 32, enoughResults = 1024;

/// Whether it is a long cumulative reduction that cannot become a kernel.scan.
bool Expansion::isCumulative() {
  auto window = cast<ReduceWindowOp>(op);
  Operation *combiner = findCombiner(window.getBody());
  std::optional<RunningWindow> running = RunningWindow::of(window);
  if (!running || !combiner ||
      combiner->getOperand(0) != window.getBody().getArgument(0) ||
      x.size() != 2 || !shapeOf(x[1]).empty() ||
      shapeOf(x[0])[running->dim] <= longestWindow)
    return false;

  Attribute init = ConstantFolder().element(lowered.lookupOrDefault(x[1]), {});
  if (!isInCustomKernel(op) && init && !getElementTypeOrSelf(x[0]).isInteger(4))
    return false;
  // Repeating the initial value must change nothing.
  auto is = [&](auto real, auto integer) {
    return init && (matchPattern(init, real) || matchPattern(init, integer));
  };
  return isa<MaximumOp, MinimumOp, AndOp, OrOp>(combiner) ||
         (isa<AddOp>(combiner) && is(m_AnyZeroFloat(), m_Zero())) ||
         (isa<MultiplyOp>(combiner) && is(m_OneFloat(), m_One()));
}

/// Hillis and Steele's scan. Each round combines every element with one a power
/// of two away, which doubles the number of inputs that it covers.
Expansion::Results Expansion::cumulate() {
  auto window = cast<ReduceWindowOp>(op);
  StringRef name = findCombiner(window.getBody())->getName().getStringRef();
  auto [dim, reverse] = *RunningWindow::of(window);
  Type element = getElementTypeOrSelf(x[0]);
  Type wide = isa<FloatType>(element) ? builder.getF32Type() : element;
  Value init = convert(x[1], wide);
  Value total =
      apply(name, {convert(x[0], wide), broadcast(init, shapeOf(x[0]), {})});
  for (int64_t reach = 1; reach < shapeOf(x[0])[dim]; reach *= 2) {
    int64_t shift = reverse ? -reach : reach;
    total = apply(name, {pad(total, init, dim, shift, -shift), total});
  }
  return Values{convert(total, element)};
}

/// Whether the reduction selects one of many elements, as `argmax` does, and
/// has too few results to fill the lanes.
bool Expansion::isLongSelection() {
  auto reduce = cast<ReduceOp>(op);
  ArrayRef<int64_t> dims = reduce.getDimensions();
  if (!isInCustomKernel(op) || x.size() < 4 || dims.size() != 1 ||
      dims[0] < 0 || dims[0] >= typeOf(x[0]).getRank() ||
      !llvm::all_equal(llvm::map_range(reduce.getInputs(), shapeOf)))
    return false;
  int64_t length = shapeOf(x[0])[dims[0]];
  return length > 4 * stageLength &&
         productOf(shapeOf(x[0])) / length < enoughResults &&
         onlySelects(reduce.getBody());
}

/// Selects within short runs first, and then among the winners. The runs are
/// contiguous, so ties are broken as before.
Expansion::Results Expansion::selectInStages() {
  auto reduce = cast<ReduceOp>(op);
  int64_t dim = reduce.getDimensions()[0], length = shapeOf(x[0])[dim];
  Shape runs(shapeOf(x[0]));
  runs[dim] = ceilDiv(length, stageLength);
  Shape split = runs;
  split.insert(split.begin() + dim + 1, stageLength);
  SmallVector<Type> types;
  for (auto [input, init] : llvm::zip(x, reduce.getInitValues())) {
    types.push_back(typeOf(input).clone(runs));
    input = make<ReshapeOp>(
        typeOf(input).clone(split),
        pad(input, init, dim, 0, runs[dim] * stageLength - length));
  }
  llvm::copy(
      create("reduce", x, types, list("dimensions", dim + 1), &reduce.getBody())
          ->getResults(),
      x.begin());
  return recreate("reduce", x);
}

} // namespace tpuc
