#include "runtime/advice/Advisor.h"

#include "runtime/advice/Rules.h"

namespace tpusim {

std::vector<Advice> advise(std::span<const ExaminedKernel> kernels,
                           std::span<const TensorRow> tensors,
                           const Counters &run, const Target &target) {
  using namespace rules;
  Dataflow flow(kernels, tensors, run, target);
  Findings findings;
  for (const ExaminedKernel &kernel : kernels)
    for (KernelRule *rule :
         {findStoredScores, findDeclinedFusion, findLayoutCopy, findPadding,
          findExtraPasses, findSavedActivations, findBadBlocks,
          findExposedCollective, findScalarWork})
      rule(kernel, flow, findings);
  for (RunRule *rule : {findWideFactors, findWideWeights, findDonations})
    rule(flow, findings);
  return std::move(findings).ranked(run);
}

} // namespace tpusim
