#pragma once

#include "sim/model/timeline/Fingerprint.h"

#include "sim/cost/Costs.h"

#include <tlm_utils/simple_target_socket.h>

#include <map>
#include <span>

namespace tpusim {

/// The chip's memory, as a loosely timed TLM-2.0 target. Requests are served in
/// the order of arrival, striped over all channels, except that they overtake
/// those in the background. It stores nothing itself:
/// the host maps its own memory in.
class Hbm : public sc_core::sc_module {
public:
  tlm_utils::simple_target_socket<Hbm> socket{"socket"};

  Hbm(const sc_core::sc_module_name &name, const Target &target);

  /// The bytes must outlive the simulation. Ranges must not overlap, except
  /// that a range replaces one at the same address.
  void mapWritable(int64_t address, std::span<std::byte> bytes);
  void mapReadOnly(int64_t address, std::span<const std::byte> bytes);

  /// Forgets the requests so far, which must all be done, as the pause between
  /// two launches does.
  void rest() { bus = {}; }
  void describe(Fingerprint &fingerprint) const;

private:
  struct Mapping {
    int64_t address;
    std::span<std::byte> bytes;
    bool writable;
  };

  void transport(tlm::tlm_generic_payload &payload, sc_core::sc_time &delay);
  bool grantDirect(tlm::tlm_generic_payload &payload, tlm::tlm_dmi &dmi);
  tlm::tlm_response_status moveData(tlm::tlm_generic_payload &payload) const;
  void serve(bool write, const HbmRuns &runs, sc_core::sc_time &delay,
             bool isBackground = false);
  const Mapping *find(uint64_t address, uint64_t length) const;

  const Target &target;
  Clock clock;
  FineTime turnaround, latency;
  /// However few the bursts, each moves at the rate of one channel.
  FineTime oneBurst;
  /// The time of the requests that one transfer of each core keeps in flight.
  FineTime mostOvertaken;
  std::map<uint64_t, Mapping> mappings;
  struct Bus {
    FineTime busyUntil = -fineTimeOf(never);
    /// As if there had been no requests in the background.
    FineTime foregroundUntil = busyUntil;
    bool lastWasWrite = false;
    /// Until then, changes of direction are batched with the last one.
    int64_t bytesUntilTurn = 0;
  } bus;
};

} // namespace tpusim
