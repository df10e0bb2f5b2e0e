#include "sim/model/SimulationContext.h"

#include <cstdio>
#include <cstdlib>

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

static void killThreads(const std::vector<sc_core::sc_object *> &objects) {
  // A copy, since a killed thread leaves its parent's list.
  for (sc_core::sc_object *object : std::vector(objects)) {
    sc_core::sc_process_handle process(object);
    if (!process.valid())
      killThreads(object->get_child_objects());
    else if (process.proc_kind() == sc_core::SC_THREAD_PROC_)
      process.kill();
  }
}

SimulationContext::~SimulationContext() {
  // A thread's stack is freed only when it ends, and only a process can end it.
  if (sc_core::sc_start_of_simulation_invoked()) {
    sc_core::sc_spawn_options method;
    method.spawn_method();
    sc_core::sc_spawn([] { killThreads(sc_core::sc_get_top_level_objects()); },
                      nullptr, &method);
    sc_core::sc_start(sc_core::SC_ZERO_TIME);
  }
  while (!modules.empty())
    modules.pop_back();
  context.reset();
  sc_core::sc_curr_simcontext = previous;
  sc_core::sc_default_global_context = previousDefault;
}

} // namespace tpusim
