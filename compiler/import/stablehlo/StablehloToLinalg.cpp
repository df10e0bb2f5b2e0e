#include "compiler/import/stablehlo/StablehloToLinalg.h"

#include "compiler/analysis/ConstantFolder.h"
#include "compiler/import/stablehlo/StablehloExpansion.h"
#include "compiler/import/stablehlo/StablehloLowering.h"
#include "compiler/import/stablehlo/StaticShapes.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/SignatureAttrs.h"

namespace tpuc {
#define GEN_PASS_DEF_STABLEHLOTOLINALG
#include "compiler/ir/Passes.h.inc"

namespace {

using Results = StablehloLowering::Results;

bool isStablehlo(Operation *op) {
  return isa<kernel::CollectiveOp, kernel::RaggedProductOp>(op) ||
         (isa<stablehlo::StablehloDialect, chlo::ChloDialect>(
              op->getDialect()) &&
          !op->hasTrait<OpTrait::IsTerminator>());
}

StablehloLowering::Method factorizationOf(Operation *op) {
  auto call = dyn_cast<stablehlo::CustomCallOp>(op);
  const auto &methods = StablehloLowering::factorizations();
  auto found = call ? methods.find(call.getCallTargetName()) : methods.end();
  return found == methods.end() ? nullptr : found->second;
}

LogicalResult checkTensors(Operation *op) {
  for (Type type : op->getOperandTypes())
    if (!isa<RankedTensorType>(type))
      return op->emitOpError("cannot take ") << type;
  for (Value result : op->getResults()) {
    auto type = dyn_cast<RankedTensorType>(result.getType());
    if (!type)
      return op->emitOpError("cannot give ") << result.getType();
    if (type.hasStaticShape() && failed(setShape(result, type.getShape())))
      return failure();
  }
  return success();
}

/// Lowers ops in order, so the shapes of each op's operands are known when it
/// is reached. An op is erased only when its whole basic block is done, because
/// its users need the signedness of its original types.
class ProgramLowering {
  enum class Outcome { Failed, Kept, Lowered, Rewritten };

public:
  /// `inputSize` is the size that all dynamic dimensions of the inputs share,
  /// or -1 if there is no such size.
  explicit ProgramLowering(int64_t inputSize) : inputSize(inputSize) {}

  /// Lowers a basic block. Its arguments take the shapes of `types`, and become
  /// signless.
  LogicalResult lowerBlock(Block &block, TypeRange types) {
    SmallVector<BlockArgument> old(block.getArguments());
    for (auto [argument, type] : llvm::zip(old, types)) {
      if (getElementTypeOrSelf(argument) != getElementTypeOrSelf(type) ||
          isa<RankedTensorType>(argument.getType()) !=
              isa<RankedTensorType>(type))
        return block.getParentOp()->emitOpError(
            "has a body whose arguments do not match");
      if (auto tensor = dyn_cast<RankedTensorType>(type);
          tensor && failed(setShape(argument, tensor.getShape())))
        return failure();
      lowered.map(argument, block.addArgument(signlessOf(argument.getType()),
                                              argument.getLoc()));
    }
    if (failed(lowerOps(block)))
      return failure();
    for (Value argument : old)
      lowered.erase(argument);
    block.eraseArguments(0, old.size());
    return success();
  }

  LogicalResult lowerOps(Block &block) {
    SmallVector<Operation *> replaced;
    for (Operation *op = &block.front(); op;) {
      Operation *previous = op->getPrevNode(), *next = op->getNextNode();
      switch (isStablehlo(op) ? visitStablehlo(op) : visitUpstream(op)) {
      case Outcome::Failed:
        return failure();
      case Outcome::Rewritten:
        next = previous ? previous->getNextNode() : &block.front();
        break;
      case Outcome::Lowered:
        replaced.push_back(op);
        break;
      case Outcome::Kept:
        break;
      }
      op = next;
    }
    for (Operation *op : llvm::reverse(replaced)) {
      for (Value result : op->getResults())
        lowered.erase(result);
      op->erase();
    }
    eraseDeadOps(block);
    return success();
  }

private:
  Outcome visitUpstream(Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      use.set(lowered.lookupOrDefault(use.get()));
    if (op->hasTrait<OpTrait::IsTerminator>())
      return Outcome::Kept;
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && changesShapes(loop))
      return failed(unroll(loop)) ? Outcome::Failed : Outcome::Rewritten;

    // The arguments of a loop's region take their shapes from the op's
    // operands, or from what the previous region yields.
    ValueRange given = op->getOperands();
    for (Region &region : op->getRegions()) {
      if (region.empty())
        continue;
      size_t count = std::min<size_t>(region.getNumArguments(), given.size());
      for (auto [argument, value] : llvm::zip(
               region.getArguments().take_back(count), given.take_back(count)))
        if (isa<RankedTensorType>(argument.getType()) &&
            failed(setShape(argument, shapeOf(value))))
          return Outcome::Failed;
      if (failed(lowerOps(region.front())))
        return Outcome::Failed;
      given = region.front().back().getOperands();
    }
    return failed(makeStatic(op)) ? Outcome::Failed : Outcome::Kept;
  }

  Outcome visitStablehlo(Operation *op) {
    if (failed(checkTensors(op)))
      return Outcome::Failed;
    FailureOr<bool> expanded =
        isKernelCall(op) || factorizationOf(op)
            ? false
            : StablehloExpansion(op, lowered, randomOps).run();
    if (failed(expanded))
      return Outcome::Failed;
    if (*expanded)
      return Outcome::Rewritten;

    auto isIndex = [](Value v) { return getElementTypeOrSelf(v).isIndex(); };
    if ((llvm::any_of(op->getOperands(), isIndex) ||
         llvm::any_of(op->getResults(), isIndex)) &&
        !isa<stablehlo::ConstantOp, stablehlo::ConcatenateOp,
             stablehlo::ReshapeOp, stablehlo::SliceOp>(op)) {
      op->emitOpError("cannot compute on the type index");
      return Outcome::Failed;
    }
    StablehloLowering lowering(op, lowered, namedLocationOf(op), inputSize);
    Results results = lowerOp(op, lowering);
    if (failed(results) || lowering.hasInvalidBody ||
        failed(adopt(op, *results)))
      return Outcome::Failed;
    return Outcome::Lowered;
  }

  LogicalResult adopt(Operation *op, ValueRange results) {
    auto fits = [](auto pair) {
      auto [declared, actual] = pair;
      return succeeded(verifyCompatibleShape(declared, actual)) &&
             getElementTypeOrSelf(signlessOf(declared)) ==
                 getElementTypeOrSelf(actual);
    };
    TypeRange actual = results.getTypes();
    if (results.size() != op->getNumResults() ||
        !llvm::all_of(llvm::zip(op->getResultTypes(), actual), fits))
      return op->emitOpError("should give ") << actual;
    for (auto [old, result] : llvm::zip(op->getResults(), results))
      if (failed(setShape(old, shapeOf(result))))
        return failure();
    lowered.map(op->getResults(), results);
    return success();
  }

  Results lowerOp(Operation *op, StablehloLowering &lowering) {
    using namespace stablehlo;
    if (StablehloLowering::Method method = factorizationOf(op))
      return lowering.factorize(method);
    return llvm::TypeSwitch<Operation *, Results>(op)
        .Case<ConstantOp, IotaOp, BroadcastInDimOp, ReshapeOp, TransposeOp,
              ReverseOp, SliceOp, ConcatenateOp, PadOp, DynamicSliceOp,
              DynamicUpdateSliceOp, GatherOp, ScatterOp, BitcastConvertOp,
              MapOp, DotGeneralOp, EinsumOp, ConvolutionOp, ReduceOp,
              ReduceWindowOp, SelectAndScatterOp, SortOp, chlo::TopKOp,
              CholeskyOp, TriangularSolveOp, RngBitGeneratorOp>(
            [&](auto typed) { return lowering.lower(typed); })
        .Case<CustomCallOp, kernel::CollectiveOp, kernel::RaggedProductOp>(
            [&](auto) { return keep(op); })
        .Case([&](OptimizationBarrierOp) { return keepBarrier(op); })
        .Case([&](PartitionIdOp) { return identifyChip(op); })
        .Case([&](WhileOp loop) { return lowerLoop(loop); })
        .Case<IfOp, CaseOp>([&](auto) { return lowerBranch(op); })
        .Default([&](auto) { return lowering.lowerElementwise(); });
  }

  static Results identifyChip(Operation *op) {
    OpBuilder builder(op);
    Scalars s(builder, namedLocationOf(op));
    Type type = builder.getI32Type();
    return SmallVector<Value>{s.make<kernel::BoxOp>(
        RankedTensorType::get({}, type),
        s.make<arith::IndexCastOp>(
            type, s.make<tpu::IdentifyOp>(builder.getIndexType(),
                                          tpusim::Identity::Chip)))};
  }

  Results keep(Operation *call) {
    Operation *kept = OpBuilder(call).cloneWithoutRegions(*call, lowered);
    for (Value result : kept->getResults()) {
      if (!cast<ShapedType>(result.getType()).hasStaticShape())
        return emitError(call->getLoc(), "a kernel needs static shapes");
      result.setType(signlessOf(result.getType()));
    }
    return SmallVector<Value>(kept->getResults());
  }

  /// Keeps a barrier, on the lowered tensors. `merge-duplicates` removes it.
  Results keepBarrier(Operation *barrier) {
    Operation *kept = OpBuilder(barrier).cloneWithoutRegions(*barrier, lowered);
    for (auto [result, operand] :
         llvm::zip(kept->getResults(), kept->getOperands()))
      result.setType(operand.getType());
    return SmallVector<Value>(kept->getResults());
  }

  /// Lowers a region and removes its terminator. Returns the values that the
  /// terminator returned.
  Results lowerRegion(Region &region, TypeRange arguments) {
    Block &block = region.front();
    if (block.empty() || !isa<stablehlo::ReturnOp>(block.back()) ||
        block.getNumArguments() != arguments.size())
      return region.getParentOp()->emitOpError("has an invalid body");
    if (failed(lowerBlock(block, arguments)))
      return failure();
    SmallVector<Value> given = block.back().getOperands();
    block.back().erase();
    return given;
  }

  Results lowerLoop(stablehlo::WhileOp loop) {
    SmallVector<Type> types(loop.getOperandTypes());
    Results test = lowerRegion(loop.getCond(), types);
    Results next = failed(test) ? test : lowerRegion(loop.getBody(), types);
    if (failed(next))
      return failure();
    OpBuilder builder(loop);
    Location location = namedLocationOf(loop);
    auto inits = llvm::map_to_vector(
        loop.getInputs(), [&](Value v) { return lowered.lookupOrDefault(v); });
    TypeRange carried = ValueRange(inits).getTypes();
    if (ValueRange(*next).getTypes() != carried ||
        ValueRange(*test).getTypes() !=
            TypeRange(RankedTensorType::get({}, builder.getI1Type())))
      return loop.emitOpError("has a body whose results do not match");

    auto result = scf::WhileOp::create(builder, location, carried, inits);
    result.getBefore().takeBody(loop.getCond());
    result.getAfter().takeBody(loop.getBody());
    builder.setInsertionPointToEnd(result.getBeforeBody());
    scf::ConditionOp::create(
        builder, location,
        tensor::ExtractOp::create(builder, location, test->front(), {}),
        result.getBeforeArguments());
    builder.setInsertionPointToEnd(result.getAfterBody());
    scf::YieldOp::create(builder, location, *next);
    return SmallVector<Value>(result.getResults());
  }

  /// Lowers `case` and `if` alike. A `case` takes its last branch if its number
  /// is out of range. An `if` becomes the number 0 for true and 1 for false.
  Results lowerBranch(Operation *op) {
    OpBuilder builder(op);
    Scalars s(builder, namedLocationOf(op));
    Value selector = s.make<tensor::ExtractOp>(
        lowered.lookupOrDefault(op->getOperand(0)), ValueRange());
    Value number =
        isa<stablehlo::IfOp>(op)
            ? s.select(selector, s.index(0), s.index(1))
            : s.make<arith::IndexCastOp>(builder.getIndexType(), selector);
    auto regions = llvm::to_vector(llvm::make_pointer_range(op->getRegions()));
    if (regions.empty())
      return op->emitOpError("has no branch");
    // If the branch is known, drop the others. JAX selects a platform in this
    // way, and the code for other platforms may be unsupported.
    if (std::optional<int64_t> known = ConstantFolder().integer(number))
      regions = {regions[std::min<uint64_t>(*known, regions.size() - 1)]};

    SmallVector<Value> given;
    for (Region *region : regions) {
      Results results = lowerRegion(*region, {});
      if (failed(results))
        return failure();
      if (region != regions.front() &&
          ValueRange(*results).getTypes() != ValueRange(given).getTypes())
        return op->emitOpError("has branches whose results do not match");
      given = *results;
      OpBuilder inner = OpBuilder::atBlockEnd(&region->front());
      scf::YieldOp::create(inner, s.location, given);
    }
    if (regions.size() == 1)
      return inlineRegion(builder, *regions.front(), {});
    size_t cases = regions.size() - 1;
    auto result = s.create<scf::IndexSwitchOp>(
        ValueRange(given).getTypes(), number,
        llvm::to_vector(llvm::seq<int64_t>(cases)), cases);
    result.getDefaultRegion().takeBody(*regions.back());
    for (auto [region, source] : llvm::zip(result.getCaseRegions(), regions))
      region.takeBody(*source);
    return SmallVector<Value>(result.getResults());
  }

  int64_t inputSize;
  IRMapping lowered;
  int64_t randomOps = 0;
};

void markUnsigned(func::FuncOp entry) {
  UnitAttr mark = UnitAttr::get(entry.getContext());
  SignatureAttrs marks(entry);
  for (BlockArgument argument : entry.getArguments())
    if (hasUnsignedElements(argument))
      marks.arguments[argument.getArgNumber()].set(attr::isUnsigned, mark);
  for (OpOperand &result : entry.front().getTerminator()->getOpOperands())
    if (hasUnsignedElements(result.get()))
      marks.results[result.getOperandNumber()].set(attr::isUnsigned, mark);
}

int64_t commonSizeOf(TypeRange declared, TypeRange bound) {
  llvm::SmallSetVector<int64_t, 2> sizes;
  for (auto [before, after] : llvm::zip(declared, bound))
    if (auto type = dyn_cast<RankedTensorType>(before))
      for (auto [dim, size] :
           llvm::enumerate(cast<ShapedType>(after).getShape()))
        if (type.isDynamicDim(dim))
          sizes.insert(size);
  return sizes.size() == 1 ? sizes.front() : -1;
}

struct StablehloToLinalg : impl::StablehloToLinalgBase<StablehloToLinalg> {
  using Base::Base;

  void runOnEntry(func::FuncOp entry) override {
    FailureOr<SmallVector<Type>> types = bindArguments(entry, shapes);
    if (failed(types) || failed(countTrips(entry)))
      return signalPassFailure();
    markUnsigned(entry);
    if (failed(ProgramLowering(commonSizeOf(entry.getArgumentTypes(), *types))
                   .lowerBlock(entry.front(), *types)))
      return signalPassFailure();
    updateSignature(entry);
  }
};

} // namespace

bool isKernelCall(Operation *op) {
  auto call = dyn_cast<stablehlo::CustomCallOp>(op);
  return call && call.getCallTargetName() == kernelCallName;
}

LogicalResult lowerStablehloIn(Block &block) {
  return ProgramLowering(-1).lowerOps(block);
}

} // namespace tpuc
