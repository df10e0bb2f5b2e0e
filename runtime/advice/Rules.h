#pragma once

/// Each rule looks for one kind of waste. A gain is the time that the change
/// takes off the demands on the chip, as far as that time is exposed; see
/// Demands.h. It assumes that the change itself costs nothing.

#include "runtime/advice/Dataflow.h"
#include "runtime/advice/Findings.h"

namespace tpusim::rules {

using Kernel = ExaminedKernel;
using Scope = Remedy::Scope;
using Way = TensorUse::Way;
using enum Resource;

/// Some rules look at one kernel at a time, and others at the whole run.
using KernelRule = void(const Kernel &, const Dataflow &, Findings &);
using RunRule = void(const Dataflow &, Findings &);

// FusionRules.cpp
KernelRule findStoredScores, findDeclinedFusion, findLayoutCopy;
// ProductRules.cpp
KernelRule findPadding, findExtraPasses;
RunRule findWideFactors, findWideWeights;
// MemoryRules.cpp
KernelRule findSavedActivations;
RunRule findDonations;
// StallRules.cpp
KernelRule findBadBlocks, findExposedCollective, findScalarWork;

} // namespace tpusim::rules
