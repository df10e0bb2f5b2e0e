#pragma once

#include "tpusim/ProgramImage.h"

#include <systemc>
#include <tlm>

namespace tpusim {

/// A chip without its HBM, as a module of your own SystemC simulation. It never
/// starts or stops that. docs/guides/soc.md describes its registers and
/// transactions.
class Accelerator : public sc_core::sc_module {
public:
  /// Offsets of 64-bit little-endian registers. Either half may be accessed
  /// alone.
  enum Register : uint8_t {
    Image = 0x00,   ///< The address of a `ProgramImage`.
    Control = 0x08, ///< Takes a `Command`.
    Status = 0x10,  ///< Gives a `State`. Any write clears the interrupt.
    Cycles = 0x18,  ///< Of the last run.
  };
  enum Command : uint8_t {
    /// Fetches the program, prepares its weights, and runs it.
    Start = 1,
    /// Runs the program of the last `Start` again.
    Repeat = 2,
  };
  enum State : uint8_t { Idle, Busy, Done, Failed };

  tlm::tlm_target_socket<> registers{"registers"};
  tlm::tlm_initiator_socket<> memory{"memory"};
  /// High from the end of a command until `Status` is written.
  sc_core::sc_out<bool> interrupt{"interrupt"};

  /// `target` is a preset's name or a target file's path, and `settings` are
  /// `KEY=VALUE` changes to it. Throws `Error`.
  Accelerator(const sc_core::sc_module_name &name, std::string_view target,
              const std::vector<std::string> &settings = {});
  ~Accelerator() override;

  /// Of the last run that was `Done`.
  const Counters &counters() const;
  /// Why the state is `Failed`.
  const std::string &failure() const;

private:
  class Controller;
  std::unique_ptr<Controller> controller;
};

} // namespace tpusim
