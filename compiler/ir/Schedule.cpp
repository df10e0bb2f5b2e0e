#include "compiler/ir/Schedule.h"

namespace tpuc {

Schedule Schedule::of(Operation *op) {
  auto given = findAround<kernel::ScheduleAttr>(op, attr::schedule);
  Schedule schedule;
  if (given && given.getFollowsXla())
    schedule = {.makesSecondPasses = false,
                .fusesAttention = false,
                .skipsMaskedBlocks = false,
                .hasDeepPipelines = false,
                .budgetShare = 0.75,
                .stepChargeNs = 500,
                .preloadsOperand = true,
                .foldsTaps = false,
                .shardsSegments = false,
                .overlapsDependentWork = false,
                .plansResidency = false,
                .estimatesBusyTime = false,
                .rewritesIndexing = false,
                .tilesTensors = true,
                .recomputesElements = true,
                .reducesBesideProducts = false,
                .raggedBlockSize = 512,
                .masksRaggedRows = true};
  if (given && given.getObeysDump()) {
    schedule.obeysDump = true;
    schedule.preloadsOperand = false;
    schedule.masksRaggedRows = false;
    schedule.reducesBesideProducts = true;
  }
  if (given && given.getTunedKernels()) {
    schedule.fusesAttention = schedule.skipsMaskedBlocks = true;
    schedule.shardsSegments = schedule.estimatesBusyTime = true;
    schedule.prefetchesInBackground = true;
    schedule.prefetchHosts = 48;
    schedule.raggedBlockSize = 0;
    schedule.masksRaggedRows = false;
  }
  schedule.usesVmemResidency = !given || given.getVmemResidency();
  schedule.skipsMaskedBlocks &= !given || given.getBlockSkipping();
  return schedule;
}

} // namespace tpuc
