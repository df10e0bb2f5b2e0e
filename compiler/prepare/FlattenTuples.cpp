#include "compiler/ir/Passes.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc {
#define GEN_PASS_DEF_FLATTENTUPLES
#include "compiler/ir/Passes.h.inc"

namespace {

bool isFlat(Type type) { return !isa<TupleType, stablehlo::TokenType>(type); }

SmallVector<Type> leavesOf(TypeRange types) {
  SmallVector<Type> leaves;
  for (Type type : types)
    if (auto tuple = dyn_cast<TupleType>(type))
      llvm::append_range(leaves, leavesOf(tuple.getTypes()));
    else if (isFlat(type))
      leaves.push_back(type);
  return leaves;
}

class Flattener {
public:
  LogicalResult flatten(Block &block) {
    SmallVector<BlockArgument> arguments(block.getArguments());
    bool keepsArguments = llvm::all_of(block.getArgumentTypes(), isFlat);
    for (BlockArgument argument :
         keepsArguments ? decltype(arguments)() : arguments) {
      SmallVector<Value> added;
      for (Type type : leavesOf(argument.getType()))
        added.push_back(block.addArgument(type, argument.getLoc()));
      replace(argument, added);
    }
    SmallVector<Operation *> replaced;
    for (Operation &op : llvm::make_early_inc_range(block)) {
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          if (failed(flatten(inner)))
            return failure();
      if (llvm::all_of(op.getOperandTypes(), isFlat) &&
          llvm::all_of(op.getResultTypes(), isFlat))
        continue;
      if (failed(flatten(op)))
        return failure();
      replaced.push_back(&op);
    }
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
    if (!keepsArguments)
      block.eraseArguments(0, arguments.size());
    return success();
  }

private:
  LogicalResult flatten(Operation &op) {
    using namespace stablehlo;
    SmallVector<Value> values;
    for (Value operand : op.getOperands())
      if (isFlat(operand.getType()))
        values.push_back(operand);
      else
        llvm::append_range(values, leaves[operand]);
    SmallVector<Type> types = leavesOf(op.getResultTypes());

    if (auto member = dyn_cast<GetTupleElementOp>(op)) {
      ArrayRef<Type> members = member.getTuple().getType().getTypes();
      if (member.getIndex() >= members.size() ||
          members[member.getIndex()] != member.getType())
        return op.emitOpError("has an invalid index or type");
      values.erase(values.begin(),
                   values.begin() +
                       leavesOf(members.take_front(member.getIndex())).size());
      values.resize(types.size());
    } else if (isa<WhileOp, IfOp, CaseOp, CustomCallOp, OptimizationBarrierOp,
                   ReturnOp, func::ReturnOp>(op)) {
      OperationState state(op.getLoc(), op.getName(), values, types,
                           op.getAttrs());
      for (Region &region : op.getRegions())
        state.addRegion()->takeBody(region);
      values = OpBuilder(&op).create(state)->getResults();
    } else if (!isa<TupleOp, AfterAllOp, CreateTokenOp>(op)) {
      return emitUnsupported(&op) << " on a tuple or a token";
    }
    if (ValueRange(values).getTypes() != types)
      return op.emitOpError("has operands that do not match its type");
    ArrayRef<Value> rest = values;
    for (Value result : op.getResults()) {
      size_t count = leavesOf(result.getType()).size();
      replace(result, rest.take_front(count));
      rest = rest.drop_front(count);
    }
    return success();
  }

  void replace(Value old, ArrayRef<Value> values) {
    if (isFlat(old.getType()))
      old.replaceAllUsesWith(values.front());
    else
      leaves[old].assign(values.begin(), values.end());
  }

  DenseMap<Value, SmallVector<Value>> leaves;
};

/// Returns the attributes for the flattened arguments or results. One that was
/// a tensor already keeps its attributes, such as its name. The members of a
/// tuple get none.
SmallVector<DictionaryAttr> spread(MLIRContext *context, ArrayAttr attributes,
                                   TypeRange types) {
  SmallVector<DictionaryAttr> all;
  for (auto [i, type] : llvm::enumerate(types))
    all.append(leavesOf(type).size(), attributes && isFlat(type)
                                          ? cast<DictionaryAttr>(attributes[i])
                                          : DictionaryAttr::get(context));
  return all;
}

struct FlattenTuples : impl::FlattenTuplesBase<FlattenTuples> {
  void runOnEntry(func::FuncOp entry) override {
    auto arguments = spread(&getContext(), entry.getArgAttrsAttr(),
                            entry.getArgumentTypes());
    auto results =
        spread(&getContext(), entry.getResAttrsAttr(), entry.getResultTypes());
    if (failed(Flattener().flatten(entry.front())))
      return signalPassFailure();
    updateSignature(entry);
    entry.setAllArgAttrs(arguments);
    entry.setAllResultAttrs(results);
  }
};

} // namespace
} // namespace tpuc
