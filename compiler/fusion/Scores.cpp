#include "compiler/fusion/Scores.h"

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Storage.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {
namespace {

/// A deeper product, such as that of a model's logits, takes longer than moving
/// its result through HBM does.
constexpr int64_t maxDepth = 512;

int64_t resultElementsOf(linalg::GenericOp op) {
  return productOf(shapeOf(op.getResult(0)));
}

/// The distinct elements of both factors together.
int64_t factorElementsOf(linalg::GenericOp product) {
  int64_t sum = 0;
  for (OpOperand *input : usedInputsOf(product)) {
    Access access = *Access::of(*input);
    sum +=
        productOf(llvm::map_to_vector(access.axes, std::mem_fn(&Axis::size)));
  }
  return sum;
}

class ScoreFinder {
public:
  explicit ScoreFinder(int64_t elements) : elements(elements) {}

  /// Whether the op is a product that yields as many elements as there are
  /// scores, or computes that many one by one from such a result.
  bool isProducer(Operation *op) {
    if (auto found = known.find(op); found != known.end())
      return found->second;
    auto generic = dyn_cast_or_null<linalg::GenericOp>(op);
    bool produces = generic && generic.getNumResults() == 1 &&
                    resultElementsOf(generic) == elements && isRegular(generic);
    if (produces && generic->hasAttr(attr::matrix))
      produces = factorElementsOf(generic) < elements;
    else if (produces)
      produces = productOf(generic.getStaticLoopRanges()) == elements &&
                 !sourcesOf(generic).empty();
    return known[op] = produces;
  }

  Scores around(linalg::GenericOp product) {
    Scores scores;
    llvm::SetVector<Operation *> found;
    found.insert(product);
    known[product] = true;
    for (size_t i = 0; i < found.size(); ++i) {
      auto op = cast<linalg::GenericOp>(found[i]);
      found.insert_range(sourcesOf(op));
      if (!isProducer(op)) {
        scores.reducers.push_back(op);
        continue;
      }
      scores.producers.push_back(op);
      forEachUse(op.getResult(0), [&](OpOperand &use) {
        auto user = dyn_cast<linalg::GenericOp>(use.getOwner());
        if (user && user.isDpsInput(&use) &&
            (isProducer(user) || reduces(user)))
          found.insert(user);
        else
          scores.escapes.push_back(&use);
      });
    }
    for (auto *ops : {&scores.producers, &scores.reducers})
      llvm::sort(*ops, [](Operation *a, Operation *b) {
        return a->isBeforeInBlock(b);
      });
    return scores;
  }

private:
  SmallVector<Operation *> sourcesOf(linalg::GenericOp op) {
    SmallVector<Operation *> sources;
    for (OpOperand *input : usedInputsOf(op))
      if (Operation *source = View::of(input->get()).base.getDefiningOp();
          isProducer(source))
        sources.push_back(source);
    return sources;
  }

  bool reduces(linalg::GenericOp op) const {
    return op.getNumResults() == 1 && op.getNumReductionLoops() > 0 &&
           resultElementsOf(op) < elements && isRegular(op);
  }

  int64_t elements;
  DenseMap<Operation *, bool> known;
};

} // namespace

static std::optional<Scores> ifExponentiated(Scores scores) {
  auto all = llvm::concat<linalg::GenericOp>(scores.producers, scores.reducers);
  if (!anyHasOp<math::ExpOp>(all) || !anyHasOp<arith::SubFOp>(all))
    return std::nullopt;
  return scores;
}

std::optional<Scores> Scores::of(linalg::GenericOp product) {
  if (!product->hasAttr(attr::matrix))
    return std::nullopt;
  ScoreFinder finder(resultElementsOf(product));
  if (!finder.isProducer(product))
    return std::nullopt;
  return ifExponentiated(finder.around(product));
}

SmallVector<Scores, 1> Scores::allIn(func::FuncOp graph) {
  DenseSet<Operation *> maximized;
  for (auto generic : graph.getOps<linalg::GenericOp>())
    if (generic.getNumReductionLoops() > 0 &&
        anyHasOp<arith::MaximumFOp>(ArrayRef(generic)))
      for (Value input : generic.getInputs())
        maximized.insert(productBehind(input));
  SmallVector<Scores, 1> all;
  for (auto generic : graph.getOps<linalg::GenericOp>()) {
    std::optional<Scores> scores =
        maximized.contains(generic)
            ? ifExponentiated(
                  ScoreFinder(resultElementsOf(generic)).around(generic))
            : of(generic);
    if (scores && scores->producers.front() == generic)
      all.push_back(std::move(*scores));
  }
  return all;
}

Operation *Scores::productBehind(Value tensor) {
  // Scaling and masking take far fewer ops.
  constexpr size_t mostTensors = 64;
  llvm::SetVector<Value> tensors;
  tensors.insert(View::of(tensor).base);
  for (size_t i = 0; i < std::min(tensors.size(), mostTensors); ++i) {
    auto generic = tensors[i].getDefiningOp<linalg::GenericOp>();
    if (!generic || !isRegular(generic) ||
        resultElementsOf(generic) != productOf(shapeOf(tensor)))
      continue;
    if (generic->hasAttr(attr::matrix))
      return generic;
    if (isElementwise(generic))
      for (OpOperand *input : usedInputsOf(generic))
        tensors.insert(View::of(input->get()).base);
  }
  return nullptr;
}

bool Scores::areWorthRecomputing() const {
  linalg::GenericOp first = producers.front();
  Schedule schedule = Schedule::of(first);
  int64_t bytes = byteSizeOf(first.getResult(0));
  // A few tensors of this size are alive at once.
  bool mayStayInVmem =
      schedule.usesVmemResidency && isSmallBesideVmem(first, bytes);
  if (!schedule.fusesAttention || !escapes.empty() || reducers.empty() ||
      mayStayInVmem)
    return false;
  return llvm::all_of(producers, [&](linalg::GenericOp op) {
    return !op->hasAttr(attr::matrix) ||
           (2 * factorElementsOf(op) <= resultElementsOf(op) &&
            productOf(op.getStaticLoopRanges()) <=
                maxDepth * resultElementsOf(op));
  });
}

} // namespace tpuc
