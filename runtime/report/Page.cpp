#include "runtime/report/Page.h"

#include "runtime/report/PageData.h"
#include "sim/cost/MatrixUnitSpec.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <deque>
#include <utility>

namespace tpusim {
namespace {

constexpr std::string_view pageTemplate =
#include "runtime/report/Page.inc"
    ;

/// Its memory is bounded however long the run, since it counts busy cycles in a
/// fixed number of bins, which widen as time passes.
class Page final : public Report {
public:
  Page(const Executable &executable, KernelCode code, const Target &target,
       const std::filesystem::path &path)
      : executable(executable), code(std::move(code)), target(target),
        file(path), units(unitsOf(target)), lanes(firstLinkLane() + linkCount) {
  }

  Observer *observerOf(int64_t chip, int64_t core) override {
    return chip == 0 ? &cores.emplace_back(*this, core) : nullptr;
  }

  void complete(const Counters &counters) override {
    nlohmann::json data = pageDataOf(counters, executable, code);
    data["binCycles"] = binCycles;
    data["peakMacsPerCycle"] =
        MatrixUnitSpec(target).peakMacsPerCycle() * counters.chips;
    data["spans"] = spans;
    for (size_t lane = 0; lane < firstLinkLane(); ++lane) {
      std::string name = units[lane % units.size()].name;
      if (executable.cores > 1)
        name += fmt::format(" of core {}", lane / units.size());
      data["lanes"].push_back(
          {{"name", name}, {"busy", lanes[lane].busyCycles}});
    }
    for (int link = 0; link < linkCount; ++link)
      if (hasLink(executable.topology, 0, link))
        data["lanes"].push_back(
            {{"name", "ici " + nameOfLink(executable.topology, 0, link)},
             {"busy", lanes[firstLinkLane() + link].busyCycles}});

    // No text of the model's can close the script element that holds it.
    std::string json;
    for (char c :
         data.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace))
      json += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
    constexpr std::string_view slot = "RUN_DATA";
    size_t at = pageTemplate.find(slot);
    file.write(pageTemplate.substr(0, at));
    file.write(json);
    file.write(pageTemplate.substr(at + slot.size()));
    file.commit();
  }

private:
  static constexpr int64_t binCount = 1024;
  static constexpr size_t maxExactSpans = 20000;

  struct Lane {
    bool busy = false;
    Cycle since = 0;
    std::array<Cycle, binCount> busyCycles{};
  };

  /// Fills one core's lanes. The cores go through the kernels together, so the
  /// page has one row of kernels, which follows the first core.
  struct CoreWatcher final : Observer {
    CoreWatcher(Page &page, size_t core) : page(page), core(core) {}

    void stateChanged(size_t unit, UnitState state, Cycle now) override {
      Lane &lane = page.lanes[core * page.units.size() + unit];
      page.addBusy(lane, lane.busy ? lane.since : now, now);
      lane.since = now;
      lane.busy = state == UnitState::Busy;
    }

    void kernelEntered(size_t label, Cycle now) override {
      if (core == 0)
        page.addSpan(label, now);
    }

    void linkBooked(int link, Cycle from, Cycle to) override {
      page.addBusy(page.lanes[page.firstLinkLane() + link], from, to);
    }

    void finished(Cycle now) override {
      for (size_t unit = 0; unit < page.units.size(); ++unit)
        stateChanged(unit, UnitState::Idle, now);
      if (page.spans.empty())
        kernelEntered(page.executable.kernels.size(), 0);
    }

    Page &page;
    size_t core;
  };

  /// The lanes are those of each core's units, and then those of the links.
  size_t firstLinkLane() const { return executable.cores * units.size(); }

  void addSpan(size_t label, Cycle now) {
    // Beyond the limit, keep only changes that lie at least a bin apart. The
    // page could not show closer ones.
    if (spans.size() < maxExactSpans || now - spans.back().first >= binCycles)
      spans.emplace_back(spans.empty() ? 0 : now, label);
  }

  void addBusy(Lane &lane, Cycle from, Cycle end) {
    while (end > binCycles * binCount)
      widenBins();
    while (from < end) {
      Cycle to = std::min(end, roundUp(from + 1, binCycles));
      lane.busyCycles[from / binCycles] += to - from;
      from = to;
    }
  }

  void widenBins() {
    binCycles *= 2;
    for (Lane &lane : lanes)
      for (int64_t bin = 1; bin < binCount; ++bin)
        lane.busyCycles[bin / 2] += std::exchange(lane.busyCycles[bin], 0);
  }

  const Executable &executable;
  KernelCode code;
  const Target &target;
  AtomicFile file;
  std::vector<Unit> units;
  std::vector<Lane> lanes;
  std::deque<CoreWatcher> cores;
  Cycle binCycles = 1;
  std::vector<std::pair<Cycle, size_t>> spans; ///< Each one's start and label.
};

} // namespace

std::unique_ptr<Report> createPage(const Executable &executable,
                                   KernelCode code, const Target &target,
                                   const std::filesystem::path &path) {
  return std::make_unique<Page>(executable, std::move(code), target, path);
}

} // namespace tpusim
