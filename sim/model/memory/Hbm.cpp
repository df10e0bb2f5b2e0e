#include "sim/model/memory/Hbm.h"

#include "sim/model/memory/AccessPattern.h"

#include <utility>

namespace tpusim {

Hbm::Hbm(const sc_core::sc_module_name &name, const Target &target)
    : sc_module(name), target(target), clock(target),
      turnaround(fineTimeOf(target.cyclesOfNs(target.hbm.turnaroundNs))),
      latency(fineTimeOf(target.cyclesOfNs(target.hbm.latencyNs))),
      oneBurst(fineTimeOf(real(target.hbm.burstBytes * target.hbm.channels) /
                          target.hbmBytesPerCycle())),
      mostOvertaken(fineTimeOf(real(target.cores * target.dma.chunksInFlight *
                                    target.dma.chunkBytes) /
                               target.sustainedHbmBytesPerCycle())) {
  socket.register_b_transport(this, &Hbm::transport);
  socket.register_get_direct_mem_ptr(this, &Hbm::grantDirect);
}

void Hbm::mapWritable(int64_t address, std::span<std::byte> bytes) {
  if (!bytes.empty())
    mappings[address] = {address, bytes, true};
}

void Hbm::mapReadOnly(int64_t address, std::span<const std::byte> bytes) {
  if (!bytes.empty())
    mappings[address] = {
        address, {const_cast<std::byte *>(bytes.data()), bytes.size()}, false};
}

const Hbm::Mapping *Hbm::find(uint64_t address, uint64_t length) const {
  auto after = mappings.upper_bound(address);
  if (after == mappings.begin())
    return nullptr;
  const Mapping &mapping = std::prev(after)->second;
  uint64_t offset = address - mapping.address;
  bool inside =
      offset < mapping.bytes.size() && length <= mapping.bytes.size() - offset;
  return inside ? &mapping : nullptr;
}

void Hbm::transport(tlm::tlm_generic_payload &payload,
                    sc_core::sc_time &delay) {
  payload.set_response_status(tlm::TLM_OK_RESPONSE);
  if (auto *pattern = payload.get_extension<AccessPattern>()) {
    pattern->understood = true;
    serve(pattern->write, pattern->runs, delay, pattern->isBackground);
  } else if (payload.get_command() != tlm::TLM_IGNORE_COMMAND) {
    payload.set_response_status(moveData(payload));
    payload.set_dmi_allowed(payload.is_response_ok());
    if (payload.is_response_ok())
      serve(payload.is_write(), {1, payload.get_data_length()}, delay);
  }
}

tlm::tlm_response_status
Hbm::moveData(tlm::tlm_generic_payload &payload) const {
  size_t length = payload.get_data_length();
  if (payload.get_byte_enable_ptr())
    return tlm::TLM_BYTE_ENABLE_ERROR_RESPONSE;
  if (payload.get_streaming_width() < length)
    return tlm::TLM_BURST_ERROR_RESPONSE;
  const Mapping *mapping = find(payload.get_address(), length);
  if (!mapping)
    return tlm::TLM_ADDRESS_ERROR_RESPONSE;
  std::byte *stored = &mapping->bytes[payload.get_address() - mapping->address];
  if (payload.is_read())
    std::memcpy(payload.get_data_ptr(), stored, length);
  else if (mapping->writable)
    std::memcpy(stored, payload.get_data_ptr(), length);
  else
    return tlm::TLM_COMMAND_ERROR_RESPONSE;
  return tlm::TLM_OK_RESPONSE;
}

void Hbm::serve(bool write, const HbmRuns &runs, sc_core::sc_time &delay,
                bool isBackground) {
  if (runs.count == 0)
    return;
  FineTime arrival =
      fineTimeOf(clock.cycleAt(sc_core::sc_time_stamp() + delay));
  if (write != std::exchange(bus.lastWasWrite, write) &&
      bus.bytesUntilTurn <= 0) {
    bus.busyUntil += turnaround;
    bus.foregroundUntil += turnaround;
    bus.bytesUntilTurn = target.hbm.reorderBytes * target.hbm.channels;
  }
  bus.bytesUntilTurn -= runs.count * runs.bytesEach;
  FineTime start = std::max(arrival, bus.busyUntil);
  FineTime busy = fineTimeOf(hbmBusyCycles(target, runs, write));
  bus.busyUntil = start + busy;
  // Overtaken requests already have their answers, so later ones make up for
  // the time. The bound keeps that debt small.
  if (!isBackground) {
    start = std::max({arrival, bus.foregroundUntil, start - mostOvertaken});
    bus.foregroundUntil = start + busy;
  }
  delay = clock.delayUntil(
      firstCycleFrom(start + std::max(busy, oneBurst) + latency));
}

void Hbm::describe(Fingerprint &fingerprint) const {
  fingerprint.addFineTime(bus.busyUntil, turnaround);
  fingerprint.addFineTime(bus.foregroundUntil, turnaround);
  fingerprint.add(bus.lastWasWrite, std::max<int64_t>(bus.bytesUntilTurn, 0));
}

bool Hbm::grantDirect(tlm::tlm_generic_payload &payload, tlm::tlm_dmi &dmi) {
  const Mapping *mapping = find(payload.get_address(), 1);
  if (!mapping) {
    dmi.set_start_address(payload.get_address());
    dmi.set_end_address(payload.get_address());
    return false;
  }
  dmi.set_dmi_ptr(reinterpret_cast<unsigned char *>(mapping->bytes.data()));
  dmi.set_start_address(mapping->address);
  dmi.set_end_address(mapping->address + mapping->bytes.size() - 1);
  dmi.set_granted_access(mapping->writable ? tlm::tlm_dmi::DMI_ACCESS_READ_WRITE
                                           : tlm::tlm_dmi::DMI_ACCESS_READ);
  return true;
}

} // namespace tpusim
