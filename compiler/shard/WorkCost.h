#pragma once

/// Rough times of StableHLO ops on one chip, for the choices that are made
/// before there are kernels.

#include "compiler/shard/Rules.h"

namespace tpuc::shard {

inline bool isContraction(Operation *op) {
  return isa<stablehlo::DotGeneralOp, stablehlo::ConvolutionOp>(op);
}

/// The cycles of `op`, if its operands and then its results had these shapes.
double workCyclesOf(const Target &target, Operation *op, const Rule &rule,
                    ArrayRef<Shape> shapes);

/// The cycles to read so many bytes from HBM and to write them back.
inline double copyCyclesOf(const Target &target, int64_t bytes) {
  return 2 * static_cast<double>(bytes) / target.sustainedHbmBytesPerCycle();
}

/// The cycles that any kernel waits for its first loads and its last stores.
inline double kernelStartCyclesOf(const Target &target) {
  return target.cyclesOfNs(4 * target.hbm.latencyNs);
}

} // namespace tpuc::shard
