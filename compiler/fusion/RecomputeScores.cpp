/// Makes the backward pass of attention blockwise, as FlashAttention does.
///
/// Automatic differentiation keeps the weights of the forward pass, and passes
/// their gradients from op to op. All of those are as large as the scores. Here
/// each op that reduces such a tensor gets its own copies of the ops that
/// produce it, back to the products of queries and keys. `form-groups` then
/// makes one kernel of each reducer and its copies, and only what has been
/// reduced passes between the kernels.
///
/// Reducers share their copies if one kernel can serve them together. For the
/// usual gradient, that gives four bundles:
///
///   over the keys      the maximum, the sum of the weights, and the output
///   over the keys      the sum of the weights times their gradients
///   over the keys      the gradient of the queries, which needs that sum
///   over the queries   the gradients of the keys and of the values

#include "compiler/analysis/Fences.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/fusion/Group.h"
#include "compiler/fusion/Scores.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_RECOMPUTESCORES
#include "compiler/ir/Passes.h.inc"

namespace {

/// A tensor of the scores' size that does not come from them, such as a mask,
/// is recomputed too if it takes at most this many ops. Random bits take far
/// more.
constexpr int64_t maxSideOps = 40;

using Generics = SmallVector<linalg::GenericOp>;
using Ops = llvm::SetVector<Operation *>;

template <typename List>
void sortInProgramOrder(List &ops) {
  llvm::sort(ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
}

class Recomputer {
public:
  Recomputer(const Scores &scores, const Fences &fences)
      : scores(scores), fences(fences),
        elements(productOf(shapeOf(scores.producers.front()->getResult(0)))) {}

  void run() {
    for (linalg::GenericOp reducer : scores.reducers)
      if (!groupOf({reducer}))
        return explain(reducer, "fusion",
                       "attention's scores are not recomputed: they are "
                       "rearranged in a way that no kernel can follow");
    for (Generics left = scores.reducers; !left.empty();) {
      sortInProgramOrder(left);
      Generics bundle = {left.front()};
      for (linalg::GenericOp next : llvm::drop_begin(left))
        if (canJoin(bundle, next))
          bundle.push_back(next);
      if (bundle.size() == scores.reducers.size())
        return;
      llvm::erase_if(left, [&](linalg::GenericOp reducer) {
        return llvm::is_contained(bundle, reducer);
      });
      separate(bundle);
    }
  }

private:
  /// The ops that it takes to recompute a tensor of the scores' size, or more
  /// than `maxSideOps` if it is anything else.
  int64_t sideOpsOf(Operation *op, int64_t room = maxSideOps) const {
    auto generic = dyn_cast_or_null<linalg::GenericOp>(op);
    if (!generic || room < 0 || !isElementwise(generic) ||
        productOf(generic.getStaticLoopRanges()) != elements)
      return maxSideOps + 1;
    int64_t count = std::max<int64_t>(countOps(generic), 1);
    for (OpOperand *input : usedInputsOf(generic)) {
      Value source = View::of(input->get()).base;
      if (source.getDefiningOp() && productOf(shapeOf(source)) == elements)
        count += sideOpsOf(source.getDefiningOp(), room - count);
    }
    return count;
  }

  /// The bundle, and whatever depends on it and stands before its last member.
  static Ops dependentsOf(const Generics &bundle) {
    Ops dependents(bundle.begin(), bundle.end());
    for (Operation *op = bundle.front(); op != bundle.back();
         op = op->getNextNode())
      op->walk([&](Operation *inner) {
        for (Value operand : inner->getOperands())
          if (dependents.contains(operand.getDefiningOp()))
            dependents.insert(op);
      });
    return dependents;
  }

  /// The bundle, the producers that it needs, and those of `between` that it
  /// needs, with the views through which they read each other.
  SmallVector<Operation *> neededBy(const Generics &bundle,
                                    const Ops &between = {}) const {
    Ops needed(bundle.begin(), bundle.end());
    for (size_t i = 0; i < needed.size(); ++i) {
      for (Value operand : needed[i]->getOperands()) {
        Operation *origin = originOf(operand).getDefiningOp();
        if (llvm::is_contained(scores.producers, origin) ||
            between.contains(origin) ||
            (!findSplat(operand) && sideOpsOf(origin) <= maxSideOps))
          needed.insert(operand.getDefiningOp());
      }
    }
    SmallVector<Operation *> ops = needed.takeVector();
    sortInProgramOrder(ops);
    return ops;
  }

  std::optional<Group> groupOf(const Generics &bundle) const {
    Generics members;
    for (Operation *op : neededBy(bundle))
      if (auto generic = dyn_cast<linalg::GenericOp>(op))
        members.push_back(generic);
    return Group::of(members);
  }

  bool reduceAlike(linalg::GenericOp a, linalg::GenericOp b) const {
    std::optional<Group> group = groupOf({a, b});
    auto memberOf = [&](linalg::GenericOp op) -> const Group::Member & {
      return *std::ranges::find(group->members, op, &Group::Member::op);
    };
    return group && llvm::all_of(llvm::seq<int64_t>(group->extents.size()),
                                 [&](int64_t dim) {
                                   return group->reduces(memberOf(a), dim) ==
                                          group->reduces(memberOf(b), dim);
                                 });
  }

  /// A reducer may need the results of others in its bundle only as the sums of
  /// a softmax need its maximum, since the kernel can rescale those.
  bool canJoin(Generics bundle, linalg::GenericOp next) const {
    if (fences.standBetween(bundle.front(), next) ||
        !reduceAlike(bundle.front(), next))
      return false;
    bundle.push_back(next);
    Ops dependents = dependentsOf(bundle);
    if (!llvm::all_of(dependents,
                      llvm::IsaPred<linalg::GenericOp, kernel::ViewOp,
                                    kernel::UpdateOp, tensor::PadOp>))
      return false;

    bool needsOthers = false, isElementwiseBetween = true;
    int64_t products = 0;
    for (Operation *op : neededBy({next}, dependents)) {
      if (llvm::is_contained(bundle, op)) {
        needsOthers |= op != next;
        continue;
      }
      auto generic = dyn_cast<linalg::GenericOp>(op);
      products += op->hasAttr(attr::matrix);
      isElementwiseBetween &= !dependents.contains(op) ||
                              isa<kernel::ViewOp>(op) ||
                              (generic && isElementwise(generic));
    }
    std::optional<Combiner> first = Combiner::of(bundle.front(), 0);
    return !needsOthers || (first && first->op == AluOp::Max && products == 1 &&
                            isElementwiseBetween);
  }

  /// Replaces the bundle by copies of all that it needs, which stand together
  /// where its last member stood. Its earlier members' users move behind them.
  void separate(const Generics &bundle) {
    Ops dependents = dependentsOf(bundle);
    OpBuilder builder(bundle.back());
    IRMapping copies;
    for (Operation *op : neededBy(bundle, dependents))
      builder.clone(*op, copies);
    for (Operation *op : dependents)
      if (!llvm::is_contained(bundle, op))
        op->moveBefore(bundle.back());
    for (linalg::GenericOp reducer : bundle) {
      reducer.getResult(0).replaceAllUsesWith(
          copies.lookup(reducer.getResult(0)));
      reducer.erase();
    }
  }

  const Scores &scores;
  const Fences &fences;
  int64_t elements;
};

void explainEscape(const Scores &scores) {
  Operation *user = scores.escapes.front()->getOwner();
  // A softmax that no product follows is rather that of a model's logits.
  if (llvm::none_of(scores.reducers,
                    [](Operation *op) { return op->hasAttr(attr::matrix); }))
    return;
  explain(scores.producers.front(), "skipping",
          "attention computes and stores all its scores, because " +
              (isa<func::ReturnOp>(user)
                   ? "they or its weights are returned"
                   : SourcePlace::of(user->getLoc()).describe() +
                         " needs them or its weights whole"));
}

struct RecomputeScores : impl::RecomputeScoresBase<RecomputeScores> {
  void runOnEntry(func::FuncOp entry) override {
    for (func::FuncOp graph : graphsOf(entry)) {
      Generics firstProducts;
      for (const Scores &scores : Scores::allIn(graph)) {
        if (scores.areWorthRecomputing())
          firstProducts.push_back(scores.producers.front());
        else if (!scores.escapes.empty())
          explainEscape(scores);
      }
      Fences fences(graph);
      for (linalg::GenericOp product : firstProducts)
        if (std::optional<Scores> scores = Scores::of(product))
          Recomputer(*scores, fences).run();
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc
