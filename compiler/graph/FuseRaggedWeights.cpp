#include "compiler/analysis/Access.h"
#include "compiler/analysis/Fences.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_FUSERAGGEDWEIGHTS
#include "compiler/ir/Passes.h.inc"

namespace {

/// Enough for quantized weights, their scales and their zero points.
constexpr size_t mostInputs = 3;

bool isBroadcast(const StridedLayout &layout) {
  return llvm::any_of(llvm::zip(layout.shape, layout.strides), [](auto dim) {
    return std::get<0>(dim) > 1 && std::get<1>(dim) == 0;
  });
}

/// Whether the generic makes floats out of a tensor of narrower elements.
bool expandsWeights(linalg::GenericOp generic) {
  Value result = generic.getResult(0);
  return isElementwise(generic) && !generic.hasIndexSemantics() &&
         isa<FloatType>(getElementTypeOrSelf(result)) &&
         llvm::any_of(usedInputsOf(generic), [&](OpOperand *input) {
           return productOf(shapeOf(input->get())) ==
                      productOf(shapeOf(result)) &&
                  byteSizeOf(input->get()) < byteSizeOf(result);
         });
}

void fuseWeights(kernel::RaggedProductOp op, const Fences &fences) {
  View read = View::of(op.getRhs());
  auto producer = read.base.getDefiningOp<linalg::GenericOp>();
  if (op.hasRaggedDepth() || !op.getWeight().empty() || !producer ||
      !expandsWeights(producer))
    return;
  auto decline = [&](StringRef reason) {
    explain(op, "fusion",
            "the weights of all groups of a ragged product are computed "
            "before it: " +
                reason);
  };
  if (isFencedBefore(read.base, op) || fences.standBetween(producer, op))
    return decline("an optimization barrier stands between them");
  SmallVector<std::pair<OpOperand *, View>> inputs;
  for (OpOperand *input : usedInputsOf(producer)) {
    std::optional<View> view = viewThroughResult(read.layout, *input);
    if (!view)
      return decline("strides cannot express how one of their inputs is read");
    if (getElementTypeOrSelf(view->base).getIntOrFloatBitWidth() < 8)
      return decline("one of their inputs is packed");
    inputs.emplace_back(input, *view);
  }
  std::ranges::stable_partition(inputs, [](const auto &input) {
    return !isBroadcast(input.second.layout);
  });
  if (inputs.size() > mostInputs || isBroadcast(inputs[0].second.layout))
    return decline("they have too many inputs, or none that is as large");

  OpBuilder builder(op);
  auto tensors = llvm::map_to_vector(inputs, [&](const auto &input) {
    return createView(builder, op.getLoc(), input.second.base,
                      input.second.layout);
  });
  op.getRhsMutable().set(tensors[0]);
  op.getModifiersMutable().assign(ArrayRef(tensors).drop_front());
  Block *body = builder.createBlock(&op.getWeight());
  SmallVector<Value> arguments(producer->getNumOperands());
  for (auto [input, view] : inputs)
    arguments[input->getOperandNumber()] =
        body->addArgument(getElementTypeOrSelf(view.base), op.getLoc());
  kernel::WeightOp::create(builder, op.getLoc(),
                           cloneBody(builder, producer, arguments)[0]);
}

struct FuseRaggedWeights : impl::FuseRaggedWeightsBase<FuseRaggedWeights> {
  void runOnEntry(func::FuncOp entry) override {
    for (func::FuncOp graph : graphsOf(entry)) {
      Fences fences(graph);
      for (auto op : graph.getOps<kernel::RaggedProductOp>())
        fuseWeights(op, fences);
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc
