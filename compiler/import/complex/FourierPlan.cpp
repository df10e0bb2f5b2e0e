#include "compiler/import/complex/FourierPlan.h"

#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {

/// The matrices of roots are constants of the program. Those of a longer sum
/// would take more than 50 MiB.
static constexpr int64_t longestSum = 2560;
static constexpr int64_t complexBytes = 8;
static constexpr int64_t passesOfF32 = 6;

static void keepFaster(FourierPlan &best, const FourierPlan &other) {
  if (other.cycles < best.cycles)
    best = other;
}

/// A kernel that reads and writes so many complex numbers. They stay in VMEM if
/// a few such tensors fit.
double FourierPlanner::passCycles(int64_t elements) const {
  double bytes = real(elements) * complexBytes;
  double ofHbm = 2 * bytes / target.sustainedHbmBytesPerCycle();
  double ofVmem = 2 * bytes / real(target.vmem.writeBytesPerCycle);
  return 2 * real(target.dma.startupCycles) +
         (4 * bytes < real(target.vmemBytes()) ? ofVmem : ofHbm);
}

/// The four real products of a complex one, with either factor in the array.
double FourierPlanner::productCycles(int64_t signals, int64_t depth,
                                     int64_t columns) const {
  if (std::max(depth, columns) > longestSum)
    return std::numeric_limits<double>::infinity();
  double tables =
      real(depth * columns * complexBytes) / target.sustainedHbmBytesPerCycle();
  // Smaller tiles than these cannot be issued any faster.
  int64_t least = 4 * target.vector.sublanes;
  int64_t sum = std::max(depth, least), width = std::max(columns, least);
  tpusim::MatrixUnitSpec mxu(target);
  int64_t onePass = std::min(mxu.cyclesOnCore({signals, sum, width}),
                             mxu.cyclesOnCore({width, sum, signals}));
  return std::max(real(4 * passesOfF32 * onePass) / real(target.cores),
                  tables) +
         2 * passCycles(signals * columns);
}

double FourierPlanner::wholeCycles(int64_t signals, int64_t length) {
  auto [entry, isNew] = known.try_emplace({signals, length});
  if (isNew)
    entry->second = bestWithoutConvolution({signals, length}).cycles;
  return entry->second;
}

FourierPlan
FourierPlanner::bestWithoutConvolution(const FourierProblem &problem) {
  auto [signals, length, given, kept] = problem;
  FourierPlan best = {FourierPlan::Product, 0,
                      productCycles(signals, given, kept)};
  if (length <= tpusim::MatrixUnitSpec(target).tileDepth() || length < 4)
    return best;
  double pass = passCycles(signals * length);
  keepFaster(best, {FourierPlan::FoldedProduct, 0,
                    productCycles(signals, length / 2,
                                  std::min(kept, length / 2 + 1)) +
                        5 * pass});
  // Of stages that seem equally fast, the most even ones are taken.
  for (auto second = static_cast<int64_t>(std::sqrt(length)); second > 1;
       --second) {
    int64_t first = length / second;
    if (first * second == length)
      keepFaster(best, {FourierPlan::TwoStages, first,
                        wholeCycles(signals * second, first) + pass +
                            wholeCycles(signals * first, second)});
  }
  return best;
}

FourierPlan FourierPlanner::best(const FourierProblem &problem) {
  FourierPlan best = bestWithoutConvolution(problem);
  // The candidates are multiples of ever larger powers of two.
  int64_t least = 2 * problem.length - 1;
  for (int64_t unit = 16; unit < 2 * least; unit *= 2) {
    int64_t padded = roundUp(least, unit);
    keepFaster(best, {FourierPlan::Convolution, padded,
                      2 * wholeCycles(problem.signals, padded) +
                          3 * passCycles(problem.signals * padded)});
  }
  return best;
}

} // namespace tpuc
