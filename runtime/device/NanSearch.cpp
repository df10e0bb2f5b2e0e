#include "runtime/device/NanSearch.h"

#include "runtime/device/Pod.h"

namespace tpusim {

static bool haveSameBytes(const Tensor &a, const Tensor &b) {
  return std::ranges::equal(a.bytes(), b.bytes());
}

std::optional<NanWatch> chooseNanWatch(const Executable &executable,
                                       const Target &target,
                                       const NamedTensors &inputs,
                                       const RunOptions &options) {
  if (executable.topology.chips() == 1)
    return NanWatch{.stops = true};

  auto resultsUnder = [&](NanWatch &watch) {
    Pod pod(executable, target, inputs, /*computeValues=*/true,
            /*folds=*/false);
    if (executable.loadEntry)
      pod.launch(/*atLoad=*/true, {}, options, &watch);
    pod.launch(/*atLoad=*/false, {}, options, &watch);
    return pod.outputs();
  };
  NanWatch counting;
  std::vector<Tensor> results = resultsUnder(counting);
  auto changesResults = [&](int64_t replaced) {
    NanWatch watch = {.replaced = replaced};
    return !std::ranges::equal(resultsUnder(watch), results, haveSameBytes);
  };
  if (counting.seen == 0 || !changesResults(counting.seen))
    return std::nullopt;

  // Padding never reaches a result, so to replace its NaNs changes nothing.
  // Bisection finds the most NaNs of which that holds, and the next is real.
  int64_t harmless = 0;
  for (int64_t harmful = counting.seen; harmful - harmless > 1;) {
    int64_t middle = (harmless + harmful) / 2;
    (changesResults(middle) ? harmful : harmless) = middle;
  }
  return NanWatch{.replaced = harmless, .stops = true};
}

} // namespace tpusim
