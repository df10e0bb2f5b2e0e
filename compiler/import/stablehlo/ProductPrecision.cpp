#include "compiler/import/stablehlo/ProductPrecision.h"

#include "compiler/import/stablehlo/StablehloElements.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc {

/// The number of MXU passes that gives the full precision of f32.
static constexpr int64_t allPasses = 6;

/// Whether converting an operand to the result's type changes no result. Sums
/// of integers wrap, so they may as well be narrowed first.
static bool canConvertFirst(Type operand, Type result) {
  if (!isa<FloatType>(result))
    return !isa<FloatType>(operand);
  return operand == result || result.isF32() ||
         (operand.getIntOrFloatBitWidth() <= 8 &&
          result.getIntOrFloatBitWidth() > 8);
}

int64_t passesAskedBy(Operation *op) {
  auto precisions = op->getAttrOfType<ArrayAttr>("precision_config");
  int64_t passes = 1;
  for (Attribute entry :
       precisions ? precisions.getValue() : ArrayRef<Attribute>())
    if (auto choice = dyn_cast<stablehlo::ChoiceAttr>(entry))
      passes = std::max(passes, llvm::StringSwitch<int64_t>(choice.getValue())
                                    .Case("HIGH", 3)
                                    .Case("HIGHEST", allPasses)
                                    .Default(1));
  return passes;
}

/// Applies a dot's `algorithm` to `precision`. A supported algorithm is either
/// one product of operands that are rounded first, or 3 or 6 products of their
/// bf16 terms, which correspond to the MXU's passes.
static LogicalResult follow(stablehlo::RecordAttr algorithm,
                            ProductPrecision &precision) {
  auto typeOf = [&](StringRef field) {
    auto type = algorithm.getFields().getAs<TypeAttr>(field);
    return type ? type.getValue() : NoneType::get(algorithm.getContext());
  };
  std::array types = {typeOf("lhs_precision_type"),
                      typeOf("rhs_precision_type")};
  Type sum = typeOf("accumulation_type");
  int64_t products = algorithm.number("num_primitive_operations");
  int64_t components = std::max(algorithm.number("lhs_component_count"),
                                algorithm.number("rhs_component_count"));
  if (products == 3 || products == allPasses) {
    precision.sumType = sum;
    precision.passes = products;
    return success(types[0].isBF16() && types[1].isBF16() && sum.isF32() &&
                   components <= (products == 3 ? 2 : 3));
  }
  auto isKnown = [&](Type type) {
    return sum.isF32() ? type.isTF32() ||
                             (isa<FloatType>(type) && findElementType(type))
                       : type == sum && (sum.isBF16() || sum.isF16());
  };
  precision.roundedTypes = types;
  precision.sumType = sum;
  precision.passes = allPasses; // Operands of bf16 take one all the same.
  return success(products == 1 && components <= 1 &&
                 llvm::all_of(types, isKnown));
}

FailureOr<ProductPrecision> ProductPrecision::of(Operation *op) {
  ProductPrecision precision;
  precision.operandTypes = {getElementTypeOrSelf(op->getOperand(0)),
                            getElementTypeOrSelf(op->getOperand(1))};
  if (auto algorithm = op->getAttrOfType<stablehlo::RecordAttr>("algorithm")) {
    if (succeeded(follow(algorithm, precision)))
      return precision;
    return op->emitOpError("has an unsupported algorithm, ")
           << algorithm
           << "; the MXU does one product of fp8, bf16, f16, tf32 or f32, or 3 "
              "or 6 "
              "products of bf16";
  }
  Type result = getElementTypeOrSelf(op->getResult(0));
  precision.sumType =
      llvm::all_of(precision.operandTypes,
                   [&](Type type) { return canConvertFirst(type, result); })
          ? result
          : Float32Type::get(op->getContext());
  if (passesAskedBy(op) > precisionPassesOf(op))
    precision.passes = passesAskedBy(op);
  return precision;
}

Value ProductPrecision::factor(const Scalars &s, size_t operand,
                               Value element) const {
  Type type = operandTypes[operand], rounded = roundedTypes[operand];
  if (rounded) {
    // The machine has no tf32, which is f32 with 10 bits of mantissa.
    Type stored = rounded.isTF32() ? s.builder.getF32Type() : rounded;
    element = convertElement(s, element, std::exchange(type, stored), stored);
    if (rounded.isTF32())
      element = reducePrecision(s, element, 8, 10);
  }
  return convertElement(s, element, type, sumType);
}

} // namespace tpuc
