#pragma once

/// The compiler as tools see it, without MLIR's headers. Failures are thrown as
/// `tpusim::Error`, but never through MLIR's frames.

#include "sim/arch/Executable.h"

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace tpuc {

struct Options {
  tpusim::Target target;
  /// MXU passes for a product of f32 values: 1, 3 or 6.
  int matmulPasses = 1;
  bool fusion = true;
  bool blockwiseAttention = true;
  bool vmemResidency = true;
  bool forceScalar = false;
  /// Verifies the IR after every pass, not only at the ends.
  bool verifyEach = false;
};

/// Where in the pipeline to stop and print.
enum class Stage { Stablehlo, Linalg, Kernels, Tpu };

/// `source` is StableHLO or linalg, as text or bytecode; `origin` names it.
tpusim::Executable compile(std::string_view source, std::string_view origin,
                           const Options &options);
std::string compileToText(std::string_view source, std::string_view origin,
                          const Options &options, Stage stage);

void registerDialects(mlir::DialectRegistry &registry);
void registerPasses();

} // namespace tpuc
