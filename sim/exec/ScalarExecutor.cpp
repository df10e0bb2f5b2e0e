#include "sim/exec/ScalarExecutor.h"

#include "sim/exec/Arithmetic.h"
#include "sim/support/PackedElements.h"

#include <utility>

// Declared here because sleef.h depends on the flags of the whole file.
#define DECLARE_UNARY(op, name, accuracy)                                      \
  extern "C" float Sleef_cinz_##name##1_##accuracy##purec(float);
#define DECLARE_BINARY(op, name, accuracy)                                     \
  extern "C" float Sleef_cinz_##name##1_##accuracy##purec(float, float);
TPUSIM_UNARY_SLEEF_FUNCTIONS(DECLARE_UNARY)
TPUSIM_BINARY_SLEEF_FUNCTIONS(DECLARE_BINARY)

namespace tpusim {

float computeSleefFunction(AluOp op, float a, float b) {
#define CALL_UNARY(op, name, accuracy)                                         \
  case AluOp::op:                                                              \
    return passingOnNan(Sleef_cinz_##name##1_##accuracy##purec(a), a, a);
#define CALL_BINARY(op, name, accuracy)                                        \
  case AluOp::op:                                                              \
    return passingOnNan(Sleef_cinz_##name##1_##accuracy##purec(a, b), a, b);
  switch (op) {
    TPUSIM_UNARY_SLEEF_FUNCTIONS(CALL_UNARY)
    TPUSIM_BINARY_SLEEF_FUNCTIONS(CALL_BINARY)
  default:
    __builtin_unreachable();
  }
}

template <typename Function, typename R, typename... Args>
static ScalarFunction onBits(R (* /*signature*/)(Args...)) {
  return [](int64_t a, int64_t b, int64_t c) {
    std::array operands = {a, b, c};
    return [&]<size_t... Index>(std::index_sequence<Index...>) {
      return toBits(Function()(fromBits<Args>(operands[Index])...));
    }(std::index_sequence_for<Args...>());
  };
}

ScalarFunction scalarFunctionOf(const TypedAluOp &alu) {
#define RETURN_FUNCTION(op, name, accuracy)                                    \
  case AluOp::op:                                                              \
    return [](int64_t a, int64_t b, int64_t) {                                 \
      return toBits(computeSleefFunction(AluOp::op, fromBits<float>(a),        \
                                         fromBits<float>(b)));                 \
    };
  switch (alu.op) {
    TPUSIM_UNARY_SLEEF_FUNCTIONS(RETURN_FUNCTION)
    TPUSIM_BINARY_SLEEF_FUNCTIONS(RETURN_FUNCTION)
  default:
    break;
  }
  ScalarFunction result = nullptr;
  visitAlu(alu, [&]<typename Function>(Function function) {
    result = onBits<Function>(+function);
  });
  return result;
}

int64_t computeScalar(const TypedAluOp &alu,
                      const std::array<int64_t, 3> &operands) {
  return scalarFunctionOf(alu)(operands[0], operands[1], operands[2]);
}

int64_t loadScalar(ElementType type, const std::byte *address) {
  return visitStorage(type, [&]<typename Stored>(Stored) {
    return toBits(widen(readAt<Stored>(address)));
  });
}

int64_t loadScalarAt(ElementType type, const std::byte *bytes,
                     int64_t address) {
  if (!isPacked(type))
    return loadScalar(type, bytes);
  std::byte element = readPacked(bytes, address & 1);
  return loadScalar(type, &element);
}

void storeScalar(ElementType type, std::byte *address, int64_t value) {
  visitStorage(type, [&]<typename Stored>(Stored) {
    writeAt(address, narrow<Stored>(fromBits<RegisterOf<Stored>>(value)));
  });
}

bool containsNan(ElementType type, std::span<const std::byte> elements) {
  if (!isFloat(type))
    return false;
  return visitStorage(type, [&]<typename Stored>(Stored) {
    bool found = false;
    for (size_t at = 0; at + sizeof(Stored) <= elements.size();
         at += sizeof(Stored))
      found |= __builtin_isnan(
          static_cast<float>(widen(readAt<Stored>(&elements[at]))));
    return found;
  });
}

void replaceNanByOne(ElementType type, std::span<std::byte> elements) {
  size_t bytes = byteSizeOf(type);
  for (size_t at = 0; at + bytes <= elements.size(); at += bytes)
    if (containsNan(type, elements.subspan(at, bytes)))
      storeScalar(type, &elements[at], toBits(1.0F));
}

} // namespace tpusim
