#include "compiler/import/stablehlo/ScanForms.h"

#include "compiler/import/stablehlo/StablehloElements.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

using namespace stablehlo;

bool isInCustomKernel(Operation *op) {
  return op->getParentOfType<kernel::FuncOp>() != nullptr;
}

std::optional<RunningWindow> RunningWindow::of(ReduceWindowOp window) {
  ArrayRef<int64_t> sizes = window.getWindowDimensions();
  if (window.getInputs().empty() || sizes.empty() || !window.getPaddingAttr())
    return std::nullopt;
  ArrayRef<int64_t> shape = shapeOf(window.getInputs().front());
  if (sizes.size() != shape.size())
    return std::nullopt;
  for (DenseI64ArrayAttr factors :
       {window.getWindowStridesAttr(), window.getBaseDilationsAttr(),
        window.getWindowDilationsAttr()})
    if (factors && factors.asArrayRef() != ArrayRef(Shape(factors.size(), 1)))
      return std::nullopt;
  int64_t dim = std::ranges::max_element(sizes) - sizes.begin();
  Shape expected(sizes.size(), 1), before(2 * sizes.size()), after = before;
  expected[dim] = shape[dim];
  before[2 * dim] = after[2 * dim + 1] = shape[dim] - 1;
  Shape padding(window.getPaddingAttr().getValues<int64_t>());
  if (sizes != ArrayRef(expected) || (padding != before && padding != after))
    return std::nullopt;
  return RunningWindow{dim, padding != before};
}

bool onlySelects(Region &body) {
  return llvm::all_of(body.front(),
                      llvm::IsaPred<CompareOp, SelectOp, AndOp, OrOp, NotOp,
                                    MaximumOp, MinimumOp, ReturnOp>);
}

bool convertsFloats(Operation *op) {
  return isa_and_nonnull<ConvertOp>(op) &&
         isa<FloatType>(getElementTypeOrSelf(op->getOperand(0))) &&
         isa<FloatType>(getElementTypeOrSelf(op->getResult(0)));
}

Type absorbConversion(Value result) {
  if (getElementTypeOrSelf(result).isF32() && result.hasOneUse() &&
      convertsFloats(*result.user_begin()))
    result.setType(
        cast<ShapedType>(result.getType())
            .clone(getElementTypeOrSelf(result.user_begin()->getResult(0))));
  return signlessOf(getElementTypeOrSelf(result));
}

TypedAttr findStablehloSplat(Value tensor) {
  while (isa_and_nonnull<BroadcastInDimOp, ReshapeOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  auto constant = tensor.getDefiningOp<ConstantOp>();
  auto splat =
      constant ? dyn_cast<SplatElementsAttr>(constant.getValue()) : nullptr;
  if (!splat || !splat.getElementType().isIntOrFloat())
    return {};
  return splat.bitcast(signlessOf(splat.getElementType()))
      .getSplatValue<TypedAttr>();
}

namespace {

/// Level 0 of the recursion is the whole scan, and each further one is half as
/// long. A `member` is a place in the tuple. The `claim` functions record which
/// tensor plays a role, and check that it is computed as that role demands.
class RecursionMatcher {
public:
  RecursionMatcher(int64_t dim, ArrayRef<int64_t> shape) : shape(shape) {
    scan.dim = dim;
  }

  std::optional<UnrolledScan> run(Value result) {
    scan.inputs.emplace_back();
    if (!claimResult(0, 0, result))
      return std::nullopt;
    for (size_t member = 0; member < scan.inputs.size(); ++member) {
      scan.combined.push_back(inputs.lookup({1, member}));
      if (!scan.combined.back() ||
          getElementTypeOrSelf(scan.combined.back()) !=
              getElementTypeOrSelf(scan.inputs[member]))
        return std::nullopt;
    }
    return scan;
  }

private:
  using Role = std::pair<int64_t, size_t>; ///< A level and a member.
  /// Checks a tensor that stands where `f` takes an argument.
  using ClaimArgument = function_ref<bool(Value, size_t member, bool isLater)>;

  int64_t lengthAt(int64_t level) const { return shape[scan.dim] >> level; }

  bool hasLength(Value tensor, int64_t length) const {
    Shape expected = shape;
    expected[scan.dim] = length;
    return tensor && shapeOf(tensor) == ArrayRef(expected);
  }

  /// The tensor of which this one has `count` elements from `start` on, or
  /// null.
  Value sourceOfSlice(Value tensor, int64_t start, int64_t step,
                      int64_t count) const {
    auto slice = tensor.getDefiningOp<SliceOp>();
    if (!slice || !hasLength(tensor, count))
      return {};
    // The claim of the source checks its shape, so other dimensions are whole.
    bool matches = slice.getStartIndices()[scan.dim] == start &&
                   (count == 1 || slice.getStrides()[scan.dim] == step);
    return matches ? slice.getOperand() : Value();
  }

  /// The tensor whose elements lie, among zeros, at every other place of this
  /// one from `start` on; or null.
  Value sourceOfSpread(Value tensor, int64_t start, int64_t length) const {
    auto pad = tensor.getDefiningOp<PadOp>();
    if (!pad || !hasLength(pad.getOperand(), (length + 1 - start) / 2))
      return {};
    Shape low(shape.size()), interior = low;
    low[scan.dim] = start;
    interior[scan.dim] = 1;
    TypedAttr filler = findStablehloSplat(pad.getPaddingValue());
    bool matches = pad.getEdgePaddingLow() == ArrayRef(low) &&
                   pad.getInteriorPadding() == ArrayRef(interior) && filler &&
                   (matchPattern(filler, m_Zero()) ||
                    matchPattern(filler, m_AnyZeroFloat()));
    return matches ? pad.getOperand() : Value();
  }

  bool claimResult(int64_t level, size_t member, Value tensor) {
    int64_t length = lengthAt(level), pairs = (length - 1) / 2;
    if (length == 1)
      return claimInput(level, member, tensor);
    if (!hasLength(tensor, length))
      return false;
    if (auto [known, isNew] = results.try_emplace({level, member}, tensor);
        !isNew)
      return known->second == tensor;

    Operation *sum = tensor.getDefiningOp();
    if (!isa_and_nonnull<AddOp, OrOp>(sum))
      return false;
    Value even = sourceOfSpread(sum->getOperand(0), 0, length);
    Value odd = sourceOfSpread(sum->getOperand(1), 1, length);
    if (!even || !odd)
      return false;
    SmallVector<Value> parts = {even};
    if (auto joined = even.getDefiningOp<ConcatenateOp>())
      parts = joined.getInputs();
    if (!claimInput(level, member, sourceOfSlice(parts[0], 0, 1, 1)) ||
        !claimResult(level + 1, member, odd))
      return false;
    if (pairs == 0)
      return true;
    DenseSet<std::pair<Value, Value>> seen;
    return parts.size() == 2 &&
           appliesCombiner(
               parts[1], inputs.lookup({1, member}), seen,
               [&](Value argument, size_t other, bool isLater) {
                 if (isLater)
                   return claimInput(level, other,
                                     sourceOfSlice(argument, 2, 2, pairs));
                 return claimResult(level + 1, other,
                                    length % 2 == 0
                                        ? sourceOfSlice(argument, 0, 1, pairs)
                                        : argument);
               });
  }

  bool claimInput(int64_t level, size_t member, Value tensor) {
    if (!hasLength(tensor, lengthAt(level)))
      return false;
    if (auto [known, isNew] = inputs.try_emplace({level, member}, tensor);
        !isNew)
      return known->second == tensor;
    if (level == 0) {
      scan.inputs[member] = tensor;
      return true;
    }
    DenseSet<std::pair<Value, Value>> seen;
    if (level == 1)
      return learnCombiner(tensor);
    return appliesCombiner(tensor, inputs.lookup({1, member}), seen,
                           [&](Value argument, size_t other, bool isLater) {
                             return claimInput(level - 1, other,
                                               sourceOfSlice(argument,
                                                             isLater ? 1 : 0, 2,
                                                             lengthAt(level)));
                           });
  }

  static bool isElementwise(Operation *op) {
    return op && op->hasTrait<Pointwise>() && op->getNumRegions() == 0 &&
           !isa<BitcastConvertOp>(op);
  }

  /// Follows the outermost application of `f` back to its arguments.
  bool learnCombiner(Value tensor) {
    if (findStablehloSplat(tensor) || !learnt.insert(tensor).second)
      return true;
    if (Operation *op = tensor.getDefiningOp(); isElementwise(op))
      return llvm::all_of(op->getOperands(), [&](Value operand) {
        return learnCombiner(operand);
      });
    for (bool isLater : {false, true}) {
      Value input = sourceOfSlice(tensor, isLater ? 1 : 0, 2, lengthAt(1));
      if (!input)
        continue;
      size_t member = llvm::find(scan.inputs, input) - scan.inputs.begin();
      scan.inputs.resize(std::max(scan.inputs.size(), member + 1));
      scan.arguments[tensor] = {member, isLater};
      return claimInput(0, member, input);
    }
    return false;
  }

  /// Whether `tensor` is computed as `model` is, which is a part of the
  /// outermost application of `f`.
  bool appliesCombiner(Value tensor, Value model,
                       DenseSet<std::pair<Value, Value>> &seen,
                       ClaimArgument claim) {
    if (!model || getElementTypeOrSelf(tensor) != getElementTypeOrSelf(model))
      return false;
    if (!seen.insert({tensor, model}).second)
      return true;
    if (auto found = scan.arguments.find(model); found != scan.arguments.end())
      return claim(tensor, found->second.first, found->second.second);
    if (TypedAttr constant = findStablehloSplat(model))
      return findStablehloSplat(tensor) == constant;
    Operation *op = tensor.getDefiningOp(), *like = model.getDefiningOp();
    return op && op->getName() == like->getName() &&
           op->getAttrDictionary() == like->getAttrDictionary() &&
           llvm::equal(op->getOperands(), like->getOperands(),
                       [&](Value operand, Value itsModel) {
                         return appliesCombiner(operand, itsModel, seen, claim);
                       });
  }

  Shape shape;
  UnrolledScan scan;
  DenseMap<Role, Value> inputs, results;
  DenseSet<Value> learnt;
};

} // namespace

std::optional<UnrolledScan> UnrolledScan::endingAt(Operation *op) {
  auto pad =
      isa<AddOp, OrOp>(op) ? op->getOperand(1).getDefiningOp<PadOp>() : nullptr;
  if (!pad)
    return std::nullopt;
  ArrayRef<int64_t> interior = pad.getInteriorPadding(), shape = shapeOf(pad);
  int64_t dim = llvm::find(interior, 1) - interior.begin();
  // With fewer elements, the recursion does not show that `f` is repeated.
  constexpr int64_t leastLength = 8;
  if (dim == std::ssize(interior) || shape[dim] < leastLength)
    return std::nullopt;
  return RecursionMatcher(dim, shape).run(op->getResult(0));
}

} // namespace tpuc
