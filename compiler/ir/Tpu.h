#pragma once

#include "compiler/ir/Upstream.h"
#include "sim/program/Executable.h"

namespace tpuc::tpu {

/// The names of an enumeration's values, in their order.
llvm::ArrayRef<std::string_view> namesOf(tpusim::ElementType);
llvm::ArrayRef<std::string_view> namesOf(tpusim::Space);
llvm::ArrayRef<std::string_view> namesOf(tpusim::AluOp);
llvm::ArrayRef<std::string_view> namesOf(tpusim::Part);
inline llvm::ArrayRef<std::string_view> namesOf(tpusim::Identity /*unused*/) {
  return tpusim::identityNames;
}
llvm::ArrayRef<std::string_view> namesOf(tpusim::Buffer::Role);

template <typename Enum>
llvm::StringRef spell(Enum value) {
  return namesOf(value)[static_cast<size_t>(value)];
}

template <typename Enum>
std::optional<Enum> parseName(mlir::StringAttr name) {
  llvm::ArrayRef<std::string_view> names = namesOf(Enum{});
  const auto *found = llvm::find(names, std::string_view(name.strref()));
  if (found == names.end())
    return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

/// The bits with which a scalar register holds a constant.
int64_t registerBitsOf(mlir::TypedAttr constant);

} // namespace tpuc::tpu

#include "compiler/ir/TpuDialect.h.inc"

#define GET_OP_CLASSES
#include "compiler/ir/TpuOps.h.inc"

namespace tpuc::tpu {

/// The value whose register holds `value`.
inline mlir::Value skipRetypes(mlir::Value value) {
  while (auto retype = value.getDefiningOp<RetypeOp>())
    value = retype.getInput();
  return value;
}

} // namespace tpuc::tpu
