#include "compiler/analysis/BitSources.h"

#include "compiler/analysis/IntegerRanges.h"

namespace tpuc {
namespace {

/// For each bit of a value, from the least significant on, the number of the
/// input's bit that it equals, or one of the three below. It is empty if
/// nothing is known.
using Bits = SmallVector<int, 32>;
constexpr int zero = -1, one = -2, unknown = -3;

Bits bitsOf(const APInt &number) {
  Bits bits;
  for (unsigned bit = 0; bit < number.getBitWidth(); ++bit)
    bits.push_back(number[bit] ? one : zero);
  return bits;
}

std::optional<APInt> numberOf(const Bits &bits) {
  APInt number(bits.size(), 0);
  for (auto [position, bit] : llvm::enumerate(bits)) {
    if (bit != zero && bit != one)
      return std::nullopt;
    number.setBitVal(position, bit == one);
  }
  return number;
}

/// Evaluates a body at one index of one iteration dimension.
class BitTracer {
public:
  BitTracer(BlockArgument input, unsigned iterDim, int64_t index)
      : input(input), iterDim(iterDim), index(index) {}

  Bits trace(Value value) {
    if (!value.getType().isIntOrIndex())
      return {};
    if (!traced.contains(value)) {
      Bits bits = compute(value);
      traced[value] = bits;
    }
    return traced[value];
  }

private:
  Bits compute(Value value) {
    APInt constant;
    if (matchPattern(value, m_ConstantInt(&constant)))
      return bitsOf(constant);
    if (value == input)
      return llvm::to_vector<32>(
          llvm::seq(static_cast<int>(widthOf(value.getType()))));
    Operation *op = value.getDefiningOp();
    if (auto position = dyn_cast_or_null<linalg::IndexOp>(op))
      return position.getDim() == iterDim ? bitsOf(APInt(64, index)) : Bits();
    if (!op || !isa<arith::ArithDialect>(op->getDialect()) ||
        op->getNumResults() != 1)
      return {};

    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return trace(operand); });
    if (llvm::any_of(operands, [](const Bits &bits) { return bits.empty(); }))
      return {};
    if (Bits folded = fold(op, operands); !folded.empty())
      return folded;
    return follow(op, operands, widthOf(value.getType()));
  }

  /// Leaves arithmetic on known numbers to MLIR.
  static Bits fold(Operation *op, ArrayRef<Bits> operands) {
    SmallVector<Attribute> constants;
    for (auto [bits, type] : llvm::zip(operands, op->getOperandTypes())) {
      std::optional<APInt> number = numberOf(bits);
      if (!number)
        return {};
      constants.push_back(IntegerAttr::get(type, *number));
    }
    SmallVector<OpFoldResult> results;
    if (failed(op->fold(constants, results)) || results.empty())
      return {};
    if (auto same = dyn_cast<Value>(results[0])) {
      auto position = llvm::find(op->getOperands(), same);
      return position == op->operand_end()
                 ? Bits()
                 : operands[position - op->operand_begin()];
    }
    auto number = dyn_cast<IntegerAttr>(cast<Attribute>(results[0]));
    return number ? bitsOf(number.getValue()) : Bits();
  }

  static Bits follow(Operation *op, ArrayRef<Bits> operands, unsigned width) {
    Bits bits = operands[0];
    if (isa<arith::ExtUIOp, arith::ExtSIOp, arith::TruncIOp, arith::BitcastOp>(
            op)) {
      bits.resize(width, isa<arith::ExtSIOp>(op) ? operands[0].back() : zero);
      return bits;
    }
    if (isa<arith::SelectOp>(op) && numberOf(bits))
      return operands[bits[0] == one ? 1 : 2];
    if (isa<arith::AndIOp>(op)) {
      for (auto [a, b] : llvm::zip(bits, operands[1]))
        a = a == one || b == zero ? b : b == one || a == zero ? a : unknown;
      return bits;
    }
    std::optional<APInt> amount =
        isa<arith::ShLIOp, arith::ShRUIOp, arith::ShRSIOp>(op)
            ? numberOf(operands[1])
            : std::nullopt;
    if (!amount || amount->uge(width))
      return {};
    size_t count = amount->getZExtValue();
    if (isa<arith::ShLIOp>(op))
      bits.insert(bits.begin(), count, zero);
    else
      bits.erase(bits.begin(), bits.begin() + count);
    bits.resize(width, isa<arith::ShRSIOp>(op) ? operands[0].back() : zero);
    return bits;
  }

  BlockArgument input;
  unsigned iterDim;
  int64_t index;
  DenseMap<Value, Bits> traced;
};

/// The bits of a value that is the field `number`.
Bits bitsOfField(int64_t number, bool isSigned, size_t width) {
  auto lowest = static_cast<int>(4 * number);
  Bits bits = {lowest, lowest + 1, lowest + 2, lowest + 3};
  bits.resize(width, isSigned ? lowest + 3 : zero);
  return bits;
}

} // namespace

std::optional<Field> Field::of(Value value, BlockArgument input,
                               unsigned iterDim, int64_t extent) {
  Field field;
  for (int64_t index = 0; index < extent; ++index) {
    Bits bits = BitTracer(input, iterDim, index).trace(value);
    if (bits.size() < 4 || bits[0] < 0 || value.getType().isIndex())
      return std::nullopt;
    if (index == 0)
      field = {.first = bits[0] / 4, .isSigned = bits.back() != zero};
    if (index == 1)
      field.step = bits[0] / 4 - field.first;
    if (bits != bitsOfField(field.first + index * field.step, field.isSigned,
                            bits.size()))
      return std::nullopt;
  }
  return field;
}

} // namespace tpuc
