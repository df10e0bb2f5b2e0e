#pragma once

#include "sim/model/timeline/Clock.h"

#include "sim/cost/Costs.h"

#include <tlm>

#include <functional>
#include <optional>

namespace tpusim {

/// A core's way to HBM, through the chip's socket. Call it from a thread, since
/// the memory may wait. An error response becomes a fault.
class MemoryPort {
public:
  using Socket = tlm::tlm_initiator_socket<>;

  MemoryPort(Socket &socket, const Clock &clock)
      : socket(socket), clock(clock) {}

  /// Whether the memory understands an `AccessPattern`.
  bool takesPatterns();

  /// Times runs without moving data. Returns the cycle of the answer.
  Cycle request(bool write, int64_t address, const HbmRuns &runs,
                bool isBackground = false);

  /// One ordinary transaction, or only its time if `data` is null. Returns the
  /// cycle of the answer.
  Cycle access(bool write, int64_t address, std::byte *data, int64_t bytes);

  /// Writes `count` half bytes from the half-byte address `first` on, or only
  /// times that if `data` is null. `data` holds the bytes that they lie in. TLM
  /// cannot write half a byte, so a byte that is written in part is read first.
  Cycle writeHalves(int64_t first, std::byte *data, int64_t count);

  /// The host pointer to `address`, valid over the region around it.
  std::byte *direct(bool write, int64_t address, const Region &region);

  /// `Launch::beforeWrite`. Whoever writes through `direct` must call it.
  std::function<void(const Region &)> beforeWrite;
  /// `writeHalves` needs this lock, which a chip's cores share. It keeps the
  /// others away between the read and the write of a byte.
  sc_core::sc_mutex *partialWrites = nullptr;

private:
  Cycle send(tlm::tlm_command command, int64_t address, std::byte *data,
             int64_t bytes, tlm::tlm_generic_payload &payload);

  Socket &socket;
  const Clock &clock;
  std::optional<bool> understandsPatterns;
};

} // namespace tpusim
