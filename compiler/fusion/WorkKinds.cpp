#include "compiler/fusion/WorkKinds.h"

#include "compiler/analysis/Updates.h"
#include "compiler/fusion/Group.h"
#include "compiler/fusion/Scores.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
namespace {

using linalg::GenericOp;
using tpusim::WorkKind;

bool usesMxu(Operation *op) { return op->hasAttr(attr::matrix); }
bool reduces(GenericOp op) { return op.getNumReductionLoops() > 0; }
int64_t tripsOf(GenericOp op) { return productOf(op.getStaticLoopRanges()); }

SmallVector<GenericOp> readersOf(GenericOp op) {
  SmallVector<GenericOp> readers;
  for (Value result : op.getResults())
    forEachUse(result, [&](OpOperand &use) {
      if (auto reader = dyn_cast<GenericOp>(use.getOwner()))
        readers.push_back(reader);
    });
  return readers;
}

/// The batches, rows, depth and columns of a product.
Shape sizesOfProduct(GenericOp op) {
  std::optional<Access> left = Access::of(op->getOpOperand(0)),
                        right = Access::of(op->getOpOperand(1));
  Shape sizes(4, 1);
  for (auto [dim, extent, type] :
       llvm::enumerate(op.getStaticLoopRanges(), op.getIteratorTypesArray())) {
    bool isLeft = left && left->uses(static_cast<int64_t>(dim));
    bool isRight = right && right->uses(static_cast<int64_t>(dim));
    sizes[type == utils::IteratorType::reduction ? 2
          : isLeft && isRight                    ? 0
          : isLeft                               ? 1
                                                 : 3] *= extent;
  }
  return sizes;
}

/// A classifier's logits look like scores too. But they have no batches of
/// heads, and only a loss or a backward pass reads their softmax. So does the
/// hidden layer of an MLP in training, but its product is deeper than a head.
bool areOfAttention(const Scores &scores) {
  constexpr int64_t deepestHead = 576;
  GenericOp first = scores.producers.front();
  if (llvm::none_of(scores.reducers, usesMxu))
    return false;
  if (usesMxu(first) && sizesOfProduct(first).front() > 1)
    return true;
  if (usesMxu(first) && sizesOfProduct(first)[2] > deepestHead)
    return false;
  auto phaseOf = [](GenericOp op) {
    return SourcePlace::of(op.getLoc()).phase;
  };
  return llvm::none_of(scores.reducers,
                       [](GenericOp op) {
                         return anyHasOp<math::LogOp>(readersOf(op));
                       }) &&
         llvm::any_of(scores.reducers, [&](GenericOp op) {
           return usesMxu(op) && phaseOf(op) == phaseOf(first);
         });
}

bool isConvolution(GenericOp op) {
  std::string name = SourcePlace::of(op.getLoc()).op;
  return (name.starts_with("conv") && !name.starts_with("convert")) ||
         llvm::any_of(usedInputsOf(op), [](OpOperand *input) {
           std::optional<Access> access = Access::of(*input);
           return access && llvm::any_of(access->axes, [](const Axis &axis) {
                    return axis.terms.size() > 1;
                  });
         });
}

bool onlyMoves(GenericOp op) {
  return llvm::all_of(op.getBody()->without_terminator(),
                      llvm::IsaPred<arith::ConstantOp, kernel::ShuffleOp>);
}

/// Whether a copy gives the same elements another order, or other tiles.
bool rearranges(GenericOp copy) {
  SmallVector<OpOperand *> inputs = usedInputsOf(copy);
  if (inputs.size() != 1 || !isElementwise(copy) ||
      updateTaking(copy.getResult(0)))
    return false;
  auto orderOf = [](OpOperand *operand) {
    Access access = *Access::of(*operand);
    return llvm::map_to_vector(access.axes, std::mem_fn(&Axis::terms));
  };
  auto from = orderOf(inputs[0]), to = orderOf(copy.getDpsInitOperand(0));
  return anyHasOp<kernel::ShuffleOp>(ArrayRef(copy)) ||
         (from.size() == to.size() && from != to);
}

} // namespace

WorkKinds::WorkKinds(func::FuncOp entry) {
  for (func::FuncOp graph : graphsOf(entry)) {
    for (const Scores &scores : Scores::allIn(graph)) {
      if (areOfAttention(scores)) {
        inAttention.insert_range(scores.producers);
        inAttention.insert_range(scores.reducers);
      }
    }
    for (auto op : graph.getOps<GenericOp>())
      if (anyHasOp<math::RsqrtOp>(ArrayRef(op)) ||
          anyHasOp<math::SqrtOp>(ArrayRef(op)))
        findNormalizationAt(op);
  }
}

/// A normalization reduces a tensor, takes the root of that, and applies it to
/// as many elements as it has reduced. Adam's root fails the last of these.
void WorkKinds::findNormalizationAt(GenericOp root) {
  constexpr size_t mostOps = 8;
  SmallVector<GenericOp> appliers = readersOf(root);
  appliers.push_back(root);
  int64_t elements = 0;
  for (GenericOp op : appliers)
    elements = std::max(elements, usesMxu(op) ? 0 : tripsOf(op));

  llvm::SetVector<GenericOp> statistics;
  statistics.insert(root);
  for (size_t i = 0; i < std::min(statistics.size(), mostOps); ++i) {
    for (OpOperand *input : usedInputsOf(statistics[i])) {
      auto op = View::of(input->get()).base.getDefiningOp<GenericOp>();
      if (op && !usesMxu(op) &&
          productOf(shapeOf(op.getResult(0))) < elements &&
          (!reduces(op) || tripsOf(op) == elements))
        statistics.insert(op);
    }
  }
  if (llvm::none_of(statistics, reduces))
    return;
  inNormalization.insert_range(statistics);
  for (GenericOp op : appliers)
    if (tripsOf(op) == elements)
      inNormalization.insert(op);
}

WorkKind WorkKinds::kindOf(ArrayRef<GenericOp> members) const {
  auto anyIn = [&](const DenseSet<Operation *> &ops) {
    return llvm::any_of(members,
                        [&](GenericOp op) { return ops.contains(op); });
  };
  if (GenericOp anchor = anchorOf(members); usesMxu(anchor))
    return inAttention.contains(anchor) ? WorkKind::Attention
           : isConvolution(anchor)      ? WorkKind::Convolution
                                        : WorkKind::Dense;
  if (anyIn(inAttention))
    return WorkKind::Attention;
  if (anyIn(inNormalization))
    return WorkKind::Normalization;
  if (llvm::all_of(members, onlyMoves))
    return WorkKind::Movement;
  if (GenericOp anchor = anchorOf(members);
      reduces(anchor) && anchor.getNumDpsInputs() == 2 &&
      isConvolution(anchor) && anyHasOp<arith::MulFOp>(ArrayRef(anchor)))
    return WorkKind::Convolution;
  return llvm::any_of(members, reduces) ? WorkKind::Reduction
                                        : WorkKind::Elementwise;
}

kernel::WorkAttr WorkKinds::describe(ArrayRef<GenericOp> members,
                                     StringRef unfused) const {
  GenericOp anchor = anchorOf(members);
  Builder builder(anchor);
  WorkKind kind = kindOf(members);
  return builder.getAttr<kernel::WorkAttr>(
      StringRef(nameOf(kind)),
      usesMxu(anchor) ? builder.getDenseI64ArrayAttr(sizesOfProduct(anchor))
                      : nullptr,
      kind == WorkKind::Movement && llvm::any_of(members, rearranges), unfused);
}

} // namespace tpuc
