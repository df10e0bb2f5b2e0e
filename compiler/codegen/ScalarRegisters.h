#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Gives each scalar value of a function a slot for as long as it lives, by a
/// linear scan over the structured code. The first slots are registers, and the
/// rest lie in SMEM. Argument i has slot i. A loop's carried value and its
/// result share one. A call overwrites the first `calleeSlots`, so what
/// outlives one lies above those.
class ScalarRegisters {
public:
  /// The registers above these are the emitter's, to stage spills and copies.
  static constexpr int64_t slotRegisters = 160;

  ScalarRegisters(func::FuncOp function, int64_t calleeSlots);

  int64_t slotOf(Value value) const { return slots.at(value); }
  int64_t count() const { return slotCount; }
  int64_t spillBytes() const { return spillAddress(slotCount); }

  static bool isSpilled(int64_t slot) { return slot >= slotRegisters; }
  static int64_t spillAddress(int64_t slot) {
    return 8 * std::max<int64_t>(slot - slotRegisters, 0);
  }

private:
  DenseMap<Value, int64_t> slots;
  int64_t slotCount = 0;
};

} // namespace tpuc
