/// The chip and its HBM, each through its socket in a user's own simulation.

#include "sim/assembly/Assembler.h"
#include "sim/model/core/Chip.h"
#include "sim/model/memory/Hbm.h"
#include "sim/model/timeline/SimulationContext.h"
#include "sim/target/TargetFile.h"

#include <catch2/catch.hpp>

#include <numeric>

using namespace tpusim;
using namespace sc_core;

namespace {

/// A plain TLM memory: no DMI, no extensions, and it waits in `b_transport`.
struct PlainMemory : sc_module {
  explicit PlainMemory(const sc_module_name &name) : sc_module(name) {
    socket.register_b_transport(this, &PlainMemory::transport);
    std::iota(bytes.begin(), bytes.end(), 0);
  }

  void transport(tlm::tlm_generic_payload &payload, sc_time & /*delay*/) {
    size_t address = payload.get_address(), length = payload.get_data_length();
    bool inside = address + length <= bytes.size();
    payload.set_response_status(inside ? tlm::TLM_OK_RESPONSE
                                       : tlm::TLM_ADDRESS_ERROR_RESPONSE);
    if (!inside || payload.get_command() == tlm::TLM_IGNORE_COMMAND)
      return;
    if (payload.is_read())
      std::copy_n(&bytes[address], length, payload.get_data_ptr());
    else
      std::copy_n(payload.get_data_ptr(), length, &bytes[address]);
    ++transactions;
    wait(1, SC_US);
  }

  tlm_utils::simple_target_socket<PlainMemory> socket{"socket"};
  std::array<uint8_t, 64> bytes{};
  int transactions = 0;
};

struct Host : sc_module {
  explicit Host(const sc_module_name &name) : sc_module(name) {}
  tlm_utils::simple_initiator_socket<Host> socket{"socket"};
};

} // namespace

TEST_CASE("the chip runs on a memory that is not ours", "[model]") {
  Executable program = assemble(R"(
      .input x u8[32]
      .output y u8[6]
      s.buffer r0, x
      s.buffer r1, y
      dma.copy.u8 vmem[0], hbm[r0+1], shape=[2, 3], source_strides=[8, 1],
          pad_high=[0, 1], fill=99, sem=0
      sem.wait 0, 1
      dma.copy.u8 hbm[r1], vmem[0], shape=[6], sem=0
      sem.wait 0, 1
      halt)",
                                "test", loadTarget("tpu-v5e"));
  SimulationContext context;
  auto &chip = context.add<Chip>("chip", program.target);
  auto &memory = context.add<PlainMemory>("memory");
  chip.memory.bind(memory.socket);

  chip.start({&program, {{0}, {.address = 32, .writable = true}}});
  sc_start();
  REQUIRE_FALSE(chip.running());
  CHECK_FALSE(chip.failure());
  CHECK(std::vector(&memory.bytes[32], &memory.bytes[39]) ==
        std::vector<uint8_t>{1, 2, 99, 9, 10, 99, 38});
  CHECK(memory.transactions == 3);
  CHECK(sc_time_stamp() > sc_time(3, SC_US));

  chip.start({&program, {{0}, {.address = 60, .writable = true}}});
  sc_start();
  REQUIRE(chip.failure());
  CHECK_THAT(chip.failure()->what(),
             Catch::Contains("instruction 4 (dma.copy): the memory answered "
                             "TLM_ADDRESS_ERROR_RESPONSE at hbm address 0x3c"));
}

TEST_CASE("HBM answers ordinary transactions", "[model]") {
  Target target = loadTarget("tpu-v5e");
  std::array<std::byte, 8> constant{std::byte{7}};
  SimulationContext context;
  auto &host = context.add<Host>("host");
  auto &hbm = context.add<Hbm>("hbm", target);
  host.socket.bind(hbm.socket);
  hbm.mapReadOnly(0x100, constant);
  sc_start(1, SC_NS);

  std::array<unsigned char, 4> data{};
  sc_time delay;
  auto send = [&](tlm::tlm_command command, uint64_t address) {
    tlm::tlm_generic_payload payload;
    payload.set_command(command);
    payload.set_address(address);
    payload.set_data_ptr(data.data());
    payload.set_data_length(data.size());
    payload.set_streaming_width(data.size());
    host.socket->b_transport(payload, delay);
    return payload.get_response_status();
  };
  CHECK(send(tlm::TLM_READ_COMMAND, 0x100) == tlm::TLM_OK_RESPONSE);
  CHECK(data[0] == 7);
  CHECK(delay >= sc_time(target.hbm.latencyNs, SC_NS));
  CHECK(send(tlm::TLM_WRITE_COMMAND, 0x100) == tlm::TLM_COMMAND_ERROR_RESPONSE);
  CHECK(send(tlm::TLM_READ_COMMAND, 0x105) == tlm::TLM_ADDRESS_ERROR_RESPONSE);
  CHECK(send(tlm::TLM_READ_COMMAND, 0xff) == tlm::TLM_ADDRESS_ERROR_RESPONSE);
}
