#pragma once

#include "compiler/import/mosaic/MosaicKernel.h"

namespace tpuc::mosaic {

/// What the `backend_config` of a `tpu_custom_call` says.
struct KernelConfig {
  /// Mosaic, as bytecode or as text.
  std::string body;
  std::optional<int64_t> vmemLimitBytes;
  /// The numbers of the tensors that must lie in HBM. Results count on from the
  /// operands.
  SmallVector<int64_t> keptInHbm;

  /// Throws for a field that is neither obeyed nor known to be harmless.
  static KernelConfig read(const MosaicOp &call);
};

} // namespace tpuc::mosaic
