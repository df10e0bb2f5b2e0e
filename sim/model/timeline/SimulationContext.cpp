#include "sim/model/timeline/SimulationContext.h"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <pthread.h>
#include <utility>

#if __has_feature(address_sanitizer)
#include <sanitizer/common_interface_defs.h>
#endif

/// libsystemc needs this symbol for its own `main`, which must never replace a
/// program's: that would happen silently, in the wrong link order.
extern "C" [[gnu::weak]] int sc_main(int /*argc*/, char * /*argv*/[]) {
  std::fputs("tpusim: SystemC's main was linked in place of ours\n", stderr);
  std::abort();
}

namespace tpusim {

namespace {

/// Who has SystemC's global scheduler. A forked child has only the thread that
/// forked, so it must not inherit a scheduler that another thread is changing.
/// A fork therefore waits until the owner is paused, and the child drops that
/// run.
struct Scheduler {
  /// Held for the life of a context.
  std::mutex ownership;
  /// Held by the owner, except while it is paused.
  std::mutex activity;
  /// Held while waiting for `activity`, so that a fork gets it at the first
  /// pause, though the owner asks for it again at once.
  std::mutex queue;
  /// What SystemC pointed to before the owner came.
  sc_core::sc_simcontext *previous = nullptr, *previousDefault = nullptr;
  bool hasContext = false;
};

Scheduler scheduler;
thread_local bool isOwner = false;

void becomeActive() {
  std::scoped_lock queued(scheduler.queue);
  scheduler.activity.lock();
}

void restorePreviousContext() {
  if (!std::exchange(scheduler.hasContext, false))
    return;
  sc_core::sc_curr_simcontext = scheduler.previous;
  sc_core::sc_default_global_context = scheduler.previousDefault;
}

void beforeFork() {
  if (!isOwner)
    becomeActive();
}

void afterForkInParent() {
  if (!isOwner)
    scheduler.activity.unlock();
}

void afterForkInChild() {
  if (isOwner)
    return;
  restorePreviousContext();
  std::construct_at(&scheduler);
}

[[maybe_unused]] const int forkHandlers =
    pthread_atfork(beforeFork, afterForkInParent, afterForkInChild);

} // namespace

SimulationContext::Turn::Turn() {
  scheduler.ownership.lock();
  becomeActive();
  isOwner = true;
  scheduler.previous = sc_core::sc_curr_simcontext;
  scheduler.previousDefault = sc_core::sc_default_global_context;
  scheduler.hasContext = true;
}

SimulationContext::Turn::~Turn() {
  restorePreviousContext();
  isOwner = false;
  scheduler.activity.unlock();
  scheduler.ownership.unlock();
}

SimulationContext::Pause::Pause() { scheduler.activity.unlock(); }

SimulationContext::Pause::~Pause() { becomeActive(); }

SimulationContext::SimulationContext()
    : context(std::make_unique<sc_core::sc_simcontext>()) {
  sc_core::sc_curr_simcontext = context.get();
  sc_core::sc_default_global_context = context.get();
}

void SimulationContext::advance(const sc_core::sc_time &duration) {
  sc_core::sc_start(duration);
#if __has_feature(address_sanitizer)
  // SystemC 2.3.4 tells ASan that the stack it returns to is empty, after which
  // ASan reports false leaks, and false overflows once anything is thrown.
  static thread_local const auto stack = [] {
    std::pair<void *, size_t> bounds;
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &bounds.first, &bounds.second);
    pthread_attr_destroy(&attributes);
    return bounds;
  }();
  __sanitizer_start_switch_fiber(nullptr, stack.first, stack.second);
  __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
#endif
}

static void killOthers(const std::vector<sc_core::sc_object *> &objects) {
  // A copy, since a killed process leaves its parent's list.
  for (sc_core::sc_object *object : std::vector(objects)) {
    sc_core::sc_process_handle process(object);
    if (!process.valid())
      killOthers(object->get_child_objects());
    else if (process != sc_core::sc_get_current_process_handle())
      process.kill();
  }
}

SimulationContext::~SimulationContext() {
  // A process is freed only when it ends, and only a process can end it.
  if (sc_core::sc_start_of_simulation_invoked()) {
    sc_core::sc_spawn([] { killOthers(sc_core::sc_get_top_level_objects()); });
    advance(sc_core::SC_ZERO_TIME);
  }
  while (!modules.empty())
    modules.pop_back();
}

} // namespace tpusim
