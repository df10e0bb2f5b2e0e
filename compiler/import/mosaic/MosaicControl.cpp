/// Loops and branches. They carry scalars, and keep tensors in scratch.

#include "compiler/import/mosaic/MosaicTranslator.h"

namespace tpuc::mosaic {

using T = MosaicTranslator;

/// Values that pass from one block of an op to another.
class T::Carried {
public:
  Carried(T &translator, const MosaicOp &op, TypeRange declared)
      : translator(translator), op(op) {
    for (Type original : declared) {
      Type type = types.emplace_back(op.convert(original));
      op.require(!isa<MemRefType>(type) &&
                     !getElementTypeOrSelf(type).isUnsignedInteger(),
                 "type");
      if (auto tensor = dyn_cast<RankedTensorType>(type))
        homes.push_back(translator.addScratch(
            "a value that a loop or branch carries", Space::Vmem,
            tensor.getShape(), tensor.getElementType()));
      else
        scalarTypes.push_back(type);
    }
  }

  /// Writes the tensors, and returns the scalars.
  Values put(ValueRange given) const {
    op.require(given.getTypes() == TypeRange(types), "list of carried values");
    Values scalars;
    const Ref *home = homes.begin();
    for (Value value : given) {
      if (isa<RankedTensorType>(value.getType()))
        translator.write(value, *home++);
      else
        scalars.push_back(value);
    }
    return scalars;
  }

  Values get(ValueRange scalars) const {
    const Ref *home = homes.begin();
    auto scalar = scalars.begin();
    return llvm::map_to_vector(types, [&](Type type) -> Value {
      return isa<RankedTensorType>(type) ? translator.read(*home++) : *scalar++;
    });
  }

  SmallVector<Type> scalarTypes;

private:
  T &translator;
  const MosaicOp &op;
  SmallVector<Type> types;
  SmallVector<Ref, 0> homes;
};

T::Values T::translate(const MosaicOp &op, Block &block, ValueRange arguments) {
  op.require(block.getNumArguments() == arguments.size(), "body");
  for (auto [original, argument] : llvm::zip(block.getArguments(), arguments))
    op.require(op.convert(original.getType()) == argument.getType(), "body");
  values.map(block.getArguments(), arguments);
  Values given = translate(block);
  s.location = op->getLoc();
  return given;
}

T::Values T::region(const MosaicOp &op) {
  Values results;
  inScope([&] { results = translate(op, op.body(), {}); });
  return results;
}

T::Values T::branch(const MosaicOp &op) {
  Value condition = value(op, 0);
  op.require(condition.getType().isSignlessInteger(1) &&
                 op->getNumRegions() == 2,
             "condition");
  Carried results(*this, op, op->getResultTypes());
  bool hasElse = op->getNumResults() > 0 || !op->getRegion(1).empty();
  auto choice = s.create<scf::IfOp>(results.scalarTypes, condition,
                                    /*addThenBlock=*/true, hasElse);
  for (unsigned side = 0; side < (hasElse ? 2 : 1); ++side) {
    builder.setInsertionPointToStart(&choice->getRegion(side).front());
    Values given = results.put(translate(op, op.body(side), {}));
    s.create<scf::YieldOp>(given);
  }
  builder.setInsertionPointAfter(choice);
  return results.get(choice.getResults());
}

T::Values T::countedLoop(const MosaicOp &op) {
  Type counterType = value(op, 0).getType();
  Value first = indexOf(op, op.operand(0)), end = indexOf(op, op.operand(1));
  Value step = indexOf(op, op.operand(2));
  op.require(getConstantIntValue(step).value_or(1) > 0, "step");
  Carried state(*this, op, op->getResultTypes());
  Values initial = state.put(
      llvm::map_to_vector(op->getOperands().drop_front(3),
                          [&](Value given) { return valueOf(op, given); }));
  auto loop =
      s.create<scf::ForOp>(first, end, step, initial,
                           [](OpBuilder &, Location, Value, ValueRange) {});
  builder.setInsertionPointToStart(loop.getBody());
  Values arguments = state.get(loop.getRegionIterArgs());
  Value counter = loop.getInductionVar();
  arguments.insert(arguments.begin(),
                   counterType.isIndex()
                       ? counter
                       : s.make<arith::IndexCastOp>(counterType, counter));
  Values next = state.put(translate(op, op.body(), arguments));
  s.create<scf::YieldOp>(next);
  builder.setInsertionPointAfter(loop);
  return state.get(loop.getResults());
}

T::Values T::openLoop(const MosaicOp &op) {
  // Only JAX's form, whose test passes its arguments on.
  Carried state(*this, op, op->getResultTypes());
  Values initial = state.put(llvm::map_to_vector(
      op->getOperands(), [&](Value given) { return valueOf(op, given); }));
  auto loop = s.create<scf::WhileOp>(state.scalarTypes, initial);
  auto enter = [&](Region &region, size_t number) {
    Block *block =
        builder.createBlock(&region, {}, state.scalarTypes,
                            SmallVector<Location>(initial.size(), s.location));
    return translate(op, op.body(number), state.get(block->getArguments()));
  };

  Values tested = enter(loop.getBefore(), 0);
  op.require(!tested.empty() && tested[0].getType().isSignlessInteger(1) &&
                 llvm::equal(op.body(0).back().getOperands().drop_front(),
                             op.body(0).getArguments()),
             "condition");
  s.create<scf::ConditionOp>(tested[0], loop.getBeforeArguments());
  Values next = state.put(enter(loop.getAfter(), 1));
  s.create<scf::YieldOp>(next);
  builder.setInsertionPointAfter(loop);
  return state.get(loop.getResults());
}

} // namespace tpuc::mosaic
