#include "compiler/analysis/Updates.h"

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Overwriters.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

static bool isViewOf(Value part, Value whole, const StridedLayout &layout) {
  View view = View::of(part), outer = View::of(whole);
  std::optional<StridedLayout> expected = layout.over(outer.layout);
  std::optional<StridedLayout> actual =
      StridedLayout::rowMajor(layout.shape).over(view.layout);
  return view.base == outer.base && expected && actual &&
         expected->offset == actual->offset &&
         expected->strides == actual->strides;
}

/// The scatter, aimed at the tensor in which its destination starts at `start`.
static Value scatterInto(OpBuilder &builder, kernel::ScatterOp scatter,
                         Value dest, int64_t start) {
  Location location = scatter.getLoc();
  Value offsets = createMap(
      builder, location, shapeOf(scatter.getOffsets()), builder.getI64Type(),
      scatter.getOffsets(), [&](OpBuilder &inner, ValueRange offset) {
        Scalars s(inner, location);
        return s.select(s.less(offset[0], s.integerLike(offset[0], 0)),
                        offset[0], s.add(offset[0], start));
      });
  return kernel::ScatterOp::create(builder, location, dest.getType(),
                                   scatter.getSlices(), dest, offsets,
                                   scatter.getStrides());
}

Value createUpdate(OpBuilder &builder, Location location, Value value,
                   Value dest, const StridedLayout &layout) {
  int64_t elements = productOf(shapeOf(value));
  if (layout.isWhole(productOf(shapeOf(dest))))
    return createReshape(builder, location, value, shapeOf(dest));

  View changed = View::of(value);
  bool isReshape = changed.layout.isWhole(productOf(shapeOf(changed.base)));
  Operation *inner = isReshape ? changed.base.getDefiningOp() : nullptr;
  if (auto update = dyn_cast_or_null<kernel::UpdateOp>(inner);
      update && isViewOf(update.getDest(), dest, layout)) {
    StridedLayout part = {update.getOffsetAttr().getInt(),
                          Shape(shapeOf(update.getValue())),
                          Shape(update.getStrides())};
    if (std::optional<StridedLayout> composed = part.over(layout))
      return createUpdate(builder, location, update.getValue(), dest,
                          *composed);
  }
  if (auto scatter = dyn_cast_or_null<kernel::ScatterOp>(inner);
      scatter && scatter.getCombiner().empty() &&
      isViewOf(scatter.getDest(), dest, layout) &&
      StridedLayout{0, layout.shape, layout.strides}.isWhole(elements))
    return scatterInto(builder, scatter, dest, layout.offset);
  return kernel::UpdateOp::create(builder, location, dest.getType(), value,
                                  dest, layout.offset, layout.strides);
}

kernel::UpdateOp updateTaking(Value result) {
  auto update = result.hasOneUse()
                    ? dyn_cast<kernel::UpdateOp>(*result.user_begin())
                    : nullptr;
  return update && update.getValue() == result ? update : nullptr;
}

bool isDonated(Value base) {
  auto argument = dyn_cast<BlockArgument>(base);
  return argument && cast<func::FuncOp>(argument.getOwner()->getParentOp())
                         .getArgAttr(argument.getArgNumber(), attr::donated);
}

bool overwrites(OpOperand &use) {
  return llvm::TypeSwitch<Operation *, bool>(use.getOwner())
      .Case<kernel::UpdateOp, kernel::ScatterOp>(
          [&](auto op) { return &op.getDestMutable() == &use; })
      .Case([&](kernel::ControlOp control) {
        return use.getOperandNumber() < control.getState().size();
      })
      .Case([&](kernel::CallOp call) {
        return use.getOperandNumber() >= call.getInputs().size();
      })
      .Case([&](linalg::GenericOp generic) {
        return generic.isDpsInit(&use) && !isRegular(generic);
      })
      .Default(false);
}

Value resultOverwriting(OpOperand &use) {
  Operation *op = use.getOwner();
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return generic.getTiedOpResult(&use);
  if (auto call = dyn_cast<kernel::CallOp>(op))
    return call.getResult(use.getOperandNumber() - call.getInputs().size());
  return op->getResult(isa<kernel::ControlOp>(op) ? use.getOperandNumber() : 0);
}

Value lastVersionOf(Value base) {
  for (Value next = base; next;) {
    base = std::exchange(next, nullptr);
    forEachUse(base, [&](OpOperand &use) {
      if (overwrites(use))
        next = resultOverwriting(use);
    });
  }
  return base;
}

Operation *performerOf(Operation *op) {
  auto update = dyn_cast<kernel::UpdateOp>(op);
  auto value =
      update ? update.getValue().getDefiningOp<linalg::GenericOp>() : nullptr;
  return value ? value.getOperation() : op;
}

static Operation *
findOverwriterAmong(linalg::GenericOp reader,
                    function_ref<bool(Value)> mayBeOverwritten) {
  Operation *first = nullptr;
  for (OpOperand &operand : reader->getOpOperands()) {
    // A constant initial value is filled in, not read.
    if (!isUsed(reader, operand) ||
        (reader.isDpsInit(&operand) && findSplat(operand.get())))
      continue;
    auto pad = operand.get().getDefiningOp<tensor::PadOp>();
    Value base = View::of(pad ? pad.getSource() : operand.get()).base;
    if (!mayBeOverwritten(base))
      continue;
    forEachUse(base, [&](OpOperand &use) {
      if (!overwrites(use))
        return;
      Operation *writer = performerOf(use.getOwner());
      if (!first || writer->isBeforeInBlock(first))
        first = writer;
    });
  }
  return first;
}

Operation *findOverwriter(linalg::GenericOp reader) {
  return findOverwriterAmong(reader, [](Value) { return true; });
}

Overwriters::Overwriters(func::FuncOp graph) {
  for (Operation &op : graph.front())
    hasAny |= llvm::any_of(op.getOpOperands(), overwrites);
  for (Value argument : graph.getArguments())
    forEachUse(argument, [&](OpOperand &use) {
      if (overwrites(use))
        overwrittenArguments.insert(argument);
    });
}

Operation *Overwriters::of(linalg::GenericOp reader) const {
  return findOverwriterAmong(reader, [&](Value base) {
    return isa<BlockArgument>(base) ? overwrittenArguments.contains(base)
                                    : hasAny;
  });
}

} // namespace tpuc
