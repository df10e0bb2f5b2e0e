#include "sim/model/SimulationContext.h"

#include <cstdio>
#include <cstdlib>

#if __has_feature(address_sanitizer)
#include <pthread.h>
#include <sanitizer/common_interface_defs.h>
#endif

/// libsystemc needs this symbol for its own `main`, which must never replace a
/// program's: that would happen silently, in the wrong link order.
extern "C" [[gnu::weak]] int sc_main(int /*argc*/, char * /*argv*/[]) {
  std::fputs("tpusim: SystemC's main was linked in place of ours\n", stderr);
  std::abort();
}

namespace tpusim {

static std::mutex kernelMutex;

SimulationContext::SimulationContext()
    : lock(kernelMutex), previous(sc_core::sc_curr_simcontext),
      previousDefault(sc_core::sc_default_global_context),
      context(std::make_unique<sc_core::sc_simcontext>()) {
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
  context.reset();
  sc_core::sc_curr_simcontext = previous;
  sc_core::sc_default_global_context = previousDefault;
}

} // namespace tpusim
