#include "compiler/ir/Tpu.h"

#include "compiler/ir/TpuDialect.cpp.inc"

#define GET_OP_CLASSES
#include "compiler/ir/TpuOps.cpp.inc"

namespace tpuc::tpu {

using namespace mlir;

void TpuDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "compiler/ir/TpuOps.cpp.inc"
      >();
}

Attribute TpuDialect::parseAttribute(DialectAsmParser &parser,
                                     Type /*type*/) const {
  return parser.getBuilder().getStringAttr(parser.getFullSymbolSpec());
}

Type TpuDialect::parseType(DialectAsmParser &parser) const {
  if (parser.getFullSymbolSpec().ends_with("semaphore"))
    return parser.getBuilder().getI32Type();
  parser.emitError(parser.getNameLoc(), "unsupported type !tpu.")
      << parser.getFullSymbolSpec();
  return {};
}

ArrayRef<std::string_view> namesOf(tpusim::ElementType /*unused*/) {
  static const auto names = llvm::map_to_vector(
      tpusim::elementTypes, std::mem_fn(&tpusim::ElementTypeInfo::name));
  return names;
}

ArrayRef<std::string_view> namesOf(tpusim::AluOp /*unused*/) {
  static const auto names = llvm::map_to_vector(
      tpusim::aluOps(), [](const tpusim::AluOpInfo &op) { return op.name; });
  return names;
}

ArrayRef<std::string_view> namesOf(tpusim::Space /*unused*/) {
  return tpusim::spaceNames;
}

ArrayRef<std::string_view> namesOf(tpusim::Part /*unused*/) {
  return tpusim::partNames;
}

ArrayRef<std::string_view> namesOf(tpusim::Buffer::Role /*unused*/) {
  return tpusim::roleNames;
}

int64_t registerBitsOf(TypedAttr constant) {
  if (auto real = dyn_cast<FloatAttr>(constant))
    return std::bit_cast<uint32_t>(real.getValue().convertToFloat());
  APInt value = cast<IntegerAttr>(constant).getValue();
  return value.getBitWidth() == 1 ? value.isOne() : value.getSExtValue();
}

} // namespace tpuc::tpu
