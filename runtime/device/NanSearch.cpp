#include "runtime/device/NanSearch.h"

#include "runtime/tensors/Matching.h"

namespace tpusim {

std::optional<NanWatch> chooseNanWatch(
    const Topology &topology,
    const std::function<std::vector<Tensor>(NanWatch &)> &resultsUnder) {
  if (topology.chips() == 1)
    return NanWatch{.stops = true};

  NanWatch counting;
  std::vector<Tensor> results = resultsUnder(counting);
  auto changesResults = [&](int64_t replaced) {
    NanWatch watch = {.replaced = replaced};
    return !std::ranges::equal(
        resultsUnder(watch), results,
        [](const Tensor &a, const Tensor &b) { return haveSameValues(a, b); });
  };
  if (counting.seen == 0 || !changesResults(counting.seen))
    return std::nullopt;

  // Padding never reaches a result, so replacing its NaNs changes nothing.
  // Bisect for the longest run of such NaNs. The one after it is real.
  int64_t harmless = 0;
  for (int64_t harmful = counting.seen; harmful - harmless > 1;) {
    int64_t middle = (harmless + harmful) / 2;
    (changesResults(middle) ? harmful : harmless) = middle;
  }
  return NanWatch{.replaced = harmless, .stops = true};
}

} // namespace tpusim
