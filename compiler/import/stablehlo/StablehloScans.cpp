/// Lowers cumulative reductions, selections such as `argmax`, and JAX's
/// associative scans to kernel.scan.

#include "compiler/analysis/ConstantFolder.h"
#include "compiler/import/stablehlo/ElementRegions.h"
#include "compiler/import/stablehlo/ScanForms.h"
#include "compiler/import/stablehlo/StablehloLowering.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Kernel.h"
#include "compiler/ir/Locations.h"

namespace tpuc {

using Values = SmallVector<Value>;

/// If the elements times the length are no more than this, the direct lowering
/// is about as fast, and can share a kernel with its neighbours.
static constexpr int64_t mostDirectWork = 4096;

/// Whether each element of the tensor is its own position along `dim`.
static bool countsAlong(Value tensor, int64_t dim) {
  auto iota = tensor.getDefiningOp<stablehlo::IotaOp>();
  Type element = getElementTypeOrSelf(tensor);
  return iota && iota.getIotaDimensionAttr().getInt() == dim &&
         (element.isInteger(32) || element.isInteger(64));
}

std::optional<Values> StablehloLowering::scanned(const Scan &scan,
                                                 CombineStates combine) {
  Shape shape(shapeOf(scan.inputs[0]));
  int64_t length = shape[scan.dim];
  if (isInCustomKernel(op) || scan.kept.empty() || length < 2 ||
      length > INT32_MAX || productOf(shape) <= mostDirectWork / length)
    return std::nullopt;
  auto decline = [&](StringRef reason) {
    explain(op, "fusion",
            SourcePlace::of(location).describe() +
                " does not run as a scan: " + reason);
    return std::nullopt;
  };
  if (std::ssize(scan.inputs) + std::ssize(scan.kept) >=
      maxKernelOperands(targetOf(op)))
    return decline("its kernel would have too many operands");

  SmallVector<Type> types;
  for (int side = 0; side < 2; ++side)
    for (Value input : scan.inputs)
      types.push_back(getElementTypeOrSelf(operand(input)));
  Region combiner;
  buildElementRegion(combiner, location, types, combine);
  if (hasInvalidBody || !isPlainArithmetic(combiner))
    return decline("its combiner is more than arithmetic on its arguments");
  widenFloats(combiner);

  SmallVector<Attribute> initial;
  for (auto [i, init] : llvm::enumerate(scan.initial)) {
    auto constant = dyn_cast_or_null<TypedAttr>(
        shapeOf(init).empty() ? ConstantFolder().element(operand(init), {})
                              : nullptr);
    if (!constant || constant.getType() != types[i])
      return decline("its initial value is not a constant");
    if (auto real = dyn_cast<FloatAttr>(constant))
      constant = builder.getFloatAttr(combiner.getArgument(i).getType(),
                                      real.getValueAsDouble());
    initial.push_back(constant);
  }
  // Only a reduction, which has initial values, may be grouped in any way.
  if (initial.empty() && !seemsAssociative(combiner))
    return decline("its combiner is not associative");
  // A window's padding repeats the initial value.
  if (!scan.reduces && !initial.empty() && !keepsState(combiner, initial))
    return decline("repeating its initial value changes the result");

  Shape flat = {productOf(ArrayRef(shape).take_front(scan.dim)), length,
                productOf(ArrayRef(shape).drop_front(scan.dim + 1))};
  Values inputs;
  Shape sources;
  for (Value input : scan.inputs) {
    // One input is needed for its shape.
    bool isPosition = !inputs.empty() && countsAlong(input, scan.dim);
    sources.push_back(isPosition ? -1 : std::ssize(inputs));
    if (getElementTypeOrSelf(input).isF32() &&
        convertsFloats(input.getDefiningOp()))
      input = input.getDefiningOp()->getOperand(0);
    if (!isPosition)
      inputs.push_back(reshaped(operand(input), flat));
  }
  if (scan.reduces) {
    flat[1] = 1;
    shape.erase(shape.begin() + scan.dim);
  }
  auto resultTypes = llvm::map_to_vector(scan.kept, [&](int64_t kept) -> Type {
    return RankedTensorType::get(
        flat, types[kept].isF32() ? absorbConversion(op->getResult(kept))
                                  : types[kept]);
  });
  auto created = kernel::ScanOp::create(
      builder, location, resultTypes, inputs, sources, scan.kept,
      initial.empty() ? nullptr : builder.getArrayAttr(initial), scan.reverse);
  created.getCombiner().takeBody(combiner);
  return llvm::map_to_vector(created.getResults(), [&](Value result) {
    return reshaped(result, shape);
  });
}

/// Completes `scan` from the op, which is a reduction with a body.
std::optional<Values> StablehloLowering::reducedByScan(Scan scan) {
  size_t count = op->getNumOperands() / 2;
  if (op->getNumResults() != count)
    return std::nullopt;
  scan.inputs = op->getOperands().take_front(count);
  scan.initial = op->getOperands().take_back(count);
  for (OpResult result : op->getResults())
    if (!result.use_empty())
      scan.kept.push_back(result.getResultNumber());
  std::optional<Values> kept =
      scanned(scan, [&](OpBuilder &inner, ValueRange states) {
        // The body takes its arguments in the order of their positions.
        Values arguments(states);
        if (scan.reverse)
          std::rotate(arguments.begin(), arguments.begin() + count,
                      arguments.end());
        return computeBody(inner, op->getRegion(0), arguments);
      });
  if (!kept)
    return std::nullopt;
  Values results;
  for (Value input : operands(scan.inputs))
    results.push_back(createEmpty(builder, location, shapeOf(kept->front()),
                                  getElementTypeOrSelf(input)));
  for (auto [number, result] : llvm::zip(scan.kept, *kept))
    results[number] = result;
  return results;
}

/// `v.reduce` has no such combiner, so the direct lowering would take one
/// element after another.
std::optional<Values> StablehloLowering::asScan(stablehlo::ReduceOp reduce) {
  if (reduce.getDimensions().size() != 1 || !onlySelects(reduce.getBody()) ||
      findCombiner(reduce.getBody()))
    return std::nullopt;
  return reducedByScan({.dim = reduce.getDimensions()[0], .reduces = true});
}

std::optional<Values>
StablehloLowering::asScan(stablehlo::ReduceWindowOp window) {
  std::optional<RunningWindow> running = RunningWindow::of(window);
  if (!running)
    return std::nullopt;
  return reducedByScan({.dim = running->dim, .reverse = running->reverse});
}

/// The inner levels of the recursion have been lowered already, but are dead.
std::optional<Values> StablehloLowering::asAssociativeScan() {
  std::optional<UnrolledScan> unrolled = UnrolledScan::endingAt(op);
  if (!unrolled)
    return std::nullopt;
  Scan scan = {unrolled->inputs, /*kept=*/{0}, unrolled->dim};
  // JAX reverses the inputs and the results of a reverse scan. The second
  // reversal of the result below cancels JAX's, so neither moves anything.
  scan.reverse = llvm::all_of(scan.inputs, [&](Value input) {
    auto reverse = input.getDefiningOp<stablehlo::ReverseOp>();
    return reverse && reverse.getDimensions() == ArrayRef(scan.dim);
  });
  for (Value &input : scan.inputs)
    input = scan.reverse ? input.getDefiningOp()->getOperand(0) : input;

  auto combine = [&](OpBuilder &inner, ValueRange states) {
    Scalars s(inner, location);
    DenseMap<Value, Value> elements;
    for (auto [slice, place] : unrolled->arguments)
      elements[slice] =
          states[place.first + (place.second ? scan.inputs.size() : 0)];
    std::function<Value(Value)> elementOf = [&](Value tensor) {
      if (Value known = elements.lookup(tensor))
        return known;
      if (TypedAttr constant = findStablehloSplat(tensor))
        return s.constant(constant);
      Operation *source = tensor.getDefiningOp();
      Value element = computeElement(
          s, source, llvm::map_to_vector(source->getOperands(), elementOf));
      return elements[tensor] = element;
    };
    return llvm::map_to_vector(unrolled->combined, elementOf);
  };
  std::optional<Values> results = scanned(scan, combine);
  if (results && scan.reverse)
    results->front() = reversed(results->front(), scan.dim);
  return results;
}

} // namespace tpuc
