#include "runtime/device/DeviceState.h"
#include "runtime/report/Page.h"
#include "runtime/report/Trace.h"
#include "runtime/report/Xprof.h"
#include "sim/support/Errors.h"
#include "sim/support/OutputPaths.h"
#include "sim/target/TargetFile.h"

#include <utility>

namespace tpusim {

void ProfileState::begin(const DeviceState &device,
                         const std::shared_ptr<const Executable> &program) {
  // A launch that failed does not fix the profile's target.
  if (!tally || tally->empty()) {
    target = device.target;
    tally.emplace(*target, Topology());
  }
  isMixed |= !tally->canAdd(program->topology) ||
             (target != device.target &&
              printTarget(*target) != printTarget(*device.target));
  if (isMixed || (trace.path.empty() && html.empty() && xprof.empty()))
    return;
  timelines.resize(target->cores);
  for (Timeline &timeline : timelines)
    timeline.begin(tally->firstRowOf(program), program->kernels.size());
}

Observer *ProfileState::observerOf(size_t core) {
  return !isMixed && core < timelines.size() ? &timelines[core] : nullptr;
}

void ProfileState::add(const LaunchRecord &launch, Cycle cycles) {
  if (isMixed)
    return;
  if (!html.empty() &&
      tally->firstRowOf(launch.program) == code.listingOfLabel.size())
    code.append(KernelCode(*launch.program));
  tally->add(launch);
  for (Timeline &timeline : timelines)
    timeline.keep(cycles);
}

Profile::Profile(Device &profiled, const RunOptions::Trace &trace,
                 const std::filesystem::path &html,
                 const std::filesystem::path &xprof)
    : device(profiled.state), state(std::make_shared<ProfileState>()) {
  if (trace.detail == RunOptions::Trace::Detail::Instructions)
    throw badInput("a profile's trace cannot show instructions; ask one launch "
                   "for such a trace");
  checkOutputPaths({}, {{"the trace", trace.path}, {"the page", html}});
  checkXprofFolder(xprof);
  state->trace = trace;
  state->html = html;
  state->xprof = xprof;
  DeviceState::Turn turn(*device);
  device->profiles.push_back(state);
}

Counters Profile::finish(const std::vector<Advice> &hostAdvice) {
  if (!state)
    throw badInput("the profile is finished already");
  DeviceState::Turn turn(*device);
  std::shared_ptr<ProfileState> ended = std::exchange(state, nullptr);
  if (!ended->tally || ended->tally->empty())
    throw badInput("nothing was launched during the profile");
  if (ended->isMixed)
    throw badInput(
        "the launches of a profile must share one target and topology");

  // The reports need only the kernels' labels, and not the programs' code.
  Executable labelled = {.kernels = ended->tally->labels(),
                         .topology = ended->tally->topology()};
  labelled.cores = ended->target->cores;
  std::vector<std::unique_ptr<Report>> reports;
  if (!ended->trace.path.empty())
    reports.push_back(createTrace(labelled, *ended->target, ended->trace));
  if (!ended->html.empty())
    reports.push_back(createPage(labelled, std::move(ended->code),
                                 *ended->target, ended->html));
  if (!ended->xprof.empty())
    reports.push_back(createXprofRun(labelled, *ended->target, ended->xprof));
  Counters counters = ended->tally->counters();
  counters.advice.insert(counters.advice.begin(), hostAdvice.begin(),
                         hostAdvice.end());
  for (const std::unique_ptr<Report> &report : reports) {
    for (int64_t core = 0; core < labelled.cores; ++core)
      ended->timelines[core].replay(*report->observerOf(0, core),
                                    unitsOf(*ended->target).size());
    report->complete(counters);
  }
  return counters;
}

} // namespace tpusim
