#include "compiler/analysis/Access.h"
#include "compiler/analysis/LoopCounters.h"
#include "compiler/analysis/Storage.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/graph/Assertions.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_UNBOXSELECTORS
#include "compiler/ir/Passes.h.inc"

namespace {

/// A chain of arithmetic is followed back this far. Anything earlier stays in a
/// kernel.
constexpr int maxDepth = 500;

bool computesOneElement(linalg::GenericOp generic) {
  return productOf(generic.getStaticLoopRanges()) == 1 && isRegular(generic) &&
         llvm::all_of(generic->getOperands(),
                      [](Value operand) {
                        return !operand.getDefiningOp<tensor::PadOp>();
                      }) &&
         llvm::all_of(generic.getBody()->without_terminator(),
                      [](Operation &op) { return op.getNumRegions() == 0; });
}

/// Turns the selectors of loops and branches from tensors into scalars, which
/// is called unboxing. It follows each selector back through one-element
/// generics, and through the state of loops, and recomputes those as scalar ops
/// too.
class Unboxer {
public:
  explicit Unboxer(func::FuncOp entry)
      : graphs(graphsOf(entry)), counters(entry) {
    for (auto control : opsInGraphs<kernel::ControlOp>(entry))
      pending.insert({control, 0});
  }

  void run() {
    SmallVector<OpOperand *> offsets = findCountedOffsets();
    for (func::FuncOp graph : graphs)
      for (auto assertion : llvm::to_vector(graph.getOps<cf::AssertOp>()))
        unboxCondition(assertion);
    for (OpOperand *offset : offsets) {
      Value element = elementOf(View::of(offset->get()));
      OpBuilder builder(offset->getOwner());
      offset->set(kernel::BoxOp::create(builder, offset->getOwner()->getLoc(),
                                        offset->get().getType(), element));
    }
    for (size_t i = 0; i < pending.size(); ++i)
      unboxOperand(pending[i].first, pending[i].second);
    for (auto [control, number] : pending)
      retype(control, number);
    for (func::FuncOp graph : graphs) {
      for (auto generic : llvm::to_vector(graph.getOps<linalg::GenericOp>()))
        followBoxes(generic);
      updateSignature(graph);
      eraseDeadOps(graph.front());
    }
  }

private:
  /// The offsets of the slices that the counters of loops select.
  SmallVector<OpOperand *> findCountedOffsets() const {
    SmallVector<OpOperand *> found;
    for (func::FuncOp body : llvm::drop_begin(graphs))
      for (Operation &op : body.front())
        llvm::TypeSwitch<Operation *>(&op)
            .Case<kernel::GatherOp, kernel::ScatterOp>([&](auto typed) {
              if (movesOneRun(typed) && counters.determine(typed.getOffsets()))
                found.push_back(&typed.getOffsetsMutable());
            });
    return found;
  }

  void unboxCondition(cf::AssertOp assertion) {
    auto load = assertion.getArg().getDefiningOp<tensor::ExtractOp>();
    assertion.getArgMutable().set(elementOf(View::of(load.getTensor())));
    if (load.use_empty())
      load.erase();
    replaceByCheck(assertion);
  }

  void unboxOperand(kernel::ControlOp control, unsigned number) {
    auto unbox = [&](Operation *user) {
      user->setOperand(number, elementOf(View::of(user->getOperand(number))));
    };
    unbox(control);
    if (number < control.getState().size())
      for (func::FuncOp body : control.getFunctions())
        unbox(&body.front().back());
  }

  /// Turns the arguments and the result that stand for an unboxed operand into
  /// scalars, and boxes them again for the kernels that read them.
  void retype(kernel::ControlOp control, unsigned number) {
    SmallVector<Value> values;
    if (number < control.getState().size())
      values.push_back(control.getResult(number));
    for (func::FuncOp body : control.getFunctions())
      values.push_back(body.getArgument(number));
    for (Value value : values) {
      OpBuilder builder(value.getContext());
      builder.setInsertionPointAfterValue(value);
      Type type = value.getType();
      value.setType(getElementTypeOrSelf(type));
      auto box = kernel::BoxOp::create(builder, value.getLoc(), type, value);
      value.replaceAllUsesExcept(box, box);
      if (Value load = elements.lookup({value, 0})) {
        load.replaceAllUsesWith(value);
        for (auto &known : elements)
          known.second = known.second == load ? value : known.second;
      }
      elements[{box, 0}] = value;
    }
  }

  /// Turns a generic into scalar ops if all its inputs are boxed scalars or
  /// constants. So a value such as the offset of a loop's slice needs no
  /// kernel.
  void followBoxes(linalg::GenericOp generic) {
    SmallVector<OpOperand *> inputs = usedInputsOf(generic);
    auto isBox = [](OpOperand *input) {
      return View::of(input->get()).base.getDefiningOp<kernel::BoxOp>();
    };
    auto isKnown = [&](OpOperand *input) {
      return isBox(input) || findSplat(input->get());
    };
    if (!llvm::any_of(inputs, isBox) || !llvm::all_of(inputs, isKnown) ||
        !isElementwise(generic) || !computesOneElement(generic))
      return;
    Value result = generic.getResult(0);
    Value element = elementOf(View::of(result));
    OpBuilder builder(generic);
    builder.setInsertionPointAfter(generic);
    Value box = kernel::BoxOp::create(builder, generic.getLoc(),
                                      result.getType(), element);
    result.replaceAllUsesWith(box);
    elements[{box, 0}] = element;
  }

  /// Returns the view's first element as a scalar, which is computed next to
  /// the definition of the view's base.
  Value elementOf(const View &view, int depth = 0) {
    std::pair<Value, int64_t> key = {view.base, view.layout.offset};
    if (Value known = elements.lookup(key))
      return known;
    Value element = compute(view.base, key.second, depth);
    elements[key] = element;
    return element;
  }

  Value compute(Value base, int64_t offset, int depth) {
    OpBuilder builder(base.getContext());
    builder.setInsertionPointAfterValue(base);
    Scalars s(builder, base.getLoc());
    if (TypedAttr constant = findSplat(base))
      return s.constant(constant);
    if (auto box = base.getDefiningOp<kernel::BoxOp>())
      return box.getElement();
    if (base.getDefiningOp<tensor::EmptyOp>())
      return s.constant(builder.getZeroAttr(getElementTypeOrSelf(base)));
    auto generic = base.getDefiningOp<linalg::GenericOp>();
    if (generic && depth < maxDepth && computesOneElement(generic)) {
      auto arguments = llvm::map_to_vector(
          generic->getOpOperands(), [&](OpOperand &operand) -> Value {
            std::optional<Access> read =
                isUsed(generic, operand) ? Access::of(operand) : std::nullopt;
            return read ? elementOf({read->base, {read->offset}}, depth + 1)
                        : nullptr;
          });
      builder.setInsertionPoint(generic);
      return cloneBody(builder, generic, arguments, [&](unsigned) {
        return s.index(0);
      })[cast<OpResult>(base).getResultNumber()];
    }
    if (auto gather = base.getDefiningOp<kernel::GatherOp>();
        gather && depth < maxDepth && findComputedSource(gather))
      return computeGathered(gather, depth);
    if (productOf(shapeOf(base)) == 1)
      followThroughControl(base);
    return s.create<tensor::ExtractOp>(
        createView(builder, s.location, base, StridedLayout{offset}),
        ValueRange());
  }

  /// Computes just the element that the gather would take from its source.
  Value computeGathered(kernel::GatherOp gather, int depth) {
    Value offset = elementOf(View::of(gather.getOffsets()), depth + 1);
    linalg::GenericOp source = findComputedSource(gather);
    OpBuilder builder(gather);
    Scalars s(builder, gather.getLoc());
    Value index = s.make<arith::IndexCastOp>(builder.getIndexType(), offset);
    Value element =
        cloneBody(builder, source, SmallVector<Value>(source->getNumOperands()),
                  [&](unsigned) { return index; })[0];
    Value isInside =
        s.make<arith::CmpIOp>(arith::CmpIPredicate::ult, index,
                              s.index(productOf(shapeOf(gather.getSource()))));
    return s.select(isInside, element,
                    s.constant(builder.getZeroAttr(element.getType())));
  }

  void followThroughControl(Value base) {
    if (auto control = base.getDefiningOp<kernel::ControlOp>())
      pending.insert({control, cast<OpResult>(base).getResultNumber()});
    if (auto argument = dyn_cast<BlockArgument>(base))
      if (auto control = counters.callerOf(argument.getOwner()->getParentOp()))
        pending.insert({control, argument.getArgNumber()});
  }

  SmallVector<func::FuncOp> graphs;
  LoopCounters counters;
  /// The operands that become scalars.
  llvm::SetVector<std::pair<kernel::ControlOp, unsigned>> pending;
  DenseMap<std::pair<Value, int64_t>, Value> elements;
};

struct UnboxSelectors : impl::UnboxSelectorsBase<UnboxSelectors> {
  void runOnEntry(func::FuncOp entry) override { Unboxer(entry).run(); }
};

} // namespace
} // namespace tpuc
