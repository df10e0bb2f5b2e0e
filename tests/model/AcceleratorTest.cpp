/// The IP block, driven through its registers.

#include "tpusim/Accelerator.h"
#include "sim/model/timeline/SimulationContext.h"

#include <catch2/catch.hpp>
#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

#include <cstring>

using namespace tpusim;
using namespace sc_core;

namespace {

constexpr uint64_t imageAddress = 0x1000;

/// A host with a plain memory. Tests call it between stretches of simulation.
struct Board : sc_module {
  Board(const sc_module_name &name, const std::vector<std::string> &settings)
      : sc_module(name), accelerator("accelerator", "tpu-v5e", settings) {
    memory.register_b_transport(this, &Board::transport);
    accelerator.memory.bind(memory);
    host.bind(accelerator.registers);
    accelerator.interrupt.bind(interrupt);
  }

  void transport(tlm::tlm_generic_payload &payload, sc_time &delay) {
    std::byte *place = &bytes.at(payload.get_address());
    if (payload.is_read())
      std::memcpy(payload.get_data_ptr(), place, payload.get_data_length());
    if (payload.is_write())
      std::memcpy(place, payload.get_data_ptr(), payload.get_data_length());
    delay += latency;
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
  }

  tlm::tlm_response_status access(tlm::tlm_command command, uint64_t address,
                                  uint64_t &value, unsigned length = 8) {
    tlm::tlm_generic_payload payload;
    payload.set_command(command);
    payload.set_address(address);
    payload.set_data_ptr(reinterpret_cast<unsigned char *>(&value));
    payload.set_data_length(length);
    payload.set_streaming_width(length);
    sc_time delay;
    host->b_transport(payload, delay);
    return payload.get_response_status();
  }
  bool write(uint64_t address, uint64_t value, unsigned length = 8) {
    return access(tlm::TLM_WRITE_COMMAND, address, value, length) ==
           tlm::TLM_OK_RESPONSE;
  }
  uint64_t read(uint64_t address) {
    uint64_t value = 0;
    access(tlm::TLM_READ_COMMAND, address, value);
    return value;
  }

  void load(const ProgramImage &image) {
    std::ranges::copy(image.bytes(), bytes.begin() + imageAddress);
    sc_start(SC_ZERO_TIME);
    write(Accelerator::Image, imageAddress, 4);
  }
  uint64_t perform(Accelerator::Command command) {
    write(Accelerator::Control, command, 4);
    sc_start();
    return read(Accelerator::Status);
  }

  Accelerator accelerator;
  tlm_utils::simple_initiator_socket<Board> host{"host"};
  tlm_utils::simple_target_socket<Board> memory{"memory"};
  sc_signal<bool> interrupt{"interrupt"};
  std::vector<std::byte> bytes = std::vector<std::byte>(1 << 16);
  sc_time latency{100, SC_NS};
};

/// Adds twice its constant to a counter, in place.
constexpr std::string_view counting = R"(
    .input count u8[1]
    .constant step u8[1] = "03"
    .prepared twice u8[1]
    .output next u8[1] overwrites count
    s.buffer r0, count
    s.buffer r1, twice
    s.load.u8 r2, hbm[r0]
    s.load.u8 r3, hbm[r1]
    s.add r2, r2, r3
    s.store.u8 hbm[r0], r2
    halt
    .load
    s.buffer r0, step
    s.buffer r1, twice
    s.load.u8 r2, hbm[r0]
    s.add r2, r2, r2
    s.store.u8 hbm[r1], r2
    halt)";

} // namespace

TEST_CASE("a plain memory keeps the other half of a byte", "[model]") {
  ProgramImage image(Program::assemble(R"(
    .input old u4[8]
    .constant digits u4[4] = "2143"
    .output new u4[8] overwrites old
    s.buffer r0, digits
    s.buffer r1, new
    s.add r0, r0, r0
    s.add r1, r1, r1
    dma.copy.u4 vmem[0], hbm[r0+1], shape=[4], pad_low=[0], pad_high=[1], fill=9, sem=0
    sem.wait 0, 1
    dma.copy.u4 hbm[r1+1], vmem[0], shape=[4], sem=0
    sem.wait 0, 1
    s.load.u4 r2, hbm[r0]
    s.store.u4 hbm[r1+7], r2
    halt)",
                                       "tpu-v5e"));
  SimulationContext context;
  auto &board = context.add<Board>("board", std::vector<std::string>());
  board.load(image);
  std::byte *result = &board.bytes[imageAddress + image.offsetOf("new")];
  std::fill_n(result, 4, std::byte{0xee});
  CHECK(board.perform(Accelerator::Start) == Accelerator::Done);
  uint32_t halves = 0;
  std::memcpy(&halves, result, 4);
  CHECK(halves == 0x1ee9432e);
}

TEST_CASE("a host starts programs, and is interrupted", "[model]") {
  ProgramImage image(Program::assemble(counting, "tpu-v5e"));
  SimulationContext context;
  auto &board = context.add<Board>("board", std::vector<std::string>());
  board.load(image);
  std::byte &count = board.bytes[imageAddress + image.offsetOf("next")];
  count = std::byte{10};
  CHECK(board.read(Accelerator::Status) == Accelerator::Idle);

  REQUIRE(board.write(Accelerator::Control, Accelerator::Start));
  CHECK(board.read(Accelerator::Status) == Accelerator::Busy);
  CHECK_FALSE(board.write(Accelerator::Control, Accelerator::Start));
  sc_start();
  CHECK(board.read(Accelerator::Status) == Accelerator::Done);
  CHECK(count == std::byte{16});
  CHECK(board.interrupt.read());
  board.write(Accelerator::Status, 0);
  sc_start();
  CHECK_FALSE(board.interrupt.read());

  // Each of its three accesses takes 1500 cycles more.
  uint64_t cycles = board.read(Accelerator::Cycles);
  CHECK(cycles == static_cast<uint64_t>(board.accelerator.counters().cycles));
  board.latency += sc_time(1, SC_US);
  CHECK(board.perform(Accelerator::Repeat) == Accelerator::Done);
  CHECK(count == std::byte{22});
  CHECK(board.read(Accelerator::Cycles) == Approx(cycles + 4500).margin(10));
  CHECK_FALSE(board.write(Accelerator::Cycles, 1));
  CHECK_FALSE(board.write(Accelerator::Control, 7));
  CHECK_FALSE(board.write(0x20, 0));
}

TEST_CASE("a failure sets the status, and says why", "[model]") {
  auto [text, setting, damage,
        cause] = GENERATE(table<const char *, const char *, int, const char *>({
      {"halt", "mxu.size=64", -1, "compiled with mxu.size = 128"},
      {"halt", "clock_mhz=900", 8, "the image at 0x1000: not a .tpux program"},
      {"s.load.u8 r0, hbm[0]\nhalt", "clock_mhz=900", -1, "out-of-range read"},
  }));
  ProgramImage image(Program::assemble(text, "tpu-v5e"));
  SimulationContext context;
  auto &board = context.add<Board>("board", std::vector<std::string>{setting});
  board.load(image);
  board.bytes[imageAddress + damage] = std::byte{0};
  CHECK(board.perform(Accelerator::Start) == Accelerator::Failed);
  CHECK(board.interrupt.read());
  CHECK_THAT(board.accelerator.failure(), Catch::Contains(cause));
}
