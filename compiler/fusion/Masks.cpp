#include "compiler/fusion/Masks.h"

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Tracer.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/fusion/Scores.h"
#include "compiler/ir/Passes.h"

namespace tpuc {

Masks::Masks(func::FuncOp entry) {
  for (func::FuncOp graph : graphsOf(entry))
    for (const Scores &scores : Scores::allIn(graph))
      scoreOps.insert_range(scores.producers);
}

bool Masks::isWorthRemaking(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (isa_and_nonnull<kernel::ViewOp, tensor::EmptyOp, tensor::PadOp>(op))
    return true;
  auto generic = dyn_cast_or_null<linalg::GenericOp>(op);
  if (!op || (generic && !isRegular(generic)))
    return false;
  Tracer tracer(shapeOf(tensor));
  Cases cases = tracer.element(tensor, tracer.ownIndex());
  return findSplat(tensor) ||
         (cases.size() == 1 &&
          cases[0].fact.asConstant(getElementTypeOrSelf(tensor))) ||
         followsFromIndices(tensor);
}

bool Masks::followsFromIndices(Value tensor) {
  Shape dims = allDims(shapeOf(tensor).size());
  Tracer tracer(shapeOf(tensor), &matrices);
  auto isAvailable = [](Value) { return true; };
  tracer.allowSymbols(dims, isAvailable);
  auto varies = [&](const Linear &value) {
    return llvm::any_of(dims, [&](int64_t dim) {
      return tracer.rules.space.dependsOn(value, dim);
    });
  };
  return llvm::any_of(
      tracer.element(tensor, tracer.ownIndex()), [&](const Case &next) {
        return varies(next.fact.integer) || llvm::any_of(next.where, varies);
      });
}

bool Masks::reachesScores(Value tensor) const {
  llvm::SetVector<Value> reached;
  reached.insert(tensor);
  for (size_t i = 0; i < reached.size(); ++i) {
    for (OpOperand &use : reached[i].getUses()) {
      Operation *user = use.getOwner();
      if (user->hasAttr(attr::matrix))
        continue;
      if (scoreOps.contains(user))
        return true;
      if (auto control = dyn_cast<kernel::ControlOp>(user))
        for (func::FuncOp body : control.getFunctions())
          reached.insert(body.getArgument(use.getOperandNumber()));
      else
        reached.insert_range(user->getResults());
    }
  }
  return false;
}

} // namespace tpuc
