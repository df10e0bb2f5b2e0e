/// Calls, and how a fast-forwarding run records and replays the outermost ones.

#include "sim/model/interpreter/Interpreter.h"

#include "sim/support/Errors.h"

namespace tpusim {

static constexpr size_t returnStackDepth = 64;
static constexpr size_t mostRecordsOfKernel = 8;
/// For all cores of a pod together. They take 12 bytes each.
static constexpr size_t mostRecordedCommands = 1 << 23;

/// An outermost call gives out the cycles so far, so that its commands do not
/// depend on what came before.
const Work *Interpreter::call(size_t callee) {
  if (returnStack.size() == returnStackDepth)
    throw fault("calls are nested more than {} deep", returnStackDepth);
  elapsed += target.scalar.branchCycles - 1;
  const Work *pause = nullptr;
  if (returnStack.empty()) {
    pause = &simpleWork(Action::Pause, 0, std::exchange(elapsed, 0));
    if (launch.fastForward && !followsTensors && replayOrRecord(callee))
      return pause;
  }
  returnStack.push_back(pc + 1);
  nextPc = callee;
  return pause;
}

void Interpreter::returnFromCall() {
  if (returnStack.empty())
    throw fault("there is no call to return from");
  nextPc = returnStack.back();
  returnStack.pop_back();
  elapsed += target.scalar.branchCycles - 1;
  if (!recording || !returnStack.empty())
    return;
  recording->lastCycles = elapsed;
  bool isReplayable = recordedAfterClears == program.works.clears() &&
                      recording->finish(registers, checker, program.works);
  std::unique_ptr<CallRecord> record = stopRecording();
  if (isReplayable) {
    program.recordedCommands += record->commands.size();
    records[recordedCallee].back() = std::move(record);
  }
}

bool Interpreter::replayOrRecord(size_t callee) {
  if (std::exchange(recordedAfterClears, program.works.clears()) !=
      program.works.clears()) {
    for (const auto &[_, ofKernel] : records)
      for (const std::unique_ptr<CallRecord> &record : ofKernel)
        program.recordedCommands -= record ? record->commands.size() : 0;
    records.clear();
  }
  std::vector<std::unique_ptr<CallRecord>> &ofKernel = records[callee];
  for (const std::unique_ptr<CallRecord> &record : ofKernel) {
    if (!record || !record->suits(registers, checker))
      continue;
    record->apply(registers);
    addWork(*kernel, record->counts);
    for (size_t mxu = 0; mxu < tiles.size(); ++mxu)
      if (record->tiles[mxu])
        tiles[mxu] = record->tiles[mxu];
    replayed = record->commands;
    afterwards = record->lastCycles;
    return true;
  }
  if (ofKernel.size() < mostRecordsOfKernel) {
    ofKernel.emplace_back();
    recordedCallee = callee;
    isCallsPause = true;
    recording = std::make_unique<CallRecord>(registers, checker);
    recording->tiles.resize(tiles.size());
    callersKernel = std::exchange(kernel, &recording->counts);
  }
  return false;
}

void Interpreter::record(const Command &command) {
  recording->noteCommand(command);
  size_t cores = executable.cores * launch.simulatedChips;
  if (program.recordedCommands + cores * recording->commands.size() >
      mostRecordedCommands)
    stopRecording();
}

std::unique_ptr<CallRecord> Interpreter::stopRecording() {
  if (recording) {
    kernel = callersKernel;
    addWork(*kernel, recording->counts);
    registers.endBases();
  }
  return std::move(recording);
}

} // namespace tpusim
