#pragma once

#include "sim/model/timeline/Launch.h"
#include "tpusim/Tensor.h"

namespace tpusim {

/// The watch under which a run stops at the NaN that `--check-nan` should name.
/// There is none if the run has no such NaN.
///
/// On one chip that is the first NaN. On a pod it is the first that changes a
/// result, since chips also compute on the padding of uneven splits, and the
/// program does not say where that lies.
///
/// `resultsUnder` runs the program under a watch, and returns its outputs.
std::optional<NanWatch> chooseNanWatch(
    const Topology &topology,
    const std::function<std::vector<Tensor>(NanWatch &)> &resultsUnder);

} // namespace tpusim
