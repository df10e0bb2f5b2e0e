#pragma once

#include "runtime/analysis/Rows.h"

namespace tpusim {

/// Adds up the kernels that ran by the modules or name scopes that they come
/// from. `live` are the tensors at the peak of HBM.
///
/// Numbered siblings whose products have the same shapes and source lines are
/// equal layers, and become one node. A module's own kernels are its leaves,
/// grouped by their kind of work and their source line, and a custom kernel has
/// its lines below it. A node with one child is joined with it:
///
///   model.layers.0.mlp.up      model.layers.0-1
///   model.layers.0.attn          mlp.up
///   model.layers.1.mlp.up        attn
///   model.layers.1.attn
std::vector<ModuleCounters> buildModuleTree(std::span<const KernelRow> kernels,
                                            std::span<const LiveTensor> live);

} // namespace tpusim
