/// A host, an accelerator and a memory that they share. The host multiplies two
/// matrices with the compiled matmul.s, and checks the result.
///
///   soc matmul.tpux

#include <tpusim/Accelerator.h>

#include <tlm_utils/multi_passthrough_target_socket.h>
#include <tlm_utils/simple_initiator_socket.h>

#include <bit>
#include <cstring>
#include <iostream>

using namespace sc_core;
using tpusim::Accelerator;

namespace {

constexpr uint64_t memoryStart = 0x8000'0000;

/// One channel of 64 bytes a nanosecond, with a latency of 80.
class Memory : public sc_module {
public:
  tlm_utils::multi_passthrough_target_socket<Memory> socket{"socket"};

  Memory(const sc_module_name &name, size_t size)
      : sc_module(name), bytes(size) {
    socket.register_b_transport(this, &Memory::transport);
  }

private:
  void transport(int /*initiator*/, tlm::tlm_generic_payload &payload,
                 sc_time &delay) {
    uint64_t offset = payload.get_address() - memoryStart,
             length = payload.get_data_length();
    if (offset > bytes.size() || length > bytes.size() - offset)
      return payload.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
    if (payload.is_read())
      std::memcpy(payload.get_data_ptr(), bytes.data() + offset, length);
    if (payload.is_write())
      std::memcpy(bytes.data() + offset, payload.get_data_ptr(), length);
    freeAt = std::max(freeAt, sc_time_stamp() + delay) +
             sc_time(static_cast<double>(length) / 64, SC_NS);
    delay = freeAt - sc_time_stamp() + sc_time(80, SC_NS);
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
  }

  std::vector<std::byte> bytes;
  sc_time freeAt;
};

class Host : public sc_module {
public:
  using Socket = tlm_utils::simple_initiator_socket<Host>;

  Socket memory{"memory"}, registers{"registers"};
  sc_in<bool> interrupt{"interrupt"};
  bool isRight = false;

  SC_HAS_PROCESS(Host);
  Host(const sc_module_name &name, const tpusim::Program &program)
      : sc_module(name), inputs(program.inputs()),
        output(program.outputs().at(0)), image(program) {
    SC_THREAD(run);
  }

private:
  void send(Socket &socket, tlm::tlm_command command, uint64_t address,
            std::span<const std::byte> data) {
    tlm::tlm_generic_payload payload;
    payload.set_command(command);
    payload.set_address(address);
    payload.set_data_ptr(reinterpret_cast<unsigned char *>(
        const_cast<std::byte *>(data.data())));
    payload.set_data_length(data.size());
    payload.set_streaming_width(data.size());
    sc_time delay;
    socket->b_transport(payload, delay);
    if (!payload.is_response_ok())
      SC_REPORT_ERROR(name(), payload.get_response_string().c_str());
    wait(delay);
  }

  uint64_t access(tlm::tlm_command command, Accelerator::Register offset,
                  uint64_t value = 0) {
    send(registers, command, offset, std::as_bytes(std::span(&value, 1)));
    return value;
  }

  static float valueAt(size_t index) {
    return static_cast<float>(index % 7) - 3;
  }

  void run() {
    send(memory, tlm::TLM_WRITE_COMMAND, memoryStart, image.bytes());
    for (const tpusim::TensorSpec &input : inputs) {
      std::vector<uint16_t> bf16(input.type.byteSize() / 2);
      for (size_t i = 0; i < bf16.size(); ++i)
        bf16[i] = std::bit_cast<uint32_t>(valueAt(i)) >> 16;
      send(memory, tlm::TLM_WRITE_COMMAND,
           memoryStart + image.offsetOf(input.name),
           std::as_bytes(std::span(bf16)));
    }

    access(tlm::TLM_WRITE_COMMAND, Accelerator::Image, memoryStart);
    access(tlm::TLM_WRITE_COMMAND, Accelerator::Control, Accelerator::Start);
    wait(interrupt.posedge_event());
    access(tlm::TLM_WRITE_COMMAND, Accelerator::Status);
    if (access(tlm::TLM_READ_COMMAND, Accelerator::Status) != Accelerator::Done)
      return;

    std::vector<float> product(output.type.byteSize() / 4);
    send(memory, tlm::TLM_READ_COMMAND,
         memoryStart + image.offsetOf(output.name),
         std::as_bytes(std::span(product)));
    isRight = product == expected();
    std::cout << sc_time_stamp() << ": the product is "
              << (isRight ? "right" : "wrong") << ", after "
              << access(tlm::TLM_READ_COMMAND, Accelerator::Cycles)
              << " cycles\n";
  }

  std::vector<float> expected() const {
    size_t depth = inputs.at(0).type.shape.at(1),
           columns = output.type.shape.at(1);
    std::vector<float> sums(output.type.byteSize() / 4);
    for (size_t i = 0; i < sums.size(); ++i)
      for (size_t k = 0; k < depth; ++k)
        sums[i] += valueAt(i / columns * depth + k) *
                   valueAt(k * columns + i % columns);
    return sums;
  }

  std::vector<tpusim::TensorSpec> inputs;
  tpusim::TensorSpec output;
  tpusim::ProgramImage image;
};

} // namespace

int sc_main(int argc, char *argv[]) {
  if (argc != 2) {
    std::cerr << "usage: soc matmul.tpux\n";
    return 2;
  }
  auto program = tpusim::Program::load(argv[1]);
  Host host("host", program);
  Accelerator accelerator("accelerator", program.targetName());
  Memory memory("memory", 64 << 20);
  sc_signal<bool> interrupt("interrupt");

  host.memory.bind(memory.socket);
  host.registers.bind(accelerator.registers);
  host.interrupt.bind(interrupt);
  accelerator.memory.bind(memory.socket);
  accelerator.interrupt.bind(interrupt);
  sc_start();

  std::cout << (host.isRight ? accelerator.counters().summary()
                             : accelerator.failure() + "\n");
  return host.isRight ? 0 : 1;
}
