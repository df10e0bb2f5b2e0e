#pragma once

/// The table of element types. The compiler, the simulator, the readers of
/// tensor files and the Python package all take their facts from it.

#include "tpusim/TensorType.h"

namespace tpusim {

enum class ElementKind : uint8_t { Bool, Signed, Unsigned, Float };

struct ElementTypeInfo {
  ElementType type;
  ElementKind kind;
  int bits;                     ///< The width of an element in memory.
  std::string_view name;        ///< Ours, as in assembly and messages.
  std::string_view mlir;        ///< The name in MLIR, StableHLO and Mosaic.
  std::string_view hlo;         ///< The name in XLA's HLO text.
  std::string_view python;      ///< The dtype's name in NumPy and PyTorch.
  std::string_view npy;         ///< The code in the header of a .npy file.
  std::string_view safetensors; ///< The dtype in a .safetensors file.
};

/// A type's stored number is the index of its row. A name is empty if that file
/// format lacks the type.
// clang-format off
inline constexpr ElementTypeInfo elementTypes[] = {
  {ElementType::Bool,     ElementKind::Bool,      8, "bool",     "i1",       "pred",     "bool",          "b1", "BOOL"},
  {ElementType::I8,       ElementKind::Signed,    8, "i8",       "i8",       "s8",       "int8",          "i1", "I8"},
  {ElementType::I16,      ElementKind::Signed,   16, "i16",      "i16",      "s16",      "int16",         "i2", "I16"},
  {ElementType::I32,      ElementKind::Signed,   32, "i32",      "i32",      "s32",      "int32",         "i4", "I32"},
  {ElementType::I64,      ElementKind::Signed,   64, "i64",      "i64",      "s64",      "int64",         "i8", "I64"},
  {ElementType::U8,       ElementKind::Unsigned,  8, "u8",       "ui8",      "u8",       "uint8",         "u1", "U8"},
  {ElementType::U16,      ElementKind::Unsigned, 16, "u16",      "ui16",     "u16",      "uint16",        "u2", "U16"},
  {ElementType::U32,      ElementKind::Unsigned, 32, "u32",      "ui32",     "u32",      "uint32",        "u4", "U32"},
  {ElementType::U64,      ElementKind::Unsigned, 64, "u64",      "ui64",     "u64",      "uint64",        "u8", "U64"},
  {ElementType::F16,      ElementKind::Float,    16, "f16",      "f16",      "f16",      "float16",       "f2", "F16"},
  {ElementType::BF16,     ElementKind::Float,    16, "bf16",     "bf16",     "bf16",     "bfloat16",      "V2", "BF16"},
  {ElementType::F32,      ElementKind::Float,    32, "f32",      "f32",      "f32",      "float32",       "f4", "F32"},
  {ElementType::F8E4M3FN, ElementKind::Float,     8, "f8E4M3FN", "f8E4M3FN", "f8e4m3fn", "float8_e4m3fn", "V1", "F8_E4M3"},
  {ElementType::F8E5M2,   ElementKind::Float,     8, "f8E5M2",   "f8E5M2",   "f8e5m2",   "float8_e5m2",   "f1", "F8_E5M2"},
  {ElementType::I4,       ElementKind::Signed,    4, "i4",       "i4",       "s4",       "int4",          "",   ""},
  {ElementType::U4,       ElementKind::Unsigned,  4, "u4",       "ui4",      "u4",       "uint4",         "",   ""},
};
// clang-format on

constexpr int elementTypeCount = std::size(elementTypes);

constexpr const ElementTypeInfo &infoOf(ElementType type) {
  return elementTypes[static_cast<size_t>(type)];
}

/// One of the table's columns of names, such as `&ElementTypeInfo::hlo`.
using Notation = std::string_view ElementTypeInfo::*;

std::optional<ElementType> parseElementType(std::string_view name,
                                            Notation notation);
/// The names of all types, with commas between them, for an error message.
std::string listElementTypes(Notation notation);

constexpr bool isFloat(ElementType type) {
  return infoOf(type).kind == ElementKind::Float;
}

constexpr bool isUnsigned(ElementType type) {
  return infoOf(type).kind == ElementKind::Unsigned;
}

/// 64-bit values take two vector registers, and twice the slots.
constexpr bool isWide(ElementType type) { return infoOf(type).bits == 64; }

/// How many elements share a byte.
///
/// The addresses and strides of an instruction count bytes, unless its type is
/// packed. Then they count elements, so byte b starts at b * packingOf(type).
/// In either case, neighbouring elements are `byteSizeOf(type)` apart.
constexpr int64_t packingOf(ElementType type) {
  return infoOf(type).bits < 8 ? 8 / infoOf(type).bits : 1;
}
constexpr bool isPacked(ElementType type) { return packingOf(type) > 1; }

/// The byte that holds the element at an instruction's `address`.
constexpr int64_t byteAddressOf(ElementType type, int64_t address) {
  return isPacked(type) ? address >> 1 : address;
}

/// The room that `count` consecutive elements take.
constexpr int64_t byteSizeOf(ElementType type, int64_t count) {
  return isPacked(type) ? count / 2 + count % 2
                        : count * (infoOf(type).bits / 8);
}

/// The type of a whole byte that holds every value of a packed type. Any other
/// type stays as it is.
constexpr ElementType unpackedTypeOf(ElementType type) {
  if (!isPacked(type))
    return type;
  return isUnsigned(type) ? ElementType::U8 : ElementType::I8;
}

/// The type that a value has in a register: narrow types are widened.
constexpr ElementType registerTypeOf(ElementType type) {
  if (isFloat(type))
    return ElementType::F32;
  if (isWide(type))
    return type;
  return isUnsigned(type) ? ElementType::U32 : ElementType::I32;
}

} // namespace tpusim
