#include "tpusim/Accelerator.h"

#include "runtime/device/ProgramNeeds.h"
#include "runtime/report/KernelCode.h"
#include "runtime/report/Tally.h"
#include "runtime/soc/ImageLayout.h"
#include "sim/model/core/Chip.h"
#include "sim/program/ProgramFile.h"
#include "sim/target/TargetFile.h"
#include "sim/target/TargetSettings.h"

#include <tlm_utils/simple_target_socket.h>

#include <cstring>

namespace tpusim {

/// The registers, and the thread that obeys them.
class Accelerator::Controller : public sc_core::sc_module {
public:
  Controller(const sc_core::sc_module_name &name, Target chosen,
             sc_core::sc_out<bool> &interrupt)
      : sc_module(name), target(std::move(chosen)), chip("chip", target),
        clock(target), port(chip.memory, clock), interrupt(interrupt) {
    socket.register_b_transport(this, &Controller::transport);
    socket.register_transport_dbg(this, &Controller::inspect);
    chip.ici.router.connect(
        {}, 0, [&](int64_t) -> Router & { return chip.ici.router; });
    SC_THREAD(obey);
    set_stack_size(1 << 20);
    SC_METHOD(driveInterrupt);
    sensitive << interruptChanged;
  }

  Target target;
  Chip chip;
  tlm_utils::simple_target_socket<Controller> socket{"socket"};
  Counters counters;
  std::string failure;

private:
  SC_HAS_PROCESS(Controller);

  uint64_t &valueOf(Register offset) {
    return values[offset / sizeof(uint64_t)];
  }

  tlm::tlm_response_status
  check(const tlm::tlm_generic_payload &payload) const {
    uint64_t address = payload.get_address(),
             length = payload.get_data_length();
    if ((length != 4 && length != 8) ||
        payload.get_streaming_width() % length != 0)
      return tlm::TLM_BURST_ERROR_RESPONSE;
    if (address >= sizeof(values) || address % length != 0)
      return tlm::TLM_ADDRESS_ERROR_RESPONSE;
    return payload.get_byte_enable_ptr() ? tlm::TLM_BYTE_ENABLE_ERROR_RESPONSE
                                         : tlm::TLM_OK_RESPONSE;
  }

  std::byte *bytesAt(uint64_t address) {
    return reinterpret_cast<std::byte *>(values.data()) + address;
  }

  unsigned inspect(tlm::tlm_generic_payload &payload) {
    if (!payload.is_read() || check(payload) != tlm::TLM_OK_RESPONSE)
      return 0;
    std::memcpy(payload.get_data_ptr(), bytesAt(payload.get_address()),
                payload.get_data_length());
    return payload.get_data_length();
  }

  void transport(tlm::tlm_generic_payload &payload, sc_core::sc_time &delay) {
    delay += clock.timeOf(1);
    payload.set_response_status(check(payload));
    if (payload.is_response_ok() && payload.is_write() &&
        !write(payload, delay))
      payload.set_response_status(tlm::TLM_COMMAND_ERROR_RESPONSE);
    inspect(payload);
  }

  bool write(const tlm::tlm_generic_payload &payload,
             const sc_core::sc_time &delay) {
    uint64_t address = payload.get_address(), value = 0;
    std::memcpy(&value, payload.get_data_ptr(), payload.get_data_length());
    if (address / sizeof(uint64_t) == Status / sizeof(uint64_t)) {
      setInterrupt(false);
      return true;
    }
    if (valueOf(Status) == Busy)
      return false;
    if (address < Control) {
      std::memcpy(bytesAt(address), &value, payload.get_data_length());
      return true;
    }
    if (address != Control || (value != Start && value != Repeat))
      return address < Status && value == 0;
    valueOf(Control) = value;
    valueOf(Status) = Busy;
    setInterrupt(false);
    commanded.notify(delay);
    return true;
  }

  /// A signal must have one process that writes it.
  void driveInterrupt() { interrupt.write(isInterrupting); }
  void setInterrupt(bool level) {
    isInterrupting = level;
    interruptChanged.notify(sc_core::SC_ZERO_TIME);
  }

  void obey() {
    while (true) {
      wait(commanded);
      try {
        perform();
        failure.clear();
      } catch (const Error &error) {
        failure = error.what();
      }
      valueOf(Status) = failure.empty() ? Done : Failed;
      setInterrupt(true);
    }
  }

  void perform() {
    if (const std::optional<Error> &earlier = chip.failure())
      throw fault("the chip stays stopped after its fault: {}",
                  earlier->what());
    if (valueOf(Control) == Start)
      fetchProgram();
    if (!program)
      throw badInput("there is no program to repeat");
    Cycle loadCycles = valueOf(Control) == Start && program->loadEntry
                           ? cyclesOf(launch(/*atLoad=*/true))
                           : 0;
    Tally tally(target, program->topology);
    tally.add({program, kernelHashes, launch(/*atLoad=*/false),
               hbmBytesOf(*program), loadCycles});
    counters = tally.counters();
    valueOf(Cycles) = counters.cycles;
  }

  std::vector<std::byte> fetch(int64_t bytes) {
    std::vector<std::byte> data(bytes);
    for (int64_t at = 0; at < bytes; at += target.dma.chunkBytes)
      clock.waitUntil(port.access(false, base + at, &data[at],
                                  std::min(bytes - at, target.dma.chunkBytes)));
    return data;
  }

  void fetchProgram() {
    program.reset();
    base = static_cast<int64_t>(valueOf(Image));
    if (valueOf(Image) >> 62 != 0)
      throw badInput("the image's address {:#x} is too high", valueOf(Image));
    std::vector<std::byte> start = fetch(headerPrefixBytes);
    int64_t headerBytes = at(fmt::format("the image at {:#x}", base),
                             [&] { return headerBytesOf(start); });
    Executable fetched =
        parseExecutable(SharedBytes::adopt(fetch(headerBytes)));
    checkCodeSettings(fetched, target);
    layout = layOutImage(fetched, headerBytes);
    kernelHashes = KernelCode(fetched).hashes();
    program = std::make_shared<Executable>(std::move(fetched));
  }

  PodStatistics launch(bool atLoad) {
    const Executable &code = *program;
    std::vector<Binding> bindings;
    for (size_t i = 0; i < code.buffers.size(); ++i)
      bindings.push_back({base + layout[i]});
    markWritable(code, atLoad, bindings);
    chip.start({&code, bindings, true, nullptr,
                atLoad ? code.loadEntry.value_or(0) : 0});
    wait(chip.stopped());
    if (const std::optional<Error> &error = chip.failure())
      throw Error(*error);
    return {{{chip.statistics()}}, {0}};
  }

  Clock clock;
  MemoryPort port;
  sc_core::sc_out<bool> &interrupt;
  std::array<uint64_t, 4> values{};
  bool isInterrupting = false;
  sc_core::sc_event commanded, interruptChanged;
  std::shared_ptr<const Executable> program;
  std::vector<std::string> kernelHashes;
  int64_t base = 0;
  std::vector<int64_t> layout;
};

Accelerator::Accelerator(const sc_core::sc_module_name &name,
                         std::string_view target,
                         const std::vector<std::string> &settings)
    : sc_module(name),
      controller(std::make_unique<Controller>(
          "controller", loadTarget(target, settings), interrupt)) {
  registers.bind(controller->socket);
  controller->chip.memory.bind(memory);
}

Accelerator::~Accelerator() = default;

const Counters &Accelerator::counters() const { return controller->counters; }
const std::string &Accelerator::failure() const { return controller->failure; }

} // namespace tpusim
