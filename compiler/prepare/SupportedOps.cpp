#include "compiler/prepare/SupportedOps.h"

#include "compiler/import/hlo/HloImport.h"
#include "compiler/import/mosaic/MosaicTranslator.h"
#include "compiler/import/stablehlo/SupportedAttributes.h"

namespace tpuc {
namespace {

struct Support {
  StringRef dialect;
  enum { AllBut, Only } rule;
  StringRef ops; ///< Separated by spaces.
};

// clang-format off
constexpr Support table[] = {
  {"stablehlo", Support::AllBut, ""},
  {"chlo", Support::AllBut, ""},
  {"sdy", Support::AllBut, ""},
  {"linalg", Support::AllBut, ""},
  {"tensor", Support::AllBut, ""},
  {"arith", Support::AllBut, "scaling_extf scaling_truncf"},
  {"math", Support::AllBut, ""},
  {"scf", Support::AllBut, ""},
  {"affine", Support::Only, "apply for if load max min parallel store yield"},
  {"memref", Support::Only, "alloc alloca cast collapse_shape copy dealloc dim "
                            "expand_shape get_global global load store subview"},
  {"bufferization", Support::Only, "alloc_tensor materialize_in_destination "
                                   "to_buffer to_tensor"},
  {"func", Support::Only, "call func return"},
  {"cf", Support::Only, "assert"},
  {"ml_program", Support::Only, "global"},
};
// clang-format on

} // namespace

bool isSupported(OperationName name) {
  const Support *row = llvm::find_if(table, [&](const Support &support) {
    return support.dialect == name.getDialectNamespace();
  });
  return row != std::end(table) &&
         isAmong(name.stripDialect(), row->ops) == (row->rule == Support::Only);
}

std::string describeSupportedOps(MLIRContext &context) {
  std::string text =
      "# Supported operations\n\n"
      "This page is the output of `tpu-opt --supported-ops`. [Model "
      "formats](models.md) gives the types\nand the limits. Any other "
      "operation is refused with its name and source line.\n\n"
      "| source | operations |\n|---|---|\n";
  auto addRow = [&](StringRef source, SmallVector<StringRef> names) {
    llvm::sort(names);
    text +=
        ("| " + source + " | `" + llvm::join(names, "`, `") + "` |\n").str();
  };
  for (const Support &row : table) {
    SmallVector<StringRef> names;
    for (RegisteredOperationName name : context.getRegisteredOperations())
      if (name.getDialectNamespace() == row.dialect && isSupported(name))
        names.push_back(name.stripDialect());
    addRow(row.dialect, names);
  }
  addRow("HLO", hlo::supportedOpcodes());
  addRow("custom calls", supportedCustomCalls());
  addRow("Mosaic, with arith and math", mosaic::MosaicTranslator::operations());
  return text;
}

} // namespace tpuc
