#include "runtime/regress/Gate.h"

#include "runtime/regress/Verdicts.h"
#include "sim/support/Errors.h"
#include "sim/support/Files.h"

#include <algorithm>

namespace tpusim {
namespace {

/// A kernel that could not be measured keeps its old entry.
Baseline updated(const Baseline &baseline,
                 const std::vector<SuiteEntry> &entries,
                 const std::vector<Measurement> &measurements) {
  Baseline result;
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string &name = entries[i].name;
    if (const std::optional<Record> &record = measurements[i].record)
      result[name] = *record;
    else if (baseline.contains(name))
      result[name] = baseline.at(name);
  }
  return result;
}

void checkPaths(const GateOptions &options,
                const std::vector<SuiteEntry> &entries,
                const std::filesystem::path &baseline) {
  std::vector<FileUse> inputs = {{"the suite", options.suite}}, outputs;
  for (const SuiteEntry &entry : entries)
    inputs.insert(inputs.end(), entry.files.begin(), entry.files.end());
  (options.update ? outputs : inputs).push_back({"the baseline", baseline});
  outputs.push_back({"--junit", options.junit});
  outputs.push_back({"--markdown", options.markdown});
  checkOutputPaths(inputs, outputs);
}

} // namespace

bool runGate(const GateOptions &options) {
  std::vector<SuiteEntry> entries = readSuite(options.suite);
  auto baselinePath =
      std::filesystem::path(options.suite).replace_extension(".baseline.json");
  checkPaths(options, entries, baselinePath);
  Baseline baseline =
      exists(baselinePath) ? readBaseline(baselinePath) : Baseline();
  std::vector<Measurement> measurements = measure(entries, options.jobs);
  std::vector<Verdict> verdicts = judge(entries, measurements, baseline);

  fmt::print("{}", printAsText(verdicts));
  if (options.update) {
    writeBaseline(baselinePath, updated(baseline, entries, measurements));
    fmt::print("wrote {}\n", baselinePath.string());
  }
  if (!options.junit.empty())
    writeFile(
        options.junit,
        printAsJunit(verdicts, options.suite.stem().string(), options.update));
  if (!options.markdown.empty())
    writeFile(options.markdown, printAsMarkdown(verdicts));
  return std::ranges::none_of(verdicts, [&](const Verdict &verdict) {
    return verdict.fails(options.update);
  });
}

} // namespace tpusim
