#include "compiler/analysis/BodySlice.h"

namespace tpuc {

BodySlice::BodySlice(linalg::GenericOp generic, ValueRange roots)
    : generic(generic), iterDims(generic.getNumLoops()) {
  llvm::SetVector<Value> values(roots.begin(), roots.end());
  for (size_t i = 0; i < values.size(); ++i) {
    Value value = values[i];
    if (value.getParentBlock() != generic.getBody())
      continue;
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      OpOperand *operand = generic.getMatchingOpOperand(argument);
      operands.push_back(operand);
      iterDims |=
          ~getUnusedDimsBitVector(generic.getMatchingIndexingMap(operand));
      continue;
    }
    ops.insert(value.getDefiningOp());
    value.getDefiningOp()->walk([&](Operation *op) {
      values.insert_range(op->getOperands());
      if (auto index = dyn_cast<linalg::IndexOp>(op))
        iterDims.set(index.getDim());
    });
  }
}

bool BodySlice::readsResult() {
  return llvm::any_of(
      operands, [&](OpOperand *operand) { return generic.isDpsInit(operand); });
}

SmallVector<size_t> BodySlice::addInputsTo(GenericBuilder &other) {
  return llvm::map_to_vector(operands, [&](OpOperand *input) {
    AffineMap map = generic.getMatchingIndexingMap(input);
    return other.addInput(input->get(), compressDims(map, ~iterDims));
  });
}

IRMapping BodySlice::clone(OpBuilder &builder, ValueRange elements) {
  IRMapping mapping;
  for (auto [operand, element] : llvm::zip(operands, elements))
    mapping.map(generic.getMatchingBlockArgument(operand), element);
  Shape dims = listOfDims();
  for (Operation &op : *generic.getBody())
    if (ops.contains(&op))
      builder.clone(op, mapping)->walk([&](linalg::IndexOp index) {
        index.setDim(llvm::find(dims, index.getDim()) - dims.begin());
      });
  return mapping;
}

} // namespace tpuc
