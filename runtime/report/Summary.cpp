/// The counters as text for a terminal.

#include "runtime/report/Wording.h"
#include "sim/support/Integers.h"
#include "sim/support/Text.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace tpusim {
namespace {

constexpr size_t screenRows = 24, screenColumns = 100;
constexpr size_t leastModules = 5;
/// How many entries each list of the details has.
constexpr size_t detailedModules = 60, detailedKernels = 20,
                 detailedTensors = 15, detailedLines = 12;

/// Drops the middle: a long name's module and operation are at its ends.
std::string fit(std::string_view name, size_t width) {
  std::string text = printable(name);
  if (text.size() <= width)
    return text;
  auto characterAt = [&](size_t byte) {
    while ((static_cast<uint8_t>(text[byte]) & 0xc0) == 0x80)
      --byte;
    return byte;
  };
  size_t tail = width / 2;
  return text.substr(0, characterAt(width - tail - 2)) + ".." +
         text.substr(characterAt(text.size() - tail));
}

/// Breaks lines between words. Each line after the first starts with `indent`.
std::string wrapped(std::string_view raw, std::string_view indent = "  ") {
  std::string text = printable(raw);
  for (size_t start = 0; text.size() - start > screenColumns;) {
    size_t space = text.rfind(' ', start + screenColumns);
    if (space == std::string::npos || space < start + indent.size() + 1)
      space = text.find(' ', start + screenColumns);
    if (space == std::string::npos)
      break;
    text.replace(space, 1, fmt::format("\n{}", indent));
    start = space + 1;
  }
  return text + "\n";
}

std::string percent(int64_t part, int64_t whole) {
  return fmt::format("{:.1f}%",
                     100 * real(part) / real(std::max<int64_t>(whole, 1)));
}

/// The largest shares, as far as they fit on a line.
std::string sharesLine(std::string text,
                       std::vector<std::pair<std::string, int64_t>> parts,
                       int64_t whole) {
  std::ranges::stable_sort(parts, std::greater(),
                           [](const auto &part) { return part.second; });
  text.resize(6, ' ');
  for (const auto &[name, count] : parts)
    if (std::string part = fmt::format("  {} {}", name, percent(count, whole));
        count > 0 && text.size() + part.size() <= screenColumns)
      text += part;
  return text + "\n";
}

std::string heading(const Counters &run) {
  std::string text = fmt::format(
      "{}, {}: {:.3f} us, {} cycles\n",
      printable(run.chips > 1 ? fmt::format("{} x {} ({})", run.chips,
                                            run.target, run.topology)
                              : run.target),
      run.computedValues ? "with values" : "timing-only", run.timeUs,
      groupDigits(run.cycles));
  return text +
         wrapped(fmt::format("Schedule {}: {}.", run.schedule,
                             run.accuracy.question)) +
         wrapped(run.accuracy.statement) + describeBound(run) + "\n";
}

std::string totals(const Counters &run) {
  std::string text;
  if (!run.whatIf.empty()) {
    text += "what if twice as fast:";
    for (const auto &[resource, speedUp] : run.whatIf)
      text += fmt::format("  {} {:.2f}x", resource, speedUp);
    text += "\n";
  }
  text += sharesLine("work", {run.work.begin(), run.work.end()}, run.cycles);
  if (run.phases.size() > 1)
    text += sharesLine("phases", {run.phases.begin(), run.phases.end()},
                       run.cycles);
  text += sharesLine("cycles", run.breakdown.causes(), run.cycles);
  text += fmt::format(
      "MXU     {:.1f}% of peak, {} useful MACs\n"
      "HBM     {:.1f}% of peak, {} read and {} written, where the work needs "
      "{}\n"
      "memory  {} of HBM and {} of VMEM at the most\n"
      "energy  {:.4g} mJ at {:.0f} W, a first-order estimate\n",
      100 * run.mxu.utilization, groupDigits(run.mxu.usefulMacs),
      100 * run.hbm.utilization, spellBytes(run.hbm.readBytes),
      spellBytes(run.hbm.writeBytes), spellBytes(run.hbm.neededBytes),
      spellBytes(run.hbm.peakBytes), spellBytes(run.vmem.peakBytes),
      run.estimates.energyUj / 1e3, run.estimates.powerW);
  if (run.cmem.readBytes + run.cmem.writeBytes > 0)
    text += fmt::format("CMEM    {} read, {} written\n",
                        spellBytes(run.cmem.readBytes),
                        spellBytes(run.cmem.writeBytes));
  if (run.host.peakBytes > 0)
    text += fmt::format(
        "host    {} read, {} written, {} of its memory for each chip\n",
        spellBytes(run.host.readBytes), spellBytes(run.host.writeBytes),
        spellBytes(run.host.peakBytes));
  if (!run.links.empty())
    text += fmt::format(
        "ICI     {:.1f}% of peak on the busiest link, {} sent, {} cycles not "
        "hidden\n",
        100 * std::ranges::max(run.links, {}, &LinkCounters::utilization)
                  .utilization,
        spellBytes(run.iciBytes), groupDigits(run.breakdown.ici));
  if (run.loadCycles > 0)
    text +=
        fmt::format("load    {} cycles more, once, to prepare the weights\n",
                    groupDigits(run.loadCycles));
  for (const std::string &assumption : run.assumptions)
    text += fmt::format("assumed {}\n", printable(assumption));
  return text;
}

/// The longest modules. None is longer than its parent, so they form a tree.
std::string moduleTable(const Counters &run, size_t count) {
  std::vector<size_t> shown(run.modules.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::stable_sort(shown, std::greater(),
                           [&](size_t i) { return run.modules[i].cycles; });
  shown.resize(std::min(shown.size(), count));
  std::ranges::sort(shown);

  constexpr auto row = "{:>6} {:>10} {:>10}  {:40} {}\n";
  std::string text =
      fmt::format(row, "share", "time (us)", "HBM held", "module", "source");
  for (size_t i : shown) {
    const ModuleCounters &module = run.modules[i];
    std::string indent(std::min(2 * module.depth, 12), ' ');
    std::string layers =
        module.count > 1 ? fmt::format(" (x{})", module.count) : "";
    std::string source = describeSource(module.source, module.librarySource);
    text += fmt::format(
        row, percent(module.cycles, run.cycles),
        fmt::format("{:.1f}", run.timeUs * real(module.cycles) /
                                  real(std::max<int64_t>(run.cycles, 1))),
        module.bytesAtPeak > 0 ? spellBytes(module.bytesAtPeak) : "",
        indent + fit(module.name, 40 - indent.size() - layers.size()) + layers,
        fit(source.size() <= 29 ? source : module.source, 29));
  }
  return text;
}

std::string paragraphOf(std::string_view title, const Advice &advice,
                        const Counters &run) {
  std::string place = describeSource(advice.source, advice.librarySource);
  return wrapped(fmt::format(
      "{} {}, to save {}. {} {}", title, place.empty() ? advice.kernel : place,
      describeGain(advice, run), advice.finding, advice.change));
}

std::vector<const KernelCounters *> longestKernels(const Counters &run) {
  std::vector<const KernelCounters *> longest;
  longest.reserve(run.kernels.size());
  for (const KernelCounters &kernel : run.kernels)
    longest.push_back(&kernel);
  std::ranges::stable_sort(longest, std::greater(), &KernelCounters::cycles);
  longest.resize(std::min(longest.size(), detailedKernels));
  return longest;
}

std::string kernelTable(const Counters &run) {
  constexpr auto row = "{:>13} {:>6} {:7} {:8} {:>8}  {:31} {}\n";
  std::string text = fmt::format(row, "cycles", "share", "tier", "bound",
                                 "DMA wait", "kernel", "source");
  int64_t rest = run.cycles;
  for (const KernelCounters *kernel : longestKernels(run)) {
    text += fmt::format(row, groupDigits(kernel->cycles),
                        percent(kernel->cycles, run.cycles), kernel->tier,
                        kernel->roofline.bound,
                        percent(kernel->breakdown.dma, kernel->cycles),
                        fit(kernel->name, 31), fit(kernel->source, 20));
    rest -= kernel->cycles;
  }
  if (run.kernels.size() > detailedKernels)
    text += fmt::format("{:>13} {:>6} in {} more kernels\n", groupDigits(rest),
                        percent(rest, run.cycles),
                        run.kernels.size() - detailedKernels);
  return text;
}

std::string lineTable(const KernelCounters &kernel) {
  std::vector<std::pair<std::string, SourceLine>> lines(kernel.lines.begin(),
                                                        kernel.lines.end());
  std::ranges::stable_sort(lines, std::greater(), [](const auto &line) {
    return line.second.cycles();
  });
  lines.resize(std::min(lines.size(), detailedLines));
  constexpr auto row = "{:>13} {:>7} {:>7} {:>7} {:>7}  {}\n";
  std::string text =
      fmt::format("\nLines of the custom kernel {}, as shares of its time\n",
                  fit(kernel.name, 40)) +
      fmt::format(row, "cycles", "mxu", "vector", "dma", "other", "source");
  for (const auto &[source, line] : lines)
    text += fmt::format(
        row, groupDigits(line.cycles()), percent(line.mxu, kernel.cycles),
        percent(line.vector, kernel.cycles), percent(line.dma, kernel.cycles),
        percent(line.other, kernel.cycles), fit(source, 50));
  return text;
}

/// Tensors of one type that one line has made share a row.
std::string memoryTable(const Counters &run) {
  struct Alike {
    const LiveTensor *first = nullptr;
    int64_t count = 0, bytes = 0;
  };
  std::map<std::string, int64_t> byRole;
  std::map<std::array<std::string_view, 4>, Alike> groups;
  for (const LiveTensor &tensor : run.memory.tensors) {
    byRole[tensor.role] += tensor.bytes;
    Alike &alike = groups
                       .try_emplace({tensor.role, tensor.type, tensor.source,
                                     tensor.phase},
                                    Alike{&tensor})
                       .first->second;
    ++alike.count;
    alike.bytes += tensor.bytes;
  }
  std::vector<Alike> rows;
  rows.reserve(groups.size());
  for (const auto &[key, alike] : groups)
    rows.push_back(alike);
  std::ranges::stable_sort(rows, std::greater(), &Alike::bytes);
  rows.resize(std::min(rows.size(), detailedTensors));

  const PeakMemory &peak = run.memory;
  std::string text =
      wrapped(fmt::format(
          "HBM at its peak of {}, during {} ({})",
          spellBytes(run.hbm.peakBytes),
          peak.module.empty() ? peak.kernel : peak.module,
          peak.source.empty() ? peak.phase : peak.source + ", " + peak.phase)) +
      sharesLine("roles", {byRole.begin(), byRole.end()}, run.hbm.peakBytes);
  constexpr auto row = "{:>10} {:>5}  {:9} {:22} {:29} {}\n";
  text += fmt::format(row, "size", "count", "role", "type", "name or module",
                      "made or first read");
  for (const auto &[tensor, count, bytes] : rows)
    text += fmt::format(
        row, spellBytes(bytes), count, tensor->role, fit(tensor->type, 22),
        fit(tensor->name.empty() ? tensor->module : tensor->name, 29),
        fit(tensor->source, 19));
  return text;
}

} // namespace

std::string Counters::summary() const {
  std::string top = heading(*this) + "\n" + totals(*this) + "\n";
  if (cycles == 0)
    return top;
  std::string next =
      "\n" + (advice.empty()
                  ? wrapped(describeLackOfAdvice(*this))
                  : paragraphOf("Next step:", advice.front(), *this));
  size_t taken = std::ranges::count(top + next, '\n') + 1;
  return top +
         moduleTable(*this,
                     std::max(screenRows, taken + leastModules) - taken) +
         next;
}

std::string Counters::details() const {
  std::string text = heading(*this) + "\n" + totals(*this) + "\n" +
                     moduleTable(*this, detailedModules) + "\n";
  if (advice.empty())
    text += wrapped(describeLackOfAdvice(*this));
  for (size_t i = 0; i < advice.size(); ++i)
    text += paragraphOf(fmt::format("{}. ({})", i + 1, advice[i].kind),
                        advice[i], *this);
  text += "\n" + kernelTable(*this);
  std::vector<std::string_view> listedCodes;
  for (const KernelCounters *kernel : longestKernels(*this))
    if (!kernel->lines.empty() &&
        std::ranges::count(listedCodes, kernel->code) == 0) {
      listedCodes.push_back(kernel->code);
      text += lineTable(*kernel);
    }
  return text + "\n" + memoryTable(*this);
}

} // namespace tpusim
