#pragma once

#include "sim/model/interpreter/CallRecord.h"
#include "sim/model/interpreter/DecodedProgram.h"
#include "sim/model/interpreter/KnownValues.h"
#include "sim/model/interpreter/OnceLog.h"

namespace tpusim {

/// Executes the program of one core during one launch, without regard to time.
/// It keeps the registers, checks every access, computes the values of matrix
/// and vector instructions, and counts. Whatever takes time on another unit, or
/// makes the scalar unit wait, it gives out as a command.
///
/// With values, each command must be carried out before the next is asked for.
/// A timing-only run may ask as far ahead as `canRunAhead` allows.
class Interpreter {
public:
  /// All must outlive it.
  Interpreter(const Launch &launch, const Target &target, int64_t core,
              const OnChipMemory &memory, OnceLog &onceLog);

  /// The first command is `Launch`, and the last is `Halt` or `Fail`.
  Command next() {
    if (replayed.empty())
      return interpretNext();
    return std::exchange(replayed, replayed.subspan(1)).front();
  }
  /// Whether it holds commands that it has yet to give out.
  bool isReplaying() const { return !replayed.empty(); }
  bool canRunAhead() const { return !isStopped; }
  /// Gives the result of the last command, which was `ReadSemaphore`.
  void answer(int64_t value);
  [[noreturn]] void rethrowFailure() const { std::rethrow_exception(failure); }

  /// The last command of each kind, with its true addresses.
  const HbmAccess &latestAccess() const { return access; }
  const Transfer &latestTransfer() const { return transfer; }
  const IciCommand &latestIciCommand() const { return iciCommand; }

  /// All but the cycles.
  CoreStatistics takeStatistics();

private:
  using Decoded = DecodedProgram::Decoded;

  Command interpretNext();
  /// Stops with `pc` at the instruction that has given work.
  const Work &runUntilWork();
  /// For the instructions that `runUntilWork` does not execute itself. Returns
  /// null if there is no work, and sets `nextPc` if the program jumps.
  const Work *execute(const Decoded &decoded, const Instruction &instruction);
  const Work &simpleWork(Action action, int64_t semaphore = 0,
                         int64_t amount = 0, int64_t unit = 0);
  /// `extra` is anything beyond the operands that the work depends on.
  const Work &workOf(const Decoded &decoded, Action action,
                     std::initializer_list<int64_t> extra, auto &&fill);

  // Interpreter.cpp has the scalar unit's own instructions.
  /// For operands that are unknown, or have a base.
  ScalarValue computeWithCare(const DecodedProgram::Scalar &scalar) const;
  void enterKernel(size_t label);
  [[noreturn]] void failRangeCheck(int64_t value, int64_t limit) const;
  void checkOnce(const Instruction &instruction);
  const Work *accessMemory(const Instruction &instruction);
  ScalarValue identify(const Instruction &instruction) const;
  const Work *checkIdle(const Instruction &instruction);
  const Work &signal(const Instruction &instruction);
  const Work &signalAtOnce(int64_t semaphore, int64_t amount);
  const Work &await(const Instruction &instruction);
  const Work &halt(const Instruction &instruction);

  // InterpreterCalls.cpp has these.
  const Work *call(size_t callee);
  void returnFromCall();
  /// Returns whether it replays the call.
  bool replayOrRecord(size_t callee);
  void record(const Command &command);
  /// Must precede whatever a `CallRecord` cannot replay.
  std::unique_ptr<CallRecord> stopRecording();

  // InterpreterUnits.cpp has those for the other units.
  int64_t mxuOf(const Decoded &decoded) const;
  const Work &loadWeights(const Decoded &decoded);
  const Work &multiply(const Decoded &decoded);
  const Work &runVectorLoop(const Decoded &decoded);
  const Work *startTransfer(const Decoded &decoded);
  const Work &useIci(const Decoded &decoded);
  void readRemoteCopy(const Instruction &instruction);
  void countHostCopy(const Footprint &footprint, int64_t bytes);
  void countVmemUse(const Work &work);
  void checkForNan(ElementType type, const Region &region) const;
  /// Whether the NaNs that are about to leave for or from `region` are to be
  /// replaced. Throws if they end the run.
  bool replacesNan(const Region &region) const;

  const Launch &launch;
  const Executable &executable;
  const Target &target;
  DecodedProgram &program;
  int64_t core;
  const OnChipMemory &memory;
  OnceLog &onceLog;
  AccessChecker checker;
  Registers registers;
  /// Only a timing-only launch has it.
  std::optional<KnownValues> knownValues;
  /// Whether the results of compute instructions can matter at all.
  bool followsTensors;
  /// What each MXU holds.
  std::vector<std::optional<WeightLoad>> tiles;
  std::vector<size_t> returnStack;

  size_t pc, nextPc;
  /// The scalar unit's cycles since the last command.
  Cycle elapsed = 0;
  /// What it still spends on the last instruction, after that one's command.
  Cycle afterwards = 0;
  bool isLaunching = true, isStopped = false;
  std::exception_ptr failure;

  std::vector<int64_t> key;
  VectorLoop loop;
  HbmAccess access;
  std::array<std::byte, 8> staging{};
  Transfer transfer;
  IciCommand iciCommand;
  /// By their semaphores.
  std::map<int64_t, KernelStatistics> unawaitedHostCopies;
  Omission omission = Omission::None; ///< Of the current kernel.

  CoreStatistics kernels;
  /// Where the counts go.
  KernelStatistics *kernel;

  /// By the kernel's first instruction. A null one stands for a failed attempt.
  std::map<size_t, std::vector<std::unique_ptr<CallRecord>>> records;
  int64_t recordedAfterClears = 0;
  std::unique_ptr<CallRecord> recording;
  size_t recordedCallee = 0;
  bool isCallsPause = false;
  KernelStatistics *callersKernel = nullptr;
  std::span<const Command> replayed;
};

/// The fault of a failed check, whose note is its message if it has one.
Error failedCheck(std::string_view note, int64_t value, int64_t limit,
                  const Dims &shown);

} // namespace tpusim
