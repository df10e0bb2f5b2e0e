#include "compiler/import/mosaic/Stretches.h"

#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"

namespace tpuc::mosaic {
namespace {

bool isTensor(Value value) { return isa<RankedTensorType>(value.getType()); }

bool computesTensors(Operation *op) {
  return llvm::any_of(op->getResults(), isTensor) && !isa<kernel::ReadOp>(op);
}

/// In the order of the program, without the bodies of ops on tensors.
void collectOps(Region &region, SmallVectorImpl<Operation *> &ops) {
  for (Operation &op : region.getOps()) {
    ops.push_back(&op);
    if (!computesTensors(&op))
      for (Region &inner : op.getRegions())
        collectOps(inner, ops);
  }
}

/// The scalar that fills a tensor, or null.
Value fillerOf(const Scalars &s, Value tensor) {
  if (TypedAttr constant = findSplat(tensor))
    return s.constant(constant);
  Operation *op = tensor.getDefiningOp();
  if (isa<tensor::SplatOp>(op))
    return op->getOperand(0);
  if (isa<kernel::ViewOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
          tensor::ExtractSliceOp>(op))
    return fillerOf(s, op->getOperand(0));
  return {};
}

/// Null unless it is arithmetic on one element, from scalars.
Value computeAsScalar(const Scalars &s, linalg::LinalgOp op) {
  if (op->getNumResults() != 1 || productOf(op.getStaticLoopRanges()) != 1 ||
      productOf(shapeOf(op->getResult(0))) != 1 ||
      !llvm::all_of(op.getBlock()->without_terminator(), [](Operation &step) {
        return isa<arith::ArithDialect>(step.getDialect());
      }))
    return {};
  SmallVector<Value> arguments;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    bool isRead = op.payloadUsesValueFromOperand(operand);
    arguments.push_back(isRead && isTensor(operand->get())
                            ? fillerOf(s, operand->get())
                            : operand->get());
    if (!arguments.back())
      return {};
  }
  return cloneBody(s.builder, op, arguments).front();
}

/// Whether it needs no memory, and next to no work, in any stretch that uses
/// it.
bool isRemade(Operation *op) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    bool readsNothing =
        llvm::none_of(op->getOpOperands(), [&](OpOperand &operand) {
          return isTensor(operand.get()) &&
                 structured.payloadUsesValueFromOperand(&operand);
        });
    size_t steps = structured.getBlock()->getOperations().size() - 1;
    return structured.getNumReductionLoops() == 0 && op->getNumResults() == 1 &&
           steps <= (readsNothing ? 4 : 0) &&
           structured.getBlock()->getOps<tensor::ExtractOp>().empty();
  }
  return computesTensors(op) &&
         isa<arith::ConstantOp, tensor::EmptyOp, tensor::SplatOp,
             kernel::ViewOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
             tensor::ExtractSliceOp>(op);
}

void remakeOperandsOf(Operation *user) {
  OpBuilder builder(user);
  for (OpOperand &use : user->getOpOperands())
    if (Operation *op = use.get().getDefiningOp(); op && isRemade(op)) {
      Operation *copy = builder.clone(*op);
      use.set(copy->getResult(0));
      remakeOperandsOf(copy);
    }
}

void outline(ArrayRef<Operation *> ops, Operation *sink, SymbolTable &symbols) {
  OpBuilder outer(sink);
  Location location = ops.back()->getLoc();
  auto stretch =
      func::FuncOp::create(location, "stretch", outer.getFunctionType({}, {}));
  stretch.setPrivate();
  stretch->setAttr(attr::stretch, outer.getUnitAttr());
  symbols.insert(stretch);
  Block *block = stretch.addEntryBlock();
  for (Operation *op : ops)
    op->moveBefore(block, block->end());
  auto isOutside = [&](OpOperand &use) {
    return !stretch->isAncestor(use.getOwner());
  };

  llvm::SetVector<Value> captured;
  stretch.walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (!stretch.getBody().isAncestor(operand.getParentRegion()))
        captured.insert(operand);
  });
  SmallVector<Value> passed;
  OpBuilder inner = OpBuilder::atBlockBegin(block);
  for (Value value : captured) {
    Value own;
    if (TypedAttr constant;
        !isTensor(value) && matchPattern(value, m_Constant(&constant))) {
      own = arith::ConstantOp::create(inner, location, constant);
    } else if (isTensor(value)) {
      own = block->addArgument(passed.emplace_back(value).getType(), location);
    } else {
      Type type = RankedTensorType::get({}, value.getType());
      passed.push_back(kernel::BoxOp::create(outer, location, type, value));
      own = tensor::ExtractOp::create(
          inner, location, block->addArgument(type, location), ValueRange());
    }
    replaceAllUsesInRegionWith(value, own, stretch.getBody());
  }

  SmallVector<Value> results;
  for (Operation *op : ops)
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUses(), isOutside))
        results.push_back(result);
  inner.setInsertionPointToEnd(block);
  func::ReturnOp::create(inner, location, results);
  updateSignature(stretch);
  auto call = func::CallOp::create(outer, location, stretch, passed);
  for (auto [result, returned] : llvm::zip(results, call.getResults()))
    result.replaceUsesWithIf(returned, isOutside);
}

void outlineIn(Block &block, SymbolTable &symbols) {
  DenseMap<Operation *, Operation *> sinkOf;
  Operation *barrier = block.getTerminator();
  for (Operation &op : llvm::reverse(block)) {
    Operation *sink = &op;
    if (computesTensors(&op)) {
      sink = barrier;
      for (Operation *user : op.getUsers())
        if (Operation *its = sinkOf.at(block.findAncestorOpInBlock(*user));
            its->isBeforeInBlock(sink))
          sink = its;
    } else if (op.getNumRegions() > 0 || isa<kernel::CopyOp, tpu::WaitOp>(op)) {
      barrier = &op;
    }
    sinkOf[&op] = sink;
  }

  llvm::MapVector<Operation *, SmallVector<Operation *>> stretches;
  SmallVector<Block *> nested;
  for (Operation &op : block) {
    if (computesTensors(&op))
      stretches[sinkOf.at(&op)].push_back(&op);
    else
      for (Region &region : op.getRegions())
        llvm::append_range(nested, llvm::make_pointer_range(region));
  }
  for (auto &[sink, ops] : stretches)
    outline(ops, sink, symbols);
  for (Block *inner : nested)
    outlineIn(*inner, symbols);
}

} // namespace

void scalarize(Region &region) {
  SmallVector<Operation *> ops;
  collectOps(region, ops);
  for (Operation *op : ops) {
    OpBuilder builder(op);
    Scalars s(builder, op->getLoc());
    Value replacement;
    if (auto extract = dyn_cast<tensor::ExtractOp>(op))
      replacement = fillerOf(s, extract.getTensor());
    else if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      if (Value scalar = computeAsScalar(s, structured))
        replacement =
            s.create<tensor::SplatOp>(scalar, shapeOf(op->getResult(0)));
    if (replacement)
      op->getResult(0).replaceAllUsesWith(replacement);
  }
  eraseDeadOpsIn(region);
}

LogicalResult outlineStretches(kernel::FuncOp function, SymbolTable &symbols) {
  SmallVector<Operation *> ops;
  collectOps(function.getBody(), ops);
  for (Operation *op : ops) {
    if (computesTensors(op) && isa<scf::SCFDialect>(op->getDialect()))
      return emitError(op->getLoc(), "unsupported operation '")
             << SourcePlace::of(op->getLoc()).op << "' in a kernel";
    if (!isRemade(op))
      remakeOperandsOf(op);
  }
  eraseDeadOpsIn(function.getBody());
  outlineIn(function.getBody().front(), symbols);
  return success();
}

} // namespace tpuc::mosaic
