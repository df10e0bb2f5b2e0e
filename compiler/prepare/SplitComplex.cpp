/// The machine has no complex type. Each tensor of complex64 becomes two of
/// f32, its real and its imaginary parts, and each op on it becomes ops on
/// those.

#include "compiler/import/complex/ComplexFunctions.h"
#include "compiler/import/complex/Fourier.h"
#include "compiler/ir/Passes.h"

#include <complex>

namespace tpuc {
#define GEN_PASS_DEF_SPLITCOMPLEX
#include "compiler/ir/Passes.h.inc"

namespace {

using namespace stablehlo;
using Values = SmallVector<Value>;

bool isComplex(Type type) {
  auto complex = dyn_cast<ComplexType>(getElementTypeOrSelf(type));
  return isa<RankedTensorType>(type) && complex &&
         complex.getElementType().isF32();
}

/// The type of each part, if the type is complex.
Type partTypeOf(Type type) {
  return isComplex(type)
             ? cast<ShapedType>(type).clone(Float32Type::get(type.getContext()))
             : type;
}

bool involvesComplex(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), isComplex) ||
         llvm::any_of(op->getResultTypes(), isComplex);
}

/// Whether a region adds its two arguments, or returns the second.
bool isLinear(Region &body) {
  Block &block = body.front();
  return isa_and_nonnull<AddOp>(findCombiner(body)) ||
         (block.getNumArguments() == 2 &&
          block.back().getOperands() == ValueRange(block.getArgument(1)));
}

/// Whether the op does the same to each part, apart from the other.
bool treatsPartsAlike(Operation *op) {
  if (isa<ReduceOp, ReduceWindowOp, ScatterOp, AllReduceOp, ReduceScatterOp>(
          op))
    return isLinear(op->getRegion(0)) &&
           llvm::all_of(op->getRegion(0).getArgumentTypes(), isComplex);
  if (auto call = dyn_cast<CustomCallOp>(op))
    return isAmong(call.getCallTargetName(),
                   "AllocateBuffer LayoutConstraint SPMDFullToShardShape "
                   "SPMDShardToFullShape Sharding annotate_device_placement "
                   "xla.sdy.FuncResultSharding");
  return isa<AllGatherOp, AllToAllOp, BroadcastInDimOp, BroadcastOp,
             CollectiveBroadcastOp, CollectivePermuteOp, ConcatenateOp,
             DynamicSliceOp, DynamicUpdateSliceOp, GatherOp, GetDimensionSizeOp,
             PadOp, ReshapeOp, ReverseOp, SelectOp, SliceOp, TorchIndexSelectOp,
             TransposeOp, sdy::ReshardOp, sdy::ShardingConstraintOp>(op);
}

/// The two parts of each complex tensor that has been split.
using Parts = DenseMap<Value, std::array<Value, 2>>;

/// Builds what replaces one op. It gives the parts of the op's results in
/// order.
class OpSplitter {
public:
  OpSplitter(Operation *op, const Parts &parts) : op(op), parts(parts), b(op) {}

  FailureOr<Values> run() {
    if (treatsPartsAlike(op))
      return applyToEachPart();
    if (isa<ReduceOp, ReduceWindowOp, ScatterOp, SortOp, WhileOp, IfOp, CaseOp,
            OptimizationBarrierOp, ReturnOp>(op))
      return passBothParts();
    if (op->getNumResults() != 1)
      return unsupported();
    return llvm::TypeSwitch<Operation *, FailureOr<Values>>(op)
        .Case<ConstantOp, chlo::ConstantOp>([&](auto) { return constant(); })
        .Case([&](IotaOp) {
          return valuesOf(promoted(cloned({})->getResult(0)));
        })
        .Case<DotGeneralOp, DotOp, EinsumOp, ConvolutionOp>(
            [&](auto) { return product(); })
        .Case([&](FftOp fft) { return transform(fft); })
        .Default([&](auto) { return elementwise(); });
  }

private:
  LogicalResult unsupported() const {
    return emitError(b.location, "unsupported operation '")
           << op->getName() << "' on complex numbers";
  }

  static Values valuesOf(ComplexTensor z) {
    return z.imag.value ? Values{z.real.value, z.imag.value}
                        : Values{z.real.value};
  }

  /// A tensor of any type as a complex one.
  ComplexTensor promoted(Value tensor) {
    if (auto found = parts.find(tensor); found != parts.end())
      return {{&b, found->second[0]}, {&b, found->second[1]}};
    RealTensor real = {&b, b.convert(tensor, b.builder.getF32Type())};
    return {real, real.like(0)};
  }

  /// The op on other operands, with f32 in place of complex64.
  Operation *cloned(ValueRange operands) {
    Operation *copy = b.builder.clone(*op);
    copy->setOperands(operands);
    auto retype = [](ValueRange values) {
      for (Value value : values)
        value.setType(partTypeOf(value.getType()));
    };
    copy->walk([&](Operation *inner) { retype(inner->getResults()); });
    for (Region &region : copy->getRegions())
      retype(region.getArguments());
    return copy;
  }

  Values applyToEachPart() {
    std::array<Operation *, 2> copies;
    for (auto [part, copy] : llvm::enumerate(copies))
      copy = cloned(llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return parts.contains(operand) ? parts.at(operand)[part] : operand;
      }));
    Values results;
    for (OpResult result : op->getResults())
      for (int part = 0; part < (isComplex(result.getType()) ? 2 : 1); ++part)
        results.push_back(copies[part]->getResult(result.getResultNumber()));
    return results;
  }

  /// For an op that takes any number of tensors. Its regions have been split.
  Values passBothParts() {
    OperationState state(op->getLoc(), op->getName());
    for (Value operand : op->getOperands())
      state.addOperands(parts.contains(operand) ? ValueRange(parts.at(operand))
                                                : ValueRange(operand));
    for (Type type : op->getResultTypes())
      state.types.append(isComplex(type) ? 2 : 1, partTypeOf(type));
    state.addAttributes(op->getAttrDictionary().getValue());
    for (Region &region : op->getRegions())
      state.addRegion()->takeBody(region);
    return b.builder.create(state)->getResults();
  }

  FailureOr<Values> constant() {
    auto values = op->getAttrOfType<DenseElementsAttr>("value");
    if (!values)
      return unsupported();
    std::array<SmallVector<float>, 2> numbers;
    for (std::complex<float> z : values.getValues<std::complex<float>>()) {
      numbers[0].push_back(z.real());
      numbers[1].push_back(z.imag());
      if (values.isSplat())
        break;
    }
    auto type = cast<ShapedType>(partTypeOf(values.getType()));
    return llvm::map_to_vector(numbers, [&](ArrayRef<float> part) -> Value {
      return b.make<ConstantOp>(type, DenseElementsAttr::get(type, part));
    });
  }

  FailureOr<Values> product() {
    if (!isComplex(op->getResult(0).getType()))
      return unsupported();
    ComplexTensor x = promoted(op->getOperand(0)),
                  y = promoted(op->getOperand(1));
    auto times = [&](RealTensor left, RealTensor right) {
      return RealTensor{&b, cloned({left.value, right.value})->getResult(0)};
    };
    return valuesOf({times(x.real, y.real) - times(x.imag, y.imag),
                     times(x.real, y.imag) + times(x.imag, y.real)});
  }

  FailureOr<Values> transform(FftOp fft) {
    Value operand = fft.getOperand();
    FailureOr<ComplexTensor> result = buildFourierTransform(
        fft, parts.contains(operand) ? promoted(operand)
                                     : ComplexTensor{{&b, operand}});
    if (failed(result))
      return failure();
    return valuesOf(*result);
  }

  FailureOr<Values> elementwise() {
    if (!op->hasTrait<Pointwise>() || op->getNumRegions() > 0 ||
        op->getNumOperands() == 0)
      return unsupported();
    auto z = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return promoted(operand); });
    Type result = op->getResult(0).getType();
    if (isa<ComplexOp>(op))
      return Values(op->getOperands());
    if (isa<ConvertOp>(op))
      return isComplex(result)
                 ? valuesOf(z[0])
                 : Values{b.convert(z[0].real.value,
                                    getElementTypeOrSelf(result))};
    if (isa<RealOp, ImagOp>(op))
      return Values{isa<RealOp>(op) ? z[0].real.value : z[0].imag.value};
    if (isa<AbsOp>(op))
      return Values{magnitudeOf(z[0]).value};
    if (auto compare = dyn_cast<CompareOp>(op))
      return Values{compareComplex(compare.getComparisonDirection().getValue(),
                                   z[0], z[1])};
    if (std::optional<ComplexTensor> value =
            applyComplex(op->getName().stripDialect(), z))
      return valuesOf(*value);
    return unsupported();
  }

  Operation *op;
  const Parts &parts;
  StablehloBuilder b;
};

class Splitter {
public:
  /// The entry's complex arguments and results get a last dimension of 2, for
  /// the two parts. That is how the host stores complex numbers too.
  LogicalResult splitEntry(func::FuncOp entry) {
    Block &block = entry.front();
    for (BlockArgument argument : block.getArguments()) {
      if (!isComplex(argument.getType()))
        continue;
      if (failed(checkStatic(argument)))
        return failure();
      StablehloBuilder b(&block.front());
      Shape shape(shapeOf(argument)), pairs = shape;
      pairs.push_back(2);
      auto type = RankedTensorType::get(pairs, b.builder.getF32Type());
      // Readers of the argument see a complex number that is made of its parts.
      auto joined = b.make<ComplexOp>(argument.getType(), argument, argument);
      argument.replaceAllUsesExcept(joined, joined);
      argument.setType(type);
      b.builder.setInsertionPoint(joined);
      for (int64_t part : {0, 1})
        joined.setOperand(part, b.reshape(b.slice(argument, std::ssize(shape),
                                                  part, part + 1),
                                          shape));
    }
    for (OpOperand &result : block.back().getOpOperands()) {
      if (!isComplex(result.get().getType()))
        continue;
      if (failed(checkStatic(result.get())))
        return failure();
      result.set(asPairs(&block.back(), result.get()));
    }
    updateSignature(entry);
    return split(block);
  }

private:
  static LogicalResult checkStatic(Value tensor) {
    auto type = dyn_cast<ShapedType>(tensor.getType());
    if (!type || type.hasStaticShape())
      return success();
    return emitError(tensor.getLoc(), "unsupported dynamic shape in ")
           << tensor.getType() << ", which complex numbers cannot have";
  }

  static Value asPairs(Operation *before, Value tensor) {
    StablehloBuilder b(before);
    Shape shape(shapeOf(tensor));
    shape.push_back(1);
    Type type = partTypeOf(tensor.getType());
    Values halves = {b.reshape(b.make<RealOp>(type, tensor), shape),
                     b.reshape(b.make<ImagOp>(type, tensor), shape)};
    shape.back() = 2;
    return b.make<ConcatenateOp>(cast<ShapedType>(type).clone(shape), halves,
                                 shape.size() - 1);
  }

  /// A comparator takes each input's two elements as neighbours, so its
  /// arguments are split in pairs.
  void addSplitArguments(Block &block) {
    size_t group = isa<SortOp>(block.getParentOp()) ? 2 : 1;
    Values all(block.getArguments());
    for (ArrayRef<Value> rest = all; !rest.empty();) {
      ArrayRef<Value> some = rest.take_front(group);
      rest = rest.drop_front(some.size());
      for (size_t part : {0, 1}) {
        for (Value old : some) {
          if (isComplex(old.getType()))
            parts[old][part] =
                block.addArgument(partTypeOf(old.getType()), old.getLoc());
          else if (part == 0)
            old.replaceAllUsesWith(
                block.addArgument(old.getType(), old.getLoc()));
        }
      }
    }
  }

  LogicalResult split(Block &block) {
    unsigned oldArguments = llvm::any_of(block.getArgumentTypes(), isComplex)
                                ? block.getNumArguments()
                                : 0;
    if (oldArguments > 0)
      addSplitArguments(block);
    SmallVector<Operation *> replaced;
    for (Operation &op : llvm::make_early_inc_range(block)) {
      bool isReplaced = involvesComplex(&op) || isa<FftOp, ComplexOp>(op);
      if (!isReplaced || !treatsPartsAlike(&op))
        for (Region &region : op.getRegions())
          for (Block &inner : region)
            if (failed(split(inner)))
              return failure();
      if (!isReplaced)
        continue;
      if (failed(replace(&op)))
        return failure();
      replaced.push_back(&op);
    }
    for (Operation *op : llvm::reverse(replaced)) {
      for (Value result : op->getResults())
        parts.erase(result);
      op->erase();
    }
    for (Value argument : block.getArguments().take_front(oldArguments))
      parts.erase(argument);
    block.eraseArguments(0, oldArguments);
    return success();
  }

  LogicalResult replace(Operation *op) {
    for (ValueRange values :
         {ValueRange(op->getOperands()), ValueRange(op->getResults())})
      for (Value value : values)
        if (failed(checkStatic(value)))
          return failure();
    FailureOr<Values> values = OpSplitter(op, parts).run();
    if (failed(values))
      return failure();
    SmallVector<Type> expected;
    for (Type type : op->getResultTypes())
      expected.append(isComplex(type) ? 2 : 1, partTypeOf(type));
    if (ValueRange(*values).getTypes() != expected)
      return op->emitOpError("has operands that do not match its type");
    ArrayRef<Value> rest = *values;
    for (Value result : op->getResults())
      if (isComplex(result.getType()))
        parts[result] = {rest.consume_front(), rest.consume_front()};
      else
        result.replaceAllUsesWith(rest.consume_front());
    return success();
  }

  Parts parts;
};

struct SplitComplex : impl::SplitComplexBase<SplitComplex> {
  void runOnEntry(func::FuncOp entry) override {
    WalkResult checked = entry.walk([](Operation *op) -> WalkResult {
      for (Type type : op->getResultTypes())
        if (Type element = getElementTypeOrSelf(type);
            isa<ComplexType>(element) && !isComplex(type))
          return emitError(op->getLoc(), "unsupported type ")
                 << element << "; there are tensors of complex<f32>";
      return success();
    });
    if (checked.wasInterrupted() || failed(Splitter().splitEntry(entry)))
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc
