#pragma once

#include "sim/support/Integers.h"

#include <map>
#include <string>

namespace tpusim {

/// Every size, rate and latency of a chip. Compiler and simulator both obey it.
/// The table in TargetSettings.cpp says what each member means.
struct Target {
  std::string name;
  double clockMhz = 0;
  int64_t cores = 0;
  Cycle launchCycles = 0;

  struct Scalar {
    Cycle branchCycles = 0;
    Cycle slowOpCycles = 0;
    Cycle smemCycles = 0;
    Cycle vmemCycles = 0;
  } scalar;

  /// Ask `MatrixUnitSpec` about the array's shape, rates and costs.
  struct Mxu {
    int64_t count = 0;
    int64_t size = 0;
    int64_t rowsPerCycle = 0;
    int64_t int8Speedup = 0;
    int64_t int4Speedup = 0;
    int64_t fp8Speedup = 0;
    int64_t weightRowsPerCycle = 0;
    int64_t passRows = 0;
    Cycle passGapCycles = 0;
    int64_t cellsPerCycle = 0;
    int64_t queueDepth = 0;
  } mxu;

  struct Vector {
    int64_t sublanes = 0;
    int64_t lanes = 0;
    int64_t registers = 0;
    int64_t alus = 0;
    int64_t loadSlots = 0;
    int64_t storeSlots = 0;
    int64_t eups = 0;
    int64_t xlus = 0;
    int64_t bf16CvtSlots = 0;
    int64_t erfSlots = 0;
    int64_t shuffleSlots = 0;
    Cycle aluLatencyCycles = 0;
    Cycle memoryLatencyCycles = 0;
    Cycle eupLatencyCycles = 0;
    Cycle xluLatencyCycles = 0;
    Cycle xluIssueCycles = 0;
    int64_t tripsPerCycle = 0;
    int64_t loopsInFlight = 0;
    int64_t queueDepth = 0;
  } vector;

  struct Vmem {
    double mib = 0;
    double kernelBudgetMib = 0;
    int64_t readBytesPerCycle = 0;
    int64_t writeBytesPerCycle = 0;
  } vmem;

  int64_t smemKib = 0;

  struct Cmem {
    double mib = 0;
    double gbPerS = 0;
    double latencyNs = 0;
  } cmem;

  struct Dma {
    int64_t engines = 0;
    Cycle startupCycles = 0;
    int64_t bytesPerCycle = 0;
    int64_t runsPerCycle = 0;
    int64_t chunkBytes = 0;
    int64_t chunksInFlight = 0;
    int64_t queueDepth = 0;
    int64_t semaphores = 0;
  } dma;

  struct Hbm {
    double gib = 0;
    double gbPerS = 0;
    int64_t channels = 0;
    int64_t burstBytes = 0;
    double latencyNs = 0;
    double runOverheadNs = 0;
    double turnaroundNs = 0;
    int64_t reorderBytes = 0;
    double refreshShare = 0;
    double writeRecoveryShare = 0;
    int64_t tiled = 0;
  } hbm;

  struct Ici {
    int64_t axes = 0;
    int64_t wrapChips = 0;
    double gbPerS = 0;
    double latencyNs = 0;
    int64_t packetsInFlight = 0;
    double protocolShare = 0;
    double startupNs = 0;
    int64_t combineBytesPerCycle = 0;
  } ici;

  struct Host {
    double gib = 0;
    double gbPerS = 0;
    double latencyNs = 0;
  } host;

  struct Energy {
    double idleW = 0;
    double macPj = 0;
    double int8MacPj = 0;
    double lanePj = 0;
    double vmemPjPerByte = 0;
    double hbmPjPerByte = 0;
    double iciPjPerByte = 0;
  } energy;

  struct Area {
    double macUm2 = 0;
    double sramMm2PerMib = 0;
    double restOfCoreMm2 = 0;
  } area;

  /// For each setting's key: "published", "derived", "fitted" or "assumed".
  /// A setting that the user changed has no entry.
  std::map<std::string, std::string, std::less<>> provenance;

  int64_t vmemBytes() const { return static_cast<int64_t>(vmem.mib * 0x1p20); }
  int64_t kernelBudgetBytes() const {
    return std::min(vmemBytes(),
                    static_cast<int64_t>(vmem.kernelBudgetMib * 0x1p20));
  }
  int64_t smemBytes() const { return smemKib << 10; }
  int64_t cmemBytes() const { return static_cast<int64_t>(cmem.mib * 0x1p20); }
  double cmemBytesPerCycle() const { return cmem.gbPerS * 1e3 / clockMhz; }
  int64_t hbmBytes() const { return static_cast<int64_t>(hbm.gib * 0x1p30); }
  double hbmBytesPerCycle() const { return hbm.gbPerS * 1e3 / clockMhz; }
  double sustainedHbmBytesPerCycle() const {
    return hbmBytesPerCycle() * (1 - hbm.refreshShare);
  }
  double iciBytesPerCycle() const { return ici.gbPerS * 1e3 / clockMhz; }
  double sustainedIciBytesPerCycle() const {
    return iciBytesPerCycle() * (1 - ici.protocolShare);
  }
  int64_t hostBytes() const { return static_cast<int64_t>(host.gib * 0x1p30); }
  double hostBytesPerCycle() const { return host.gbPerS * 1e3 / clockMhz; }
  double cyclesOfNs(double ns) const { return ns * clockMhz / 1e3; }
};

} // namespace tpusim
