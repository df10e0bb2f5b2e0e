#include "runtime/regress/Verdicts.h"

#include "runtime/regress/Explanation.h"
#include "sim/support/Text.h"

#include <fmt/format.h>

#include <algorithm>

namespace tpusim {

static constexpr std::string_view kindNames[] = {
    "failed", "slower", "no baseline", "faster", "stale", "ok"};

static Verdict judgeOne(const SuiteEntry &entry, const Measurement &measured,
                        const Baseline &baseline) {
  if (!measured.record)
    return {entry.name, Verdict::Failed, measured.failure};
  const Record &after = *measured.record;
  auto stored = baseline.find(entry.name);
  if (stored == baseline.end())
    return {entry.name, Verdict::New,
            groupDigits(after.cycles) + " cycles; --update records it"};

  const Record &before = stored->second;
  double change = slowdown(before, after);
  if (change == 0)
    return {entry.name, Verdict::Same, groupDigits(after.cycles) + " cycles"};
  // The margin keeps a change of exactly the tolerance within it.
  if (std::abs(change) <= entry.tolerance * (1 + 1e-9))
    return {entry.name, Verdict::Same, describeChange(before, after)};
  return {entry.name, change > 0 ? Verdict::Slower : Verdict::Faster,
          fmt::format("{}, with a tolerance of {:g}%",
                      describeChange(before, after), 100 * entry.tolerance),
          explain(before, after)};
}

std::vector<Verdict> judge(const std::vector<SuiteEntry> &entries,
                           const std::vector<Measurement> &measurements,
                           const Baseline &baseline) {
  std::vector<Verdict> verdicts;
  for (size_t i = 0; i < entries.size(); ++i) {
    verdicts.push_back(judgeOne(entries[i], measurements[i], baseline));
    if (const std::optional<Record> &record = measurements[i].record;
        record && record->tokensPerSecond > 0)
      verdicts.back().headline +=
          fmt::format(" ({:.1f} tokens/s)", record->tokensPerSecond);
  }
  for (const auto &[name, record] : baseline)
    if (std::ranges::count(entries, name, &SuiteEntry::name) == 0)
      verdicts.push_back(
          {name, Verdict::Stale, "in the baseline, but not in the suite"});
  return verdicts;
}

static std::string countKinds(const std::vector<Verdict> &verdicts) {
  std::vector<std::string> counts;
  for (size_t kind = 0; kind < std::size(kindNames); ++kind)
    if (auto count = std::ranges::count(verdicts, kind, &Verdict::kind);
        count > 0)
      counts.push_back(fmt::format("{} {}", count, kindNames[kind]));
  return fmt::format("{}", fmt::join(counts, ", "));
}

std::string printAsText(const std::vector<Verdict> &verdicts) {
  std::vector<Verdict> worstLast = verdicts;
  std::ranges::stable_sort(worstLast, std::greater(), &Verdict::kind);
  std::string text;
  for (const Verdict &verdict : worstLast) {
    text += fmt::format("{:11} {}: {}\n", kindNames[verdict.kind],
                        printable(verdict.name), printable(verdict.headline));
    for (const std::string &line : verdict.explanation)
      text += fmt::format("{:14}{}\n", "", printable(line));
  }
  return text + countKinds(verdicts) + "\n";
}

std::string printAsMarkdown(const std::vector<Verdict> &verdicts) {
  std::vector<Verdict> worstFirst = verdicts;
  std::ranges::stable_sort(worstFirst, {}, &Verdict::kind);
  std::string text =
      fmt::format("### Kernel timings: {}\n\n"
                  "| kernel | result | time | why |\n|---|---|---|---|\n",
                  countKinds(verdicts));
  for (const Verdict &verdict : worstFirst) {
    std::vector<std::string> lines;
    std::ranges::transform(verdict.explanation, std::back_inserter(lines),
                           escapeMarkdown);
    text += fmt::format(
        "| {0} | {1}{2}{1} | {3} | {4} |\n", escapeMarkdown(verdict.name),
        verdict.fails(/*updated=*/false) ? "**" : "", kindNames[verdict.kind],
        escapeMarkdown(verdict.headline), fmt::join(lines, "<br>"));
  }
  return text;
}

std::string printAsJunit(const std::vector<Verdict> &verdicts,
                         std::string_view suite, bool updated) {
  std::string cases;
  int tests = 0, failures = 0;
  for (const Verdict &verdict : verdicts) {
    if (verdict.kind == Verdict::Stale)
      continue;
    std::string headline = escapeXml(
        fmt::format("{}: {}", kindNames[verdict.kind], verdict.headline));
    std::string body = headline;
    for (const std::string &line : verdict.explanation)
      body += "\n" + escapeXml(line);
    bool fails = verdict.fails(updated);
    ++tests;
    failures += fails ? 1 : 0;
    cases += fmt::format(
        "    <testcase classname=\"{}\" name=\"{}\">{}</testcase>\n",
        escapeXml(suite), escapeXml(verdict.name),
        fails ? fmt::format("<failure message=\"{}\">{}</failure>", headline,
                            body)
              : fmt::format("<system-out>{}</system-out>", body));
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
      "<testsuites tests=\"{1}\" failures=\"{2}\">\n"
      "  <testsuite name=\"{0}\" tests=\"{1}\" failures=\"{2}\">\n"
      "{3}  </testsuite>\n</testsuites>\n",
      escapeXml(suite), tests, failures, cases);
}

} // namespace tpusim
