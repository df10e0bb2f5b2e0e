#pragma once

#include "sim/cost/Costs.h"

#include <tlm>

namespace tpusim {

/// An ignorable extension on a TLM_IGNORE_COMMAND. It asks a memory how long
/// many runs take, in one transaction and without their data, which then moves
/// by DMI. A memory that leaves `understood` false gets one ordinary
/// transaction for each run instead.
struct AccessPattern : tlm::tlm_extension<AccessPattern> {
  bool write = false;
  HbmRuns runs;
  /// Whether later requests may overtake it.
  bool isBackground = false;
  bool understood = false;

  tlm_extension_base *clone() const override {
    return new AccessPattern(*this);
  }
  void copy_from(const tlm_extension_base &other) override {
    *this = static_cast<const AccessPattern &>(other);
  }
};

} // namespace tpusim
