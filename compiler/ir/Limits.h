#pragma once

/// Limits on a model that more than one stage enforces. Each is far above what
/// any real model needs. docs/compatibility.md states them.

#include <cstdint>

namespace tpuc {

/// For brackets, calls and regions. It is far below what overflows a stack.
constexpr int64_t maxNesting = 200;
/// A call counts as one too, since inlining it takes time.
constexpr int64_t maxInlinedOps = 5'000'000;
/// The bodies of loops and branches, each of which is compiled as a graph.
constexpr int64_t maxControlBodies = 20'000;

} // namespace tpuc
