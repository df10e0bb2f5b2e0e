#pragma once

#include <systemc>

#include <memory>

namespace tpusim {

/// A fresh SystemC scheduler, so that one process can simulate many times. The
/// scheduler is global, so a second context waits until the first is gone.
class SimulationContext {
public:
  SimulationContext();
  SimulationContext(const SimulationContext &) = delete;
  SimulationContext &operator=(const SimulationContext &) = delete;
  ~SimulationContext();

  /// Constructs a module that lives until every thread has been unwound.
  template <typename Module, typename... Args>
  Module &add(const char *name, Args &&...args) {
    modules.push_back(
        std::make_unique<Module>(name, std::forward<Args>(args)...));
    return static_cast<Module &>(*modules.back());
  }

  /// `sc_start`, for the context that exists.
  static void advance(const sc_core::sc_time &duration);

  /// While one exists, the context's thread must leave SystemC alone, and other
  /// threads may fork. Make one between calls of `advance`, and around anything
  /// that could wait for another thread.
  struct Pause {
    Pause();
    Pause(const Pause &) = delete;
    ~Pause();
  };

private:
  /// Holds the scheduler, and gives it back as it was.
  struct Turn {
    Turn();
    ~Turn();
  } turn;
  std::unique_ptr<sc_core::sc_simcontext> context;
  std::vector<std::unique_ptr<sc_core::sc_module>> modules;
};

} // namespace tpusim
