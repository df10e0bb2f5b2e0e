#include "runtime/regress/Verdicts.h"
#include "sim/support/Files.h"
#include "tools/tpusim/Commands.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <thread>

namespace tpusim {
namespace {

struct Arguments {
  std::filesystem::path suite, junit, markdown;
  bool update = false;
  unsigned jobs = std::thread::hardware_concurrency();
};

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

void checkPaths(const Arguments &arguments,
                const std::vector<SuiteEntry> &entries,
                const std::filesystem::path &baseline) {
  std::vector<FileUse> inputs = {{"the suite", arguments.suite}}, outputs;
  for (const SuiteEntry &entry : entries)
    inputs.insert(inputs.end(), entry.files.begin(), entry.files.end());
  (arguments.update ? outputs : inputs).push_back({"the baseline", baseline});
  outputs.push_back({"--junit", arguments.junit});
  outputs.push_back({"--markdown", arguments.markdown});
  checkOutputPaths(inputs, outputs);
}

int regress(const Arguments &arguments) {
  std::vector<SuiteEntry> entries = readSuite(arguments.suite);
  auto baselinePath = std::filesystem::path(arguments.suite)
                          .replace_extension(".baseline.json");
  checkPaths(arguments, entries, baselinePath);
  Baseline baseline =
      exists(baselinePath) ? readBaseline(baselinePath) : Baseline();
  std::vector<Measurement> measurements = measure(entries, arguments.jobs);
  std::vector<Verdict> verdicts = judge(entries, measurements, baseline);

  fmt::print("{}", printAsText(verdicts));
  if (arguments.update) {
    writeBaseline(baselinePath, updated(baseline, entries, measurements));
    fmt::print("wrote {}\n", baselinePath.string());
  }
  if (!arguments.junit.empty())
    writeFile(arguments.junit,
              printAsJunit(verdicts, arguments.suite.stem().string(),
                           arguments.update));
  if (!arguments.markdown.empty())
    writeFile(arguments.markdown, printAsMarkdown(verdicts));
  return std::ranges::any_of(verdicts, [&](const Verdict &verdict) {
    return verdict.fails(arguments.update);
  });
}

} // namespace

Command declareRegress(CLI::App &app) {
  auto arguments = std::make_shared<Arguments>();
  app.add_option("SUITE", arguments->suite, "A .toml file")->required();
  app.add_flag("--update", arguments->update,
               "Write SUITE.baseline.json from this run");
  app.add_option("--junit", arguments->junit, "Write the results as JUnit XML");
  app.add_option("--markdown", arguments->markdown,
                 "Write the results as a Markdown table");
  app.add_option("-j,--jobs", arguments->jobs,
                 "Kernels at a time; one for each CPU by default")
      ->check(CLI::PositiveNumber);
  return [arguments] { return regress(*arguments); };
}

} // namespace tpusim
