#pragma once

/// Shardings in XLA's own notation, such as `{devices=[2,4]<=[8]}`. HLO text
/// has them, and StableHLO as `mhlo.sharding`. Two steps turn them into
/// Shardy's.

#include "compiler/ir/Machine.h"

namespace tpuc::shard {

/// Moves each sharding where inlining and flattening cannot lose it: onto a
/// `sdy.sharding_constraint` of one array, or into the `sdy.sharding` of the
/// entry's argument or result. Its text stays as it is.
///
/// Shardy's own shardings, which XLA carries among its frontend attributes,
/// are moved in the same way, and take the place of all others.
LogicalResult anchorShardings(ModuleOp module, func::FuncOp entry);

/// Rewrites those texts into Shardy's, with a mesh for each arrangement of
/// devices. `declaredChips` is what the module says that it runs on. With
/// `ignores`, or if all is for one device, they are dropped instead.
///
/// Throws `ShardingError` for any that is neither tiled nor replicated.
void translateHloShardings(ModuleOp module, func::FuncOp entry,
                           int64_t declaredChips, bool ignores);

/// On a constraint in XLA's notation: the dimensions that it leaves open.
constexpr StringLiteral openDimsAttribute = "sdy.open_dims";

} // namespace tpuc::shard
