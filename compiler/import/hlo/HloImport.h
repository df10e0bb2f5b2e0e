#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc::hlo {

/// Whether the text is classic HLO rather than MLIR.
bool isHloText(StringRef text, StringRef origin);

/// Gives StableHLO with a function for each computation, not yet verified.
/// Throws `tpusim::Error`.
OwningOpRef<ModuleOp> importText(MLIRContext &context, StringRef text,
                                 StringRef origin);

SmallVector<StringRef> supportedOpcodes();

} // namespace tpuc::hlo
