#pragma once

#include "sim/exec/MatrixExecutor.h"
#include "sim/exec/VectorExecutor.h"
#include "sim/model/core/AccessChecker.h"
#include "sim/model/core/ComputeUnit.h"
#include "sim/model/core/DmaUnit.h"
#include "sim/model/core/KnownValues.h"
#include "sim/model/core/OnceLog.h"
#include "sim/model/core/Registers.h"
#include "sim/model/ici/IciUnit.h"

namespace tpusim {

/// The parts of a core that the scalar unit drives.
struct CoreUnits {
  int64_t number;
  CoreResources &resources;
  sc_core::sc_vector<MatrixUnit> &mxus;
  VectorUnit &vector;
  DmaUnit &dma;
  Semaphores &semaphores;
  MemoryPort &memory;
  const std::vector<Semaphores *> &semaphoresOfCores;
  IciUnit &ici;
  OnceLog &onceLog;
};

/// The scalar unit during one launch. It executes the program in order, gives
/// compute instructions their values at once, and queues them for their time.
/// It runs ahead of the simulation in `localTime` until it must wait.
class ScalarUnit {
public:
  ScalarUnit(const CoreUnits &units, const Launch &launch);

  /// Runs to the last `halt`, in a SystemC thread. Errors lack their place.
  void run();

  size_t currentInstruction() const { return pc; }
  int64_t lastAwaitedSemaphore() const { return awaited; }

private:
  struct Array {
    MatrixExecutor executor;
    std::optional<WeightLoad> weights;
  };

  void runToHalt();
  void continueAt(size_t next);
  /// Returns the index of the next instruction.
  size_t execute(const Instruction &instruction);
  /// Executes an instruction that takes no time; false for any other.
  bool annotate(const Instruction &instruction);
  void checkRange(const Instruction &instruction) const;
  void checkOnce(const Instruction &instruction);
  void checkIdle(const Instruction &instruction) const;
  size_t jump(size_t target);
  size_t branch(const Instruction &instruction);
  void compute(const Instruction &instruction);
  void accessMemory(const Instruction &instruction);
  void loadWeights(const Instruction &instruction);
  void multiply(const Instruction &instruction);
  size_t runVectorLoop();
  void startTransfer(const Instruction &instruction);
  void signal(const Instruction &instruction);
  void await(const Instruction &instruction);
  void readSemaphore(const Instruction &instruction);
  ScalarValue identify(const Instruction &instruction) const;
  void useIci(const Instruction &instruction);
  void readRemoteCopy(const Instruction &instruction, IciCommand &command);
  void halt();

  void setState(UnitState state);
  void countVmemUse(const Footprint &footprint, const Cost &cost);
  void checkForNan(ElementType type, const Region &region) const;
  /// Whether the NaNs that are about to leave for or from `region` are to be
  /// replaced. Throws if they end the run.
  bool replacesNan(const Region &region) const;

  template <typename Operation>
  void issue(ComputeUnit &unit, Opcode opcode, const Operation &operation);
  template <typename Condition>
  void stallUntil(UnitState reason, const sc_core::sc_event &event,
                  Condition condition);
  void awaitComputeUnits();
  /// Lets the simulation catch up with `localTime`.
  void synchronize();

  CoreUnits units;
  CoreResources &core;
  const Launch &launch;
  const Executable &executable;
  AccessChecker checker;
  Registers registers;
  /// Only a timing-only launch has it.
  std::optional<KnownValues> knownValues;
  std::vector<Array> arrays;
  VectorExecutor vectorExecutor;
  VectorLoop loop;
  std::vector<size_t> returnStack;
  size_t pc;
  int64_t awaited = 0;
  int64_t kernelRun = 0;
  Cycle localTime = 0;
  Cycle synchronizedAt = 0;
};

} // namespace tpusim
