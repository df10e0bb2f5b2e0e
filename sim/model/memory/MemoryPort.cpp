#include "sim/model/memory/MemoryPort.h"

#include "sim/model/memory/AccessPattern.h"
#include "sim/support/Errors.h"
#include "sim/support/PackedElements.h"

namespace tpusim {
namespace {

/// A payload would delete an extension that is still attached to it.
struct PatternPayload : tlm::tlm_generic_payload {
  PatternPayload(bool write, const HbmRuns &runs) {
    pattern.write = write;
    pattern.runs = runs;
    set_extension(&pattern);
  }
  ~PatternPayload() override { clear_extension(&pattern); }

  AccessPattern pattern;
};

void checkResponse(const tlm::tlm_generic_payload &payload) {
  if (!payload.is_response_ok())
    throw fault("the memory answered {} at hbm address {:#x}",
                payload.get_response_string(), payload.get_address());
}

} // namespace

Cycle MemoryPort::send(tlm::tlm_command command, int64_t address,
                       std::byte *data, int64_t bytes,
                       tlm::tlm_generic_payload &payload) {
  payload.set_command(command);
  payload.set_address(address);
  payload.set_data_ptr(reinterpret_cast<unsigned char *>(data));
  payload.set_data_length(bytes);
  payload.set_streaming_width(bytes);
  sc_core::sc_time delay;
  socket->b_transport(payload, delay);
  return clock.cycleAt(sc_core::sc_time_stamp() + delay);
}

bool MemoryPort::takesPatterns() {
  if (!understandsPatterns) {
    PatternPayload probe(false, {});
    send(tlm::TLM_IGNORE_COMMAND, 0, nullptr, 0, probe);
    understandsPatterns = probe.pattern.understood;
  }
  return *understandsPatterns;
}

Cycle MemoryPort::request(bool write, int64_t address, const HbmRuns &runs,
                          bool isBackground) {
  PatternPayload payload(write, runs);
  payload.pattern.isBackground = isBackground;
  Cycle answer =
      send(tlm::TLM_IGNORE_COMMAND, address, nullptr, runs.bytesEach, payload);
  checkResponse(payload);
  return answer;
}

Cycle MemoryPort::access(bool write, int64_t address, std::byte *data,
                         int64_t bytes) {
  if (!data)
    return request(write, address, {1, bytes});
  if (write && beforeWrite)
    beforeWrite(Region::of(Space::Hbm, address, bytes, {}, {}));
  tlm::tlm_generic_payload payload;
  Cycle answer = send(write ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND,
                      address, data, bytes, payload);
  checkResponse(payload);
  return answer;
}

Cycle MemoryPort::writeHalves(int64_t first, std::byte *data, int64_t count) {
  int64_t address = first >> 1, end = first + count;
  auto keep = [&](int64_t half) {
    std::byte old{};
    access(false, half >> 1, data ? &old : nullptr, 1);
    if (data)
      writePacked(data, half - 2 * address, readPacked(&old, half & 1));
  };
  partialWrites->lock();
  if (first % 2 != 0)
    keep(first - 1);
  if (end % 2 != 0)
    keep(end);
  Cycle answer = access(true, address, data, ceilDiv(end, 2) - address);
  partialWrites->unlock();
  return answer;
}

std::byte *MemoryPort::direct(bool write, int64_t address,
                              const Region &region) {
  tlm::tlm_generic_payload payload;
  payload.set_command(write ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND);
  payload.set_address(region.start);
  tlm::tlm_dmi dmi;
  if (!socket->get_direct_mem_ptr(payload, dmi) ||
      dmi.get_end_address() < static_cast<uint64_t>(region.end - 1) ||
      !(write ? dmi.is_write_allowed() : dmi.is_read_allowed()))
    throw fault("the memory gives no direct access to hbm address {:#x}",
                region.start);
  return reinterpret_cast<std::byte *>(dmi.get_dmi_ptr()) +
         (address - static_cast<int64_t>(dmi.get_start_address()));
}

} // namespace tpusim
