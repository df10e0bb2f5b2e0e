#pragma once

/// The sentences that the summary and the page share.

#include "tpusim/Counters.h"

namespace tpusim {

/// What bounds the run, and how far it is from the roofline.
std::string describeBound(const Counters &counters);
/// As in "up to 12% of the time".
std::string describeGain(const Advice &advice, const Counters &counters);
/// A line of the user's, and the line in a library that it leads to.
std::string describeSource(const std::string &source,
                           const std::string &librarySource);
/// What to do if there is no advice.
std::string describeLackOfAdvice(const Counters &counters);

} // namespace tpusim
