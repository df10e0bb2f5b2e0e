#include "compiler/builders/Scalars.h"
#include "compiler/ir/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace tpuc {
#define GEN_PASS_DEF_DEBUFFERIZE
#include "compiler/ir/Passes.h.inc"

namespace {

bool isMemref(Type type) { return isa<BaseMemRefType>(type); }

RankedTensorType tensorTypeOf(Value memref) {
  auto type = cast<ShapedType>(memref.getType());
  return RankedTensorType::get(type.getShape(), type.getElementType());
}

bool isView(Operation *op) {
  return isa_and_nonnull<memref::SubViewOp, memref::CollapseShapeOp,
                         memref::ExpandShapeOp, memref::CastOp>(op);
}

/// The argument or allocation that a memref is a view of.
Value rootOf(Value memref) {
  while (isView(memref.getDefiningOp()))
    memref = memref.getDefiningOp()->getOperand(0);
  return memref;
}

/// The arguments and allocations from outside `scope` that `scope` writes to.
llvm::SetVector<Value> writtenIn(Region &scope) {
  llvm::SetVector<Value> roots;
  scope.walk([&](Operation *op) {
    SmallVector<Value> dests =
        llvm::TypeSwitch<Operation *, SmallVector<Value>>(op)
            .Case([](DestinationStyleOpInterface structured) {
              return SmallVector<Value>(structured.getDpsInits());
            })
            .Case<memref::StoreOp, memref::CopyOp>(
                [&](auto) { return SmallVector<Value>{op->getOperand(1)}; })
            .Default(SmallVector<Value>());
    for (Value dest : dests)
      if (Value root = rootOf(dest);
          isMemref(dest.getType()) &&
          (isa<BlockArgument>(root) ||
           !scope.isAncestor(root.getParentRegion())))
        roots.insert(root);
  });
  return roots;
}

/// Removes the memrefs that loops merely pass from trip to trip, which
/// upstream's bufferization leaves behind.
void dropCarriedMemrefs(func::FuncOp entry) {
  SmallVector<Operation *> loops;
  entry.walk([&](scf::ForOp loop) {
    if (llvm::any_of(loop.getResultTypes(), isMemref))
      loops.push_back(loop);
  });
  RewritePatternSet patterns(entry.getContext());
  scf::ForOp::getCanonicalizationPatterns(patterns, entry.getContext());
  static_cast<void>(
      applyOpPatternsGreedily(loops, std::move(patterns),
                              GreedyRewriteConfig().setStrictness(
                                  GreedyRewriteStrictness::ExistingAndNewOps)));
}

/// Walks the program in order, and tracks the tensor that each allocation
/// holds. A read uses that tensor, and a write replaces it with an updated one.
class Debufferizer {
public:
  explicit Debufferizer(func::FuncOp entry)
      : entry(entry), builder(entry.getContext()), s(builder, entry.getLoc()) {}

  LogicalResult run() {
    dropCarriedMemrefs(entry);
    Block &body = entry.front();
    llvm::SetVector<Value> written = writtenIn(entry.getBody());
    SmallVector<BlockArgument> arguments(body.getArguments());
    for (BlockArgument argument : arguments) {
      bool isBuffer = isa<MemRefType>(argument.getType());
      Value added = body.addArgument(isBuffer ? tensorTypeOf(argument)
                                              : argument.getType(),
                                     argument.getLoc());
      if (isBuffer)
        contents[argument] = added;
      else
        argument.replaceAllUsesWith(added);
    }
    if (failed(rewrite(body)))
      return failure();

    SmallVector<DictionaryAttr> marks;
    entry.getAllResultAttrs(marks);
    for (BlockArgument argument : arguments) {
      if (!written.contains(argument))
        continue;
      body.back().insertOperands(marks.size(), contents[argument]);
      marks.push_back(builder.getDictionaryAttr({}));
      entry.setArgAttr(argument.getArgNumber(), attr::donated,
                       builder.getUnitAttr());
    }
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
    body.eraseArguments(0, arguments.size());
    updateSignature(entry);
    entry.setAllResultAttrs(marks);
    return success();
  }

private:
  LogicalResult rewrite(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block))
      if (failed(rewrite(&op)))
        return failure();
    return success();
  }

  LogicalResult rewrite(Operation *op) {
    builder.setInsertionPoint(op);
    s.location = op->getLoc();
    bool touchesMemref = llvm::any_of(op->getOperandTypes(), isMemref) ||
                         llvm::any_of(op->getResultTypes(), isMemref);
    if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<UnrankedMemRefType>) ||
        llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedMemRefType>))
      return emitUnsupported(op) << " on a memref of unknown rank";
    if (!touchesMemref &&
        isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(op))
      return threadThrough(op);
    for (Region &region : op->getRegions()) {
      if (!writtenIn(region).empty())
        return emitUnsupported(op) << " whose body writes a memref";
      // The body writes no memref, so its loads become reads of the tensors
      // that the memrefs hold at this op.
      for (Block &block : region)
        if (failed(rewrite(block)))
          return failure();
    }
    builder.setInsertionPoint(op);
    if (!touchesMemref)
      return success();
    if (isa<func::ReturnOp>(op)) {
      for (OpOperand &result : op->getOpOperands())
        result.set(read(result.get()));
      return success();
    }
    replaced.push_back(op);
    return rewriteAccess(op);
  }

  LogicalResult rewriteAccess(Operation *op) {
    auto replace = [&](Value value) {
      op->getResult(0).replaceAllUsesWith(value);
    };
    if (isView(op) || isa<memref::DeallocOp>(op))
      return success();
    if (isa<memref::AllocOp, memref::AllocaOp>(op)) {
      RankedTensorType type = tensorTypeOf(op->getResult(0));
      contents[op->getResult(0)] = s.create<tensor::EmptyOp>(
          type, op->getOperands().take_front(type.getNumDynamicDims()));
    } else if (isa<bufferization::ToBufferOp>(op)) {
      contents[op->getResult(0)] = op->getOperand(0);
    } else if (isa<bufferization::ToTensorOp>(op)) {
      replace(read(op->getOperand(0)));
    } else if (auto dim = dyn_cast<memref::DimOp>(op)) {
      replace(s.create<tensor::DimOp>(read(dim.getSource()), dim.getIndex()));
    } else if (auto load = dyn_cast<memref::LoadOp>(op)) {
      replace(
          s.create<tensor::ExtractOp>(readOutside(load), load.getIndices()));
    } else if (auto store = dyn_cast<memref::StoreOp>(op)) {
      write(store.getMemRef(),
            s.create<tensor::InsertOp>(
                store.getValue(), read(store.getMemRef()), store.getIndices()));
    } else if (isa<memref::CopyOp, bufferization::MaterializeInDestinationOp>(
                   op)) {
      write(op->getOperand(1), read(op->getOperand(0)));
    } else if (auto structured = dyn_cast<DestinationStyleOpInterface>(op)) {
      rewriteStructured(structured);
    } else {
      return emitUnsupported(op) << " on a memref";
    }
    return success();
  }

  void rewriteStructured(DestinationStyleOpInterface op) {
    SmallVector<Value> dests(op.getDpsInits());
    for (OpOperand &operand : op->getOpOperands())
      operand.set(read(operand.get()));
    Operation *onTensors = rebuild(op, op.getDpsInits().getTypes());
    for (auto [dest, result] : llvm::zip(dests, onTensors->getResults()))
      write(dest, result);
  }

  /// Lets a loop or a branch carry the tensors of the memrefs that it writes.
  LogicalResult threadThrough(Operation *op) {
    llvm::SetVector<Value> roots;
    for (Region &region : op->getRegions())
      roots.set_union(writtenIn(region));
    auto current = [&] {
      return llvm::map_to_vector(roots, [&](Value r) { return contents[r]; });
    };
    SmallVector<Value> before = current();
    bool isLoop = isa<scf::ForOp, scf::WhileOp>(op);
    if (isLoop)
      op->insertOperands(op->getNumOperands(), before);
    for (Region &region : op->getRegions()) {
      if (region.empty() && roots.empty())
        continue;
      scf::IfOp::ensureTerminator(region, builder, op->getLoc());
      Block &block = region.front();
      for (auto [root, tensor] : llvm::zip(roots, before))
        contents[root] =
            isLoop ? block.addArgument(tensor.getType(), op->getLoc()) : tensor;
      if (failed(rewrite(block)))
        return failure();
      block.back().insertOperands(block.back().getNumOperands(), current());
    }
    if (roots.empty())
      return success();
    builder.setInsertionPoint(op);
    Operation *threaded = rebuild(op, ValueRange(before).getTypes());
    for (auto [root, result] :
         llvm::zip(roots, threaded->getResults().take_back(roots.size())))
      contents[root] = result;
    op->erase();
    return success();
  }

  /// Recreates the op with further results of the `added` types. The new op
  /// takes over the old one's regions and uses.
  Operation *rebuild(Operation *op, TypeRange added) {
    OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                         op->getResultTypes(), op->getAttrs());
    state.addTypes(added);
    for (Region &region : op->getRegions())
      state.addRegion()->takeBody(region);
    Operation *copy = builder.create(state);
    op->replaceAllUsesWith(copy->getResults().drop_back(added.size()));
    return copy;
  }

  /// Reads the tensor behind a load. The body of a linalg op may index a tensor
  /// but not slice one, so any slicing is placed before that op.
  Value readOutside(memref::LoadOp load) {
    OpBuilder::InsertionGuard guard(builder);
    if (auto structured = load->getParentOfType<linalg::LinalgOp>();
        structured && !structured->isAncestor(
                          load.getMemRef().getParentRegion()->getParentOp()))
      builder.setInsertionPoint(structured);
    return read(load.getMemRef());
  }

  Value read(Value memref) {
    if (!isMemref(memref.getType()))
      return memref;
    Operation *view = memref.getDefiningOp();
    if (!isView(view))
      return contents[memref];
    Value source = read(view->getOperand(0));
    RankedTensorType type = tensorTypeOf(memref);
    if (auto part = dyn_cast<memref::SubViewOp>(view))
      return s.create<tensor::ExtractSliceOp>(
          type, source, part.getMixedOffsets(), part.getMixedSizes(),
          part.getMixedStrides());
    if (auto collapse = dyn_cast<memref::CollapseShapeOp>(view))
      return s.create<tensor::CollapseShapeOp>(
          type, source, collapse.getReassociationIndices());
    if (auto expand = dyn_cast<memref::ExpandShapeOp>(view))
      return s.create<tensor::ExpandShapeOp>(type, source,
                                             expand.getReassociationIndices(),
                                             expand.getMixedOutputShape());
    return s.create<tensor::CastOp>(type, source);
  }

  void write(Value memref, Value tensor) {
    Operation *view = memref.getDefiningOp();
    if (!isView(view)) {
      contents[memref] = s.make<tensor::CastOp>(tensorTypeOf(memref), tensor);
      return;
    }
    Value source = view->getOperand(0);
    if (auto part = dyn_cast<memref::SubViewOp>(view))
      tensor = s.create<tensor::InsertSliceOp>(
          tensor, read(source), part.getMixedOffsets(), part.getMixedSizes(),
          part.getMixedStrides());
    else if (auto collapse = dyn_cast<memref::CollapseShapeOp>(view))
      tensor = s.create<tensor::ExpandShapeOp>(
          tensorTypeOf(source), tensor, collapse.getReassociationIndices(),
          tensor::getMixedSizes(builder, s.location, read(source)));
    else if (auto expand = dyn_cast<memref::ExpandShapeOp>(view))
      tensor = s.create<tensor::CollapseShapeOp>(
          tensorTypeOf(source), tensor, expand.getReassociationIndices());
    write(source, tensor);
  }

  func::FuncOp entry;
  OpBuilder builder;
  Scalars s;
  /// The tensor that each argument or allocation holds at the current op.
  DenseMap<Value, Value> contents;
  SmallVector<Operation *> replaced;
};

struct Debufferize : impl::DebufferizeBase<Debufferize> {
  void runOnEntry(func::FuncOp entry) override {
    if (failed(Debufferizer(entry).run()))
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc
