/// The scalar unit's part in talking to other chips.

#include "sim/model/core/ScalarUnit.h"

#include "sim/support/Errors.h"

namespace tpusim {

ScalarValue ScalarUnit::identify(const Instruction &instruction) const {
  auto of = static_cast<Identity>(instruction.operand(1).value);
  int64_t modulus = registers.readUpTo(instruction, 2, INT32_MAX);
  ScalarValue value = {of == Identity::Core ? units.number : launch.chip};
  if (of == Identity::Chip && launch.periods != Coordinates{})
    value.origin = otherChips;
  if (int64_t axis = axisOfIdentity(instruction.operand(1).value); axis >= 0) {
    int64_t period = launch.periods[axis];
    value.bits = executable.topology.coordinatesOf(launch.chip)[axis];
    if (period != 0 && (modulus == 0 || period % modulus != 0))
      value.origin = otherChips;
  }
  if (modulus > 0)
    value.bits %= modulus;
  return value;
}

void ScalarUnit::readRemoteCopy(const Instruction &instruction,
                                IciCommand &command) {
  command.transfer = registers.readTransfer(instruction);
  if (int64_t op = instruction.operand(field::IciCopy::Combiner).value; op > 0)
    command.combiner = combiners[op - 1];
  command.onto = registers.readOnto(instruction, command.transfer);
  command.movesValues = launch.computeValues;
  command.sourceAddress =
      registers.readAddress(instruction, field::Dma::Source).origin;
  command.destAddress =
      merge(registers.readAddress(instruction, field::Dma::Dest).origin,
            registers.read(instruction.operand(field::IciCopy::Onto)).origin);
  int64_t bytes =
      byteSizeOf(command.transfer.type, command.transfer.shape.product());
  if (bytes == 0) {
    command.opcode = Opcode::IciSignal;
    return;
  }

  // Buffers lie alike on all chips, so the far end is checked here too.
  Footprint footprint = command.transfer.footprint();
  if (registers.readAddress(instruction, field::Dma::Source).origin == known)
    checker.check(footprint.reads[0], /*write=*/false);
  if (registers.readAddress(instruction, field::Dma::Dest).origin == known) {
    checker.checkBounds(footprint.writes[0], /*write=*/true);
    if (registers.read(instruction.operand(field::IciCopy::Onto)).origin ==
        known)
      checker.checkBounds(command.onto.footprint().reads[0], /*write=*/false);
  }
  if (knownValues && command.destAddress != known)
    knownValues->sendToUnknownAddress(
        command.destAddress, command.sourceAddress, footprint.reads[0]);
  KernelStatistics &kernel = core.ledger.kernel();
  kernel.hbmReadBytes += command.combiner ? 2 * bytes : bytes;
  kernel.hbmWriteBytes += bytes;
  if (Router::firstLinkOf(units.ici.router.routeOf(command.offset)) >= 0)
    kernel.iciBytes += bytes;
}

void ScalarUnit::useIci(const Instruction &instruction) {
  IciCommand command = {instruction.opcode()};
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
    readRemoteCopy(instruction, command);
  if (waits)
    command.count =
        registers.readUpTo(instruction, field::IciWait::Count, INT32_MAX);
  if (!waits || queue != 0)
    return units.ici.post(queue, command, localTime);

  awaited = command.semaphore;
  synchronize();
  setState(UnitState::Ici);
  while (!units.ici.tryTake(command.semaphore, command.count))
    sc_core::wait(units.ici.signalled());
  setState(UnitState::Busy);
  synchronize();
}

} // namespace tpusim
