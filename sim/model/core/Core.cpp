#include "sim/model/core/Core.h"

#include "sim/assembly/Disassembler.h"

#include "sim/support/Errors.h"

namespace tpusim {

Core::Core(const sc_core::sc_module_name &name, const Target &target,
           Agenda &agenda, std::vector<Semaphores *> &semaphoresOfCores,
           MemoryPort::Socket &socket, Cmem &cmem, IciUnit &ici,
           OnceLog &onceLog, sc_core::sc_mutex &partialWrites,
           std::function<void(std::optional<Error>)> onStop)
    : sc_module(name), number(std::ssize(semaphoresOfCores)),
      semaphoresOfCores(semaphoresOfCores), ici(ici), onceLog(onceLog),
      onStop(std::move(onStop)), resources(target, agenda, cmem),
      scalarAlarm(agenda), memory(socket, resources.clock),
      dma("dma", resources, memory, semaphores,
          [this](const Error &error, size_t instruction) {
            this->onStop(locate(error, instruction));
          }) {
  memory.partialWrites = &partialWrites;
  semaphoresOfCores.push_back(&semaphores);
  mxus.init(target.mxu.count, [&](const char *unitName, size_t index) {
    return new MatrixUnit(unitName, resources, static_cast<int64_t>(index));
  });
  SC_THREAD(runScalarUnit);
  set_stack_size(1 << 20);
}

void Core::start(const Launch &newLaunch) {
  launch = &newLaunch;
  memory.beforeWrite = launch->beforeWrite;
  resources.ledger.begin(launch->executable->kernels.size(),
                         launch->decoded->sites.count(),
                         launch->observersOf(number));
  resources.memory.values =
      std::make_unique<CoreValues>(launch->backlog, resources.target.mxu.count,
                                   resources.memory.vmem.data());
  scalar.emplace(CoreUnits{number, resources, scalarAlarm, mxus, vector, dma,
                           semaphores, memory, semaphoresOfCores, ici, onceLog},
                 *launch);
  started.notify(sc_core::SC_ZERO_TIME);
}

void Core::runScalarUnit() {
  while (true) {
    while (!scalar)
      sc_core::wait(started);
    std::optional<Error> failure;
    try {
      scalar->run();
    } catch (const UnknownValue &unknown) {
      lacked = unknown.origin;
      failure = locate(unknown);
    } catch (const Error &error) {
      failure = locate(error);
    }
    finalStatistics = scalar->interpreter.takeStatistics();
    resources.ledger.finish(finalStatistics);
    scalar.reset();
    resources.memory.values->finish();
    onStop(failure);
  }
}

void Core::describe(Fingerprint &fingerprint) const {
  scalar->describe(fingerprint);
  for (const MatrixUnit &mxu : mxus)
    mxu.describe(fingerprint);
  vector.describe(fingerprint);
  dma.describe(fingerprint);
  semaphores.describe(fingerprint);
  resources.vmemPorts.describe(fingerprint);
  resources.ledger.describe(fingerprint);
}

Error Core::describeDeadlock() const {
  return locate(fault("deadlock: no core is left to signal semaphore {}",
                      scalar ? scalar->lastAwaitedSemaphore() : 0));
}

Error Core::locate(const Error &error) const {
  return scalar ? locate(error, scalar->currentInstruction()) : error;
}

Error Core::locate(const Error &error, size_t instruction) const {
  const Executable &executable = *launch->executable;
  const KernelLabel &label = executable.labelOf(currentLabel());
  std::string kernel = fmt::format("'{}'", label.name);
  if (!label.source.empty())
    kernel += fmt::format(" ({})", label.source);
  if (executable.cores > 1)
    kernel += fmt::format(" on core {}", number);
  if (executable.topology.chips() > 1)
    kernel += fmt::format(" on chip {}", launch->chip);
  const InstructionInfo &info = executable.code[instruction].info();
  // A check's note is its whole message.
  if (info.opcode == Opcode::Check || info.opcode == Opcode::VectorCheck ||
      info.opcode == Opcode::CheckOnce)
    return {error.kind(), fmt::format("kernel {}: {}", kernel, error.what())};
  return {error.kind(),
          fmt::format("kernel {}, {} ({}): {}\n  instruction {}: {}", kernel,
                      nameInstruction(executable, instruction), info.mnemonic,
                      error.what(), instruction,
                      disassemble(executable, instruction))};
}

} // namespace tpusim
