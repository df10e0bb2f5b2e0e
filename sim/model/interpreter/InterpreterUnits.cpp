/// The instructions that the scalar unit hands to other units.

#include "sim/model/interpreter/Interpreter.h"

#include "sim/cost/MatrixUnitSpec.h"
#include "sim/support/Errors.h"

#include <cmath>

namespace tpusim {

const Work &Interpreter::workOf(const Decoded &decoded, Action action,
                                std::initializer_list<int64_t> extra,
                                auto &&fill) {
  const DecodedProgram::Form &form = *decoded.form;
  size_t length = 1 + extra.size() + form.registers.size();
  if (key.size() < length)
    key.resize(length);
  int64_t *word = key.data();
  *word++ = form.number;
  for (int64_t value : extra)
    *word++ = value;
  for (const Registers::Source &source : form.registers)
    *word++ = registers.require(registers.read(source));
  return program.works.intern({key.data(), length}, action, [&](Work &made) {
    made.site = program.sites.siteOf(pc);
    fill(made);
  });
}

void Interpreter::countVmemUse(const Work &work) {
  kernel->vmemReadBytes += work.cost.vmemReadBytes;
  kernel->vmemWriteBytes += work.cost.vmemWriteBytes;
  kernel->vmemPeakBytes =
      std::max({kernel->vmemPeakBytes, work.reads.end, work.writes.end});
}

int64_t Interpreter::mxuOf(const Decoded &decoded) const {
  int64_t unit = registers.require(registers.read(decoded.scalar.sources[0]));
  return unit >= 0 && unit < target.mxu.count
             ? unit
             : registers.readUpTo(executable.code[pc], 0, target.mxu.count - 1);
}

const Work &Interpreter::loadWeights(const Decoded &decoded) {
  int64_t unit = mxuOf(decoded);
  const Work &work = workOf(decoded, Action::LoadWeights, {}, [&](Work &made) {
    made.unit = unit;
    made.weights = registers.readWeightLoad(executable.code[pc]);
    made.setFootprint(made.weights.footprint());
    checker.check(made.footprint);
    made.cost = costOf(target, made.weights);
  });
  checker.checkRacesInVmem(work.footprint);
  countVmemUse(work);
  tiles[unit] = work.weights;
  if (recording)
    recording->tiles[unit] = work.weights;
  if (followsTensors &&
      (!knownValues || knownValues->follow(unit, work.weights)))
    memory.values->load(unit, work.weights);
  return work;
}

const Work &Interpreter::multiply(const Decoded &decoded) {
  int64_t unit = mxuOf(decoded);
  if (!tiles[unit])
    throw fault("MXU {} has no weights loaded", unit);
  if (recording && !recording->tiles[unit])
    stopRecording();
  const WeightLoad &weights = *tiles[unit];
  auto read = [&] {
    return registers.readMatmul(executable.code[pc], weights);
  };
  int64_t kind = static_cast<int64_t>(weights.type) << 8 |
                 static_cast<int64_t>(weights.part);
  const Work &work =
      workOf(decoded, Action::Multiply,
             {kind, weights.depth << 32 | weights.columns}, [&](Work &made) {
               Matmul matmul = read();
               made.unit = unit;
               made.setFootprint(matmul.footprint());
               checker.check(made.footprint);
               made.cost = costOf(target, matmul);
               MatrixUnitSpec mxu(target);
               made.pace = mxu.paceOf(matmul.type, weights.type);
               made.usefulMacs = matmul.usefulMacs();
               made.paddedMacs =
                   matmul.rows.product() * mxu.macsPerRow(made.pace);
             });
  checker.checkRacesInVmem(work.footprint);
  countVmemUse(work);
  kernel->usefulMacs += work.usefulMacs;
  kernel->usefulMacsByType[static_cast<size_t>(work.pace)] += work.usefulMacs;
  kernel->paddedMacs += work.paddedMacs;
  kernel->extraPassMacs += work.usefulMacs == 0 ? work.paddedMacs : 0;
  if (followsTensors)
    if (Matmul matmul = read();
        !knownValues || knownValues->follow(unit, matmul))
      memory.values->multiply(unit, matmul);
  return work;
}

const Work &Interpreter::runVectorLoop(const Decoded &decoded) {
  std::span code = std::span(executable.code).subspan(pc);
  const Work &work =
      workOf(decoded, Action::RunVectorLoop, {}, [&](Work &made) {
        registers.readVectorLoop(code, loop);
        made.setFootprint(loop.footprint());
        checker.check(made.footprint);
        made.cost = costOf(target, loop);
        made.amount = decoded.form->countedInstructions - 1;
      });
  checker.checkRacesInVmem(work.footprint);
  countVmemUse(work);
  kernel->instructions += work.amount;
  nextPc = pc + decoded.form->length;
  if (!followsTensors)
    return work;
  registers.readVectorLoop(code, loop);
  if (knownValues && !knownValues->follow(loop, code.subspan(1)))
    return work;
  if (auto failed = memory.values->run(loop)) {
    pc += failed->position + 1;
    throw failedCheck(executable.noteOf(pc), failed->value, failed->limit,
                      {failed->value});
  }
  return work;
}

bool Interpreter::replacesNan(const Region &region) const {
  NanWatch &watch = *launch.nanWatch;
  if (watch.seen++ < watch.replaced)
    return true;
  if (!watch.stops)
    return false;
  throw Error(
      Error::Kind::CheckFailed,
      fmt::format("the first NaN leaves the core here, at {} address {:#x}",
                  nameOf(region.space), region.start));
}

void Interpreter::checkForNan(ElementType type, const Region &region) const {
  if (!launch.nanWatch || isShared(region.space))
    return;
  std::vector<std::span<std::byte>> runsWithNan;
  forEachIndex(region.counts, [&](const Dims &index) {
    std::span<std::byte> run(
        memory.at(region.space, region.start + index.dot(region.strides)),
        region.runBytes);
    if (containsNan(type, run))
      runsWithNan.push_back(run);
  });
  if (!runsWithNan.empty() && replacesNan(region))
    for (std::span<std::byte> run : runsWithNan)
      replaceNanByOne(type, run);
}

const Work *Interpreter::startTransfer(const Decoded &decoded) {
  const Instruction &instruction = executable.code[pc];
  transfer = registers.readTransfer(instruction);
  int64_t amount = 1;
  if (instruction.opcode() == Opcode::DmaCopy &&
      registers.readKnown(instruction.operand(field::DmaCopy::CountsBytes)))
    amount = transfer.shape.product() * byteSizeOf(transfer.type);
  if (amount == 0)
    return nullptr;
  if (omission == Omission::All)
    return &signalAtOnce(registers.readUpTo(instruction, field::Dma::Semaphore,
                                            target.dma.semaphores - 1),
                         amount);
  Footprint footprint = transfer.footprint();
  Region &source = footprint.reads[0];

  // Nothing can be checked at an unknown address.
  ScalarValue from = registers.readAddress(instruction, field::Dma::Source);
  ScalarValue to = registers.readAddress(instruction, field::Dma::Dest);
  if (from.origin != known)
    source = {};
  if (to.origin != known)
    footprint.writes[0] = {};
  checker.check(footprint);
  if (transfer.dest.space == Space::Smem)
    stopRecording();
  if (recording) {
    recording->noteAccess(from.base, source, /*write=*/false);
    recording->noteAccess(to.base, footprint.writes[0], /*write=*/true);
  }
  for (const Region &read : footprint.reads)
    if (const Region &dest = footprint.writes[0]; overlaps(read, dest))
      throw fault("the transfer writes {} address {:#x}, which it also reads",
                  nameOf(dest.space), dest.start);
  if (knownValues)
    knownValues->transfer(instruction, transfer, footprint);
  checkForNan(transfer.type, source);

  const Work &work = workOf(decoded, Action::Transfer, {}, [&](Work &made) {
    made.semaphore = registers.readUpTo(instruction, field::Dma::Semaphore,
                                        target.dma.semaphores - 1);
    made.amount = amount;
    made.setFootprint(footprint);
    made.transfer = std::make_unique<std::pair<Transfer, TransferCost>>(
        transfer, costOf(target, transfer));
    made.cost = made.transfer->second.engine;
    made.hbmBusyTime =
        std::llround(KernelStatistics::hbmTimePerCycle *
                     hbmBusyCycles(target, made.transfer->second.hbm,
                                   transfer.dest.space == Space::Hbm));
  });
  const TransferCost &cost = work.transfer->second;
  countVmemUse(work);
  (transfer.dest.space == Space::Hbm ? kernel->hbmWriteBytes
                                     : kernel->hbmReadBytes) +=
      cost.hbmPayloadBytes;
  kernel->hbmBusyTime += work.hbmBusyTime;
  kernel->cmemReadBytes += cost.cmemReadBytes;
  kernel->cmemWriteBytes += cost.cmemWriteBytes;
  checker.promise({work.semaphore, amount, std::move(footprint), pc});
  return &work;
}

void Interpreter::readRemoteCopy(const Instruction &instruction) {
  IciCommand &command = iciCommand;
  command.transfer = registers.readTransfer(instruction);
  if (int64_t op = instruction.operand(field::IciCopy::Combiner).value; op > 0)
    command.combiner = combiners[op - 1];
  command.onto = registers.readOnto(instruction, command.transfer);
  command.movesValues = launch.computeValues;
  command.sourceAddress =
      registers.readAddress(instruction, field::Dma::Source).origin;
  Origin dest = registers.readAddress(instruction, field::Dma::Dest).origin;
  command.destAddress = merge(
      dest, registers.read(instruction.operand(field::IciCopy::Onto)).origin);
  int64_t bytes =
      byteSizeOf(command.transfer.type, command.transfer.shape.product());
  if (bytes == 0) {
    command.opcode = Opcode::IciSignal;
    return;
  }

  // Buffers lie alike on all chips, so the far end is checked here too.
  Footprint footprint = command.transfer.footprint();
  if (command.sourceAddress == known)
    checker.check(footprint.reads[0], /*write=*/false);
  if (dest == known)
    checker.checkBounds(footprint.writes[0], /*write=*/true);
  if (command.isWithHost())
    return countHostCopy(footprint, bytes);
  if (command.destAddress == known)
    checker.checkBounds(command.onto.footprint().reads[0], /*write=*/false);
  else if (knownValues)
    knownValues->sendToUnknownAddress(command.destAddress,
                                      command.sourceAddress, footprint);
  kernel->hbmReadBytes += command.combiner ? 2 * bytes : bytes;
  kernel->hbmWriteBytes += bytes;
  bool leavesChip = false;
  for (int axis = 0; axis < maxAxes; ++axis)
    leavesChip |= command.offset[axis] % executable.topology.extents[axis] != 0;
  kernel->iciBytes += leavesChip ? bytes : 0;
}

void Interpreter::countHostCopy(const Footprint &footprint, int64_t bytes) {
  registers.require(
      {0, merge(iciCommand.sourceAddress, iciCommand.destAddress)});
  bool isToHost = iciCommand.transfer.dest.space == Space::Host;
  (isToHost ? kernel->hbmReadBytes : kernel->hbmWriteBytes) += bytes;
  KernelStatistics &awaited = unawaitedHostCopies[iciCommand.semaphore];
  (isToHost ? awaited.hostWriteBytes : awaited.hostReadBytes) += bytes;
  awaited.hostPeakBytes =
      std::max(awaited.hostPeakBytes,
               (isToHost ? footprint.writes[0] : footprint.reads[0]).end);
}

const Work &Interpreter::useIci(const Decoded &decoded) {
  const Instruction &instruction = executable.code[pc];
  IciCommand &command = iciCommand = {instruction.opcode()};
  bool copies = command.opcode == Opcode::IciCopy;
  bool waits = command.opcode == Opcode::IciWait;
  command.semaphore = registers.readUpTo(
      instruction, copies ? field::Dma::Semaphore : 0, iciSemaphoreCount - 1);
  int queueField = copies  ? int{field::IciCopy::Queue}
                   : waits ? int{field::IciWait::Queue}
                           : int{field::IciSignal::Queue};
  int64_t queue =
      registers.readUpTo(instruction, queueField, iciSemaphoreCount - 1);
  for (int axis = 0; axis < maxAxes && !waits; ++axis)
    command.offset[axis] =
        registers.readKnown(instruction.operand(queueField + 1 + axis));
  if (copies)
    readRemoteCopy(instruction);
  if (waits) {
    command.count =
        registers.readUpTo(instruction, field::IciWait::Count, INT32_MAX);
    if (auto awaited = unawaitedHostCopies.extract(command.semaphore))
      addWork(*kernel, awaited.mapped());
  }
  return workOf(decoded,
                waits && queue == 0 ? Action::AwaitIci : Action::PostToIci, {},
                [&](Work &made) {
                  made.unit = queue;
                  made.semaphore = command.semaphore;
                  made.amount = command.count;
                  made.ici = std::make_unique<IciCommand>(command);
                });
}

} // namespace tpusim
