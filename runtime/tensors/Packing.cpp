#include "runtime/tensors/Packing.h"

#include "sim/support/ElementTypes.h"
#include "sim/support/Errors.h"
#include "sim/support/PackedElements.h"

namespace tpusim {

static int leastOf(ElementType packed) { return isUnsigned(packed) ? 0 : -8; }

Tensor unpack(const Tensor &tensor) {
  ElementType element = tensor.type().element;
  if (!isPacked(element))
    return tensor;
  TensorType type = {unpackedTypeOf(element), tensor.type().shape};
  std::vector<int8_t> values(type.byteSize());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    auto bits = static_cast<int>(readPacked(tensor.bytes().data(), i));
    values[i] =
        static_cast<int8_t>(bits < leastOf(element) + 16 ? bits : bits - 16);
  }
  return Tensor::copyOf(type, values);
}

bool standsForPacked(const TensorType &given, const TensorType &wanted) {
  if (!isPacked(wanted.element))
    return false;
  if (given.shape == wanted.shape)
    return given.element == unpackedTypeOf(wanted.element);
  std::vector<int64_t> halved = wanted.shape;
  if (halved.empty() || halved.back() % 2 != 0)
    return false;
  halved.back() /= 2;
  return given.shape == halved &&
         (given.element == ElementType::U8 || given.element == ElementType::I8);
}

Tensor pack(const Tensor &given, const TensorType &wanted) {
  if (given.type().shape != wanted.shape)
    return {wanted, given.bytes(), given.owner()};
  std::vector<std::byte> bytes(wanted.byteSize());
  int least = leastOf(wanted.element);
  for (int64_t i = 0; i < std::ssize(given.bytes()); ++i) {
    std::byte stored = given.bytes()[i];
    int value = isUnsigned(wanted.element) ? int{static_cast<uint8_t>(stored)}
                                           : int{static_cast<int8_t>(stored)};
    if (value < least || value > least + 15)
      throw badInput("element {} is {}, but {} holds only {} to {}", i, value,
                     nameOf(wanted.element), least, least + 15);
    writePacked(bytes.data(), i, stored);
  }
  return Tensor::copyOf(wanted, bytes);
}

} // namespace tpusim
