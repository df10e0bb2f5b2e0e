#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/graph/Assertions.h"
#include "compiler/ir/Limits.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/SignatureAttrs.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc {
#define GEN_PASS_DEF_OUTLINECONTROL
#include "compiler/ir/Passes.h.inc"

namespace {

using Values = SmallVector<Value>;

bool isTensor(Value value) { return isa<RankedTensorType>(value.getType()); }

bool hasNoElements(Value value) {
  return isTensor(value) && productOf(shapeOf(value)) == 0;
}

Value box(const Scalars &s, Value value) {
  if (isTensor(value))
    return value;
  return s.create<tensor::FromElementsOp>(
      RankedTensorType::get({}, value.getType()), value);
}

Value unbox(const Scalars &s, Value boxed, Type type) {
  if (boxed.getType() == type)
    return boxed;
  return s.create<tensor::ExtractOp>(boxed, ValueRange());
}

Value emptyOf(const Scalars &s, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? createEmpty(s.builder, s.location, tensor.getShape(),
                              tensor.getElementType())
                : s.constant(s.builder.getZeroAttr(type));
}

/// Whether a body should recompute a value from outside, instead of capturing
/// it. That holds for scalars, and for tensors that are cheap to make from
/// nothing, such as a splat or an iota.
bool isRemade(Value value, int depth = 0) {
  Operation *op = value.getDefiningOp();
  if (!op || !isTensor(value))
    return op && op->getNumRegions() == 0;
  if (isa<tensor::EmptyOp, tensor::SplatOp>(op) || findSplat(value))
    return true;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  return structured && structured.getNumReductionLoops() == 0 && depth < 2 &&
         structured.getBlock()->getOperations().size() <= 4 &&
         llvm::all_of(
             op->getOperands(),
             [&](Value operand) { return isRemade(operand, depth + 1); });
}

Value beforeBarriers(Value value) {
  while (auto barrier = value.getDefiningOp<stablehlo::OptimizationBarrierOp>())
    value = barrier.getOperand(cast<OpResult>(value).getResultNumber());
  return value;
}

Values joined(Value first, ValueRange rest) {
  Values all = {first};
  llvm::append_range(all, rest);
  return all;
}

/// Replaces one loop or branch of scf by a kernel.control, and moves its bodies
/// into functions. The state always starts with a selector. For a loop, that is
/// its condition, which is computed once before the loop and again at the end
/// of the body.
class Outliner {
public:
  Outliner(Operation *op, SymbolTable &symbols)
      : op(op), symbols(symbols), builder(op), s(builder, namedLocationOf(op)) {
  }

  void run() {
    llvm::TypeSwitch<Operation *>(op)
        .Case<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(
            [&](auto typed) { describe(typed); });
    dropUnchangedState();
    SmallVector<Attribute> names;
    for (func::FuncOp body : bodies) {
      boxState(body);
      names.push_back(FlatSymbolRefAttr::get(body));
    }
    Values captured = captureOutsideValues();
    for (Value &value : state)
      value = box(s, value);
    auto control = s.create<kernel::ControlOp>(
        ValueRange(state).getTypes(), builder.getArrayAttr(names), state,
        captured, isa<scf::ForOp, scf::WhileOp>(op), holdsAssertion(op));
    auto next = control.getResults().begin();
    for (Value &result : results)
      if (!result)
        result = *next++;
    for (auto [old, result] :
         llvm::zip(op->getResults(),
                   ArrayRef(results).take_back(op->getNumResults())))
      old.replaceAllUsesWith(unbox(s, result, old.getType()));
    op->erase();
  }

  SmallVector<func::FuncOp> bodies;

private:
  void describe(scf::ForOp loop) {
    auto stateAt = [&](const Scalars &at, Value counter, ValueRange carried) {
      Value goesOn = at.make<arith::CmpIOp>(loop.getUnsignedCmp()
                                                ? arith::CmpIPredicate::ult
                                                : arith::CmpIPredicate::slt,
                                            counter, loop.getUpperBound());
      return joined(goesOn, joined(counter, carried));
    };
    state = stateAt(s, loop.getLowerBound(), loop.getInitArgs());
    addBody([&](const Scalars &inner, ValueRange now) {
      Values carried =
          inlineRegion(inner.builder, loop.getRegion(), now.drop_front());
      return stateAt(inner, inner.add(now[1], loop.getStep()), carried);
    });
  }

  void describe(scf::WhileOp loop) {
    state = inlineRegion(builder, loop.getBefore(), loop.getInits());
    addBody([&](const Scalars &inner, ValueRange now) {
      return inlineRegion(
          inner.builder, loop.getBefore(),
          inlineRegion(inner.builder, loop.getAfter(), now.drop_front()));
    });
  }

  void describe(scf::IfOp branch) {
    describeChoice(branch.getCondition(),
                   {&branch.getElseRegion(), &branch.getThenRegion()});
  }

  void describe(scf::IndexSwitchOp branch) {
    Value number = s.index(branch.getNumCases());
    for (auto [i, value] : llvm::enumerate(branch.getCases()))
      number = s.select(s.equals(branch.getArg(), value),
                        s.index(static_cast<int64_t>(i)), number);
    auto regions =
        llvm::to_vector(llvm::make_pointer_range(branch.getCaseRegions()));
    regions.push_back(&branch.getDefaultRegion());
    describeChoice(number, regions);
  }

  void describeChoice(Value selector, ArrayRef<Region *> regions) {
    state = {selector};
    for (Type type : op->getResultTypes())
      state.push_back(emptyOf(s, type));
    for (Region *region : regions)
      addBody([&](const Scalars &inner, ValueRange now) {
        return joined(now[0], inlineRegion(inner.builder, *region, {}));
      });
  }

  void addBody(function_ref<Values(const Scalars &, ValueRange)> nextState) {
    TypeRange types = ValueRange(state).getTypes();
    auto body = func::FuncOp::create(s.location, "body",
                                     builder.getFunctionType(types, types));
    body.setPrivate();
    symbols.insert(body);
    OpBuilder inner = OpBuilder::atBlockBegin(body.addEntryBlock());
    func::ReturnOp::create(
        inner, s.location,
        nextState(Scalars(inner, s.location), body.getArguments()));
    bodies.push_back(body);
  }

  /// Removes the values that every body returns unchanged from the state, so
  /// that they are captured instead. JAX passes all of a loop's constants
  /// through its state.
  void dropUnchangedState() {
    results.resize(state.size());
    for (size_t i = state.size() - 1; i > 0; --i) {
      auto passesOn = [&](func::FuncOp body) {
        return beforeBarriers(body.front().back().getOperand(i)) ==
               body.getArgument(i);
      };
      if (!hasNoElements(state[i]) && !llvm::all_of(bodies, passesOn))
        continue;
      results[i] = state[i];
      state.erase(state.begin() + i);
      for (func::FuncOp body : bodies) {
        body.front().back().eraseOperand(i);
        body.getArgument(i).replaceAllUsesWith(results[i]);
        body.front().eraseArgument(i);
      }
    }
  }

  void boxState(func::FuncOp body) const {
    OpBuilder inner(&body.front().back());
    Scalars at(inner, s.location);
    for (OpOperand &result : body.front().back().getOpOperands())
      result.set(box(at, result.get()));
    inner.setInsertionPointToStart(&body.front());
    for (BlockArgument argument : body.getArguments()) {
      if (Type type = argument.getType(); !isTensor(argument)) {
        argument.setType(RankedTensorType::get({}, type));
        Value scalar = unbox(at, argument, type);
        argument.replaceAllUsesExcept(scalar, scalar.getDefiningOp());
      }
    }
  }

  static llvm::SetVector<Value> outsideValuesOf(func::FuncOp body) {
    llvm::SetVector<Value> outside;
    body.walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (!body.getBody().isAncestor(operand.getParentRegion()))
          outside.insert(operand);
    });
    return outside;
  }

  void remakeOutsideValues(func::FuncOp body) const {
    OpBuilder inner(builder.getContext());
    for (bool changed = true; std::exchange(changed, false);) {
      for (Value value : outsideValuesOf(body)) {
        if (!hasNoElements(value) && !isRemade(value))
          continue;
        inner.setInsertionPointToStart(&body.front());
        replaceAllUsesInRegionWith(
            value,
            hasNoElements(value)
                ? emptyOf(Scalars(inner, s.location), value.getType())
                : inner.clone(*value.getDefiningOp())
                      ->getResult(cast<OpResult>(value).getResultNumber()),
            body.getBody());
        changed = true;
      }
    }
  }

  Values captureOutsideValues() {
    llvm::SetVector<Value> captured;
    for (func::FuncOp body : bodies) {
      remakeOutsideValues(body);
      captured.set_union(outsideValuesOf(body));
    }
    Values boxed =
        llvm::map_to_vector(captured, [&](Value v) { return box(s, v); });
    for (func::FuncOp body : bodies) {
      OpBuilder inner = OpBuilder::atBlockBegin(&body.front());
      for (auto [value, passed] : llvm::zip(captured, boxed))
        replaceAllUsesInRegionWith(
            value,
            unbox(Scalars(inner, s.location),
                  body.front().addArgument(passed.getType(), value.getLoc()),
                  value.getType()),
            body.getBody());
      updateSignature(body);
      SignatureAttrs marks(body);
      for (size_t i = 0; i < state.size(); ++i)
        marks.arguments[i].set(attr::donated, inner.getUnitAttr());
    }
    return boxed;
  }

  Operation *op;
  SymbolTable &symbols;
  OpBuilder builder;
  Scalars s;
  Values state;
  /// The final value of each entry of the original state. It is null if the
  /// kernel.control will produce that value.
  Values results;
};

struct OutlineControl : impl::OutlineControlBase<OutlineControl> {
  void runOnEntry(func::FuncOp entry) override {
    SymbolTable symbols(getOperation());
    SmallVector<func::FuncOp> graphs = {entry};
    for (size_t i = 0; i < graphs.size(); ++i) {
      Block &block = graphs[i].front();
      for (Operation *op = &block.front(); op;) {
        if (!isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(op)) {
          op = op->getNextNode();
          continue;
        }
        // Check the limit again. A loop's condition is cloned before the loop
        // and into its body, which duplicates any loops inside that condition.
        if (graphs.size() > maxControlBodies) {
          emitError(op->getLoc(), "the program has more than ")
              << maxControlBodies << " bodies of loops and branches";
          return signalPassFailure();
        }
        // Continue from before the op, because the clone of a loop's condition
        // was put there, and may contain loops too.
        Operation *previous = op->getPrevNode();
        Outliner outliner(op, symbols);
        outliner.run();
        llvm::append_range(graphs, outliner.bodies);
        op = previous ? previous : &block.front();
      }
    }
  }
};

} // namespace
} // namespace tpuc
