#include "sim/model/interpreter/Interpreter.h"

#include "sim/assembly/Disassembler.h"
#include "sim/support/Errors.h"
#include "sim/support/PackedElements.h"

namespace tpusim {

static constexpr int64_t maxSemaphoreCount = 1LL << 40;
/// Beyond this the scalar unit's own cycles become a command, so that even an
/// endless loop lets time pass.
static constexpr Cycle longestDelay = 4096;

Interpreter::Interpreter(const Launch &launch, const Target &target,
                         int64_t core, const OnChipMemory &memory,
                         OnceLog &onceLog)
    : launch(launch), executable(*launch.executable), target(target),
      program(*launch.decoded), core(core), memory(memory), onceLog(onceLog),
      checker(launch, target.hostBytes()), registers(executable),
      followsTensors(launch.computeValues || launch.knownHbm->followsTensors),
      tiles(target.mxu.count), pc(launch.entry), nextPc(pc),
      kernels(executable.kernels.size() + 1), kernel(&kernels.back()) {
  if (!launch.computeValues)
    knownValues.emplace(launch, target, memory, registers);
}

Command Interpreter::interpretNext() {
  const Work *work = nullptr;
  try {
    work = &runUntilWork();
  } catch (const Error &) {
    failure = std::current_exception();
    isStopped = true;
    elapsed = 0;
    work = &simpleWork(Action::Fail);
  }
  Command command = {work->number,
                     static_cast<uint16_t>(
                         std::exchange(elapsed, std::exchange(afterwards, 0))),
                     work->action, static_cast<uint32_t>(pc)};
  // The first command after the start of a recording is the call's own pause.
  if (recording && !std::exchange(isCallsPause, false))
    record(command);
  return command;
}

void Interpreter::answer(int64_t value) {
  registers.write(executable.code[pc].operand(0), {value});
  isStopped = false;
}

CoreStatistics Interpreter::takeStatistics() {
  stopRecording();
  if (kernel == &kernels.back())
    kernel->calls = 1;
  return std::move(kernels);
}

const Work &Interpreter::simpleWork(Action action, int64_t semaphore,
                                    int64_t amount, int64_t unit) {
  uint32_t site = action == Action::Wait && program.sites.count() > 0
                      ? program.sites.siteOf(pc)
                      : 0;
  // The numbers of forms are not negative.
  std::array<int64_t, 4> words = {
      ~(int64_t{site} << 8 | static_cast<int64_t>(action)), semaphore, amount,
      unit};
  return program.works.intern(words, action, [&](Work &work) {
    work.site = site;
    work.semaphore = semaphore;
    work.amount = amount;
    work.unit = unit;
    if (action == Action::AccessHbm)
      work.access = {access.write, access.type, access.address};
  });
}

const Work &Interpreter::runUntilWork() {
  if (std::exchange(access.data, nullptr) && !access.write)
    registers.write(
        executable.code[pc].operand(field::ScalarLoad::Dest),
        {loadScalarAt(access.type, staging.data(), access.address)});
  const size_t end = executable.code.size();
  if (isLaunching) {
    // A launch after the first counts for its first kernel.
    bool followsHalt =
        nextPc != pc && executable.code[pc].opcode() == Opcode::Halt;
    if (!followsHalt || nextPc == end ||
        executable.code[nextPc].opcode() != Opcode::Kernel) {
      isLaunching = false;
      return simpleWork(Action::Launch);
    }
  }

  while (true) {
    if (elapsed > longestDelay) [[unlikely]]
      return simpleWork(Action::Pause, 0, std::exchange(elapsed, 0));
    if (nextPc == end) [[unlikely]]
      throw fault("the program ran past its end without a halt");
    pc = nextPc++;
    const Decoded &decoded = program.at(pc);
    const DecodedProgram::Scalar &scalar = decoded.scalar;

    if (decoded.opcode == Opcode::ScalarAlu) {
      ScalarValue a = registers.peek(scalar.sources[0]),
                  b = registers.peek(scalar.sources[1]),
                  c = registers.peek(scalar.sources[2]);
      registers.write(
          scalar.dest,
          (a.origin | a.base | b.origin | b.base | c.origin | c.base) == 0
              ? ScalarValue{scalar.function(a.bits, b.bits, c.bits)}
              : computeWithCare(scalar));
      ++kernel->instructions;
      elapsed += scalar.cycles;
    } else if (decoded.opcode >= Opcode::BranchEq &&
               decoded.opcode <= Opcode::BranchGe) {
      int64_t left = registers.require(registers.read(scalar.sources[0]));
      int64_t right = registers.require(registers.read(scalar.sources[1]));
      Opcode opcode = decoded.opcode;
      bool holds = opcode <= Opcode::BranchNe ? left == right : left < right;
      bool jumps =
          holds != (opcode == Opcode::BranchNe || opcode == Opcode::BranchGe);
      if (jumps)
        nextPc = scalar.dest;
      ++kernel->instructions;
      elapsed += jumps ? target.scalar.branchCycles : 1;
    } else if (decoded.opcode == Opcode::Check) {
      ScalarValue a = registers.read(scalar.sources[0]),
                  b = registers.read(scalar.sources[1]);
      if ((a.origin | b.origin) == known && (a.bits < 0 || a.bits >= b.bits))
        failRangeCheck(a.bits, b.bits);
    } else if (const Work *work = execute(decoded, executable.code[pc])) {
      return *work;
    }
  }
}

ScalarValue
Interpreter::computeWithCare(const DecodedProgram::Scalar &scalar) const {
  std::array<ScalarValue, 3> operands;
  ScalarValue result;
  for (size_t i = 0; i < operands.size(); ++i) {
    operands[i] = registers.peek(scalar.sources[i]);
    // Keep the first input that is lacking, so that an error can name it.
    if (result.origin <= 0)
      result.origin = merge(result.origin, operands[i].origin);
  }
  if (result.origin == known) {
    auto &[a, b, c] = operands;
    result.bits = scalar.function(a.bits, b.bits, c.bits);
    // The result moves as far as one operand does.
    if (scalar.wideOp == AluOp::Select && b.base == c.base) {
      result.base = b.base;
      b.base = c.base = noBase;
    } else if (scalar.wideOp == AluOp::Add && a.base == noBase) {
      result.base = std::exchange(b.base, noBase);
    } else if (scalar.wideOp == AluOp::Add || scalar.wideOp == AluOp::Sub ||
               scalar.wideOp == AluOp::Mov) {
      result.base = std::exchange(a.base, noBase);
    }
  }
  for (ScalarValue operand : operands)
    registers.inspect(operand);
  return result;
}

/// The others depend on memory or on other cores, or change more than a
/// `CallRecord` keeps.
static bool isReplayable(Opcode opcode) {
  using enum Opcode;
  return std::ranges::count(
             std::initializer_list<Opcode>{
                 Matmul, LoadWeights, VectorLoop, Jump, DmaCopy, SemaphoreWait,
                 Drain, DmaGather, DmaScatter, SemaphoreSignal, SemaphoreIdle,
                 Call, Return, BufferAddress, Identify},
             opcode) > 0;
}

const Work *Interpreter::execute(const Decoded &decoded,
                                 const Instruction &instruction) {
  if (recording && !isReplayable(decoded.opcode))
    stopRecording();
  // These take no time.
  switch (decoded.opcode) {
  case Opcode::Kernel:
    enterKernel(instruction.operand(0).value);
    return &simpleWork(Action::EnterKernel);
  case Opcode::CheckOnce:
    checkOnce(instruction);
    return nullptr;
  case Opcode::SemaphoreIdle:
    return checkIdle(instruction);
  default:
    break;
  }

  ++kernel->instructions;
  ++elapsed;
  switch (decoded.opcode) {
  case Opcode::LoadWeights:
    return &loadWeights(decoded);
  case Opcode::Matmul:
    return &multiply(decoded);
  case Opcode::VectorLoop:
    return &runVectorLoop(decoded);
  case Opcode::Call:
    return omission != Omission::None ? nullptr
                                      : call(instruction.operand(0).value);
  case Opcode::Jump:
    nextPc = instruction.operand(0).value;
    elapsed += target.scalar.branchCycles - 1;
    return nullptr;
  case Opcode::Return:
    returnFromCall();
    return nullptr;
  case Opcode::ScalarLoad:
  case Opcode::ScalarStore:
    return accessMemory(instruction);
  case Opcode::BufferAddress: {
    size_t buffer = instruction.operand(1).value;
    buffer = executable.buffers[buffer].overwrites.value_or(buffer);
    registers.write(instruction.operand(0), {launch.bindings[buffer].address});
    return nullptr;
  }
  case Opcode::Identify:
    registers.write(instruction.operand(0), identify(instruction));
    return nullptr;
  case Opcode::IciCopy:
  case Opcode::IciSignal:
  case Opcode::IciWait:
    return &useIci(decoded);
  case Opcode::IciBegin:
    return &simpleWork(Action::BeginCollective);
  case Opcode::Drain:
    return &simpleWork(Action::Drain);
  case Opcode::DmaCopy:
  case Opcode::DmaGather:
  case Opcode::DmaScatter:
    return startTransfer(decoded);
  case Opcode::SemaphoreWait:
    return &await(instruction);
  case Opcode::SemaphoreSignal:
    return &signal(instruction);
  case Opcode::SemaphoreRead:
    isStopped = true;
    return &simpleWork(
        Action::ReadSemaphore,
        registers.readUpTo(instruction, 1, target.dma.semaphores - 1));
  case Opcode::Halt:
    return &halt(instruction);
  default:
    assert(false && "the verifier keeps loop bodies inside their loops");
    return nullptr;
  }
}

/// What comes before the first label counts for the first kernel entered.
void Interpreter::enterKernel(size_t label) {
  if (kernel == &kernels.back())
    std::swap(kernels[label], *kernel);
  kernel = &kernels[label];
  ++kernel->calls;
  omission = launch.omissions ? (*launch.omissions)[label] : Omission::None;
  onceLog.enterKernel(core);
  if (knownValues)
    knownValues->enterKernel();
}

/// Fills the note from its end, since a file's name in front may hold braces
/// too.
static Error faultOfNote(std::string_view note, const Dims &shown) {
  std::string message(note);
  for (int i = shown.size(); i-- > 0;)
    if (size_t at = message.rfind("{}"); at != std::string::npos)
      message.replace(at, 2, std::to_string(shown[i]));
  return fault("{}", message);
}

Error failedCheck(std::string_view note, int64_t value, int64_t limit,
                  const Dims &shown) {
  return note.empty() ? fault("{} is not from 0 to below {}", value, limit)
                      : faultOfNote(note, shown);
}

void Interpreter::failRangeCheck(int64_t value, int64_t limit) const {
  Dims shown;
  for (const Operand &operand : executable.code[pc].field(field::Check::Shown))
    shown.append(registers.read(operand).bits);
  throw failedCheck(executable.noteOf(pc), value, limit, shown);
}

void Interpreter::checkOnce(const Instruction &instruction) {
  std::vector<int64_t> values;
  for (const Operand &operand : instruction.field(0)) {
    ScalarValue value = registers.read(operand);
    if (value.origin != known)
      return;
    values.push_back(value.bits);
  }
  if (onceLog.isFirst(core, pc, std::move(values)))
    return;
  Dims shown;
  for (const Operand &operand : instruction.field(1))
    shown.append(registers.read(operand).bits);
  std::string_view note = executable.noteOf(pc);
  throw faultOfNote(note.empty() ? "a key comes a second time" : note, shown);
}

const Work *Interpreter::accessMemory(const Instruction &instruction) {
  bool write = instruction.opcode() == Opcode::ScalarStore;
  int addressField = write ? int{field::ScalarStore::Address}
                           : int{field::ScalarLoad::Address};
  Space space = spaceOf(instruction, addressField);
  ScalarValue address = registers.readAddress(instruction, addressField);
  if (write && space == Space::Smem)
    registers.readKnown(instruction.field(addressField)[1]);
  ElementType type = instruction.type();
  int64_t bytes = byteSizeOf(type);

  Region region;
  if (address.origin == known) {
    region = Region::ofElements(space, address.bits, type, 1, {}, {});
    checker.check(region, write);
  }
  std::byte *data = nullptr;
  if (!knownValues)
    data = space == Space::Hbm
               ? staging.data()
               : memory.at(space, byteAddressOf(type, address.bits));

  if (write) {
    ScalarValue value =
        registers.read(instruction.operand(field::ScalarStore::Value));
    if (knownValues) {
      knownValues->store(type, space, address, value);
    } else if (isPacked(type)) {
      writePacked(data, address.bits & 1, static_cast<std::byte>(value.bits));
    } else {
      storeScalar(type, data, value.bits);
      if (std::span<std::byte> element(data, bytes);
          launch.nanWatch && space == Space::Hbm &&
          containsNan(type, element) && replacesNan(region))
        replaceNanByOne(type, element);
    }
  } else if (knownValues || space != Space::Hbm) {
    registers.write(instruction.operand(field::ScalarLoad::Dest),
                    knownValues
                        ? knownValues->load(instruction, executable.noteOf(pc))
                        : ScalarValue{loadScalarAt(type, data, address.bits)});
  }

  if (space == Space::Hbm) {
    (write ? kernel->hbmWriteBytes : kernel->hbmReadBytes) += bytes;
    access = {write, type, address.bits, data};
    // The time of writing half a byte depends on which half it is.
    return &simpleWork(Action::AccessHbm, write, static_cast<int64_t>(type),
                       isPacked(type) ? address.bits & 1 : 0);
  }
  if (space == Space::Smem) {
    elapsed += target.scalar.smemCycles - 1;
    return nullptr;
  }
  (write ? kernel->vmemWriteBytes : kernel->vmemReadBytes) += bytes;
  // A load's address may be unknown, and both modes must count the same.
  if (write)
    kernel->vmemPeakBytes = std::max(kernel->vmemPeakBytes, region.end);
  afterwards = target.scalar.vmemCycles - 1;
  return &simpleWork(Action::Drain);
}

ScalarValue Interpreter::identify(const Instruction &instruction) const {
  auto of = static_cast<Identity>(instruction.operand(1).value);
  int64_t modulus = registers.readUpTo(instruction, 2, INT32_MAX);
  ScalarValue value = {of == Identity::Core ? core : launch.chip};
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

const Work *Interpreter::checkIdle(const Instruction &instruction) {
  int64_t first = registers.readUpTo(instruction, 0, target.dma.semaphores - 1);
  int64_t count =
      registers.readUpTo(instruction, 1, target.dma.semaphores - first);
  if (recording)
    recording->noteSemaphores(first, count);
  for (const AccessChecker::Promise &promise : checker.outstanding())
    if (promise.semaphore >= first && promise.semaphore < first + count)
      throw missingWait(executable,
                        promise.owned.writes.empty() ? "signal" : "transfer",
                        promise.instruction, promise.semaphore);
  return executable.cores > 1 ? &simpleWork(Action::CheckIdle, first, count)
                              : nullptr;
}

const Work &Interpreter::signal(const Instruction &instruction) {
  int64_t semaphore =
      registers.readUpTo(instruction, 0, target.dma.semaphores - 1);
  int64_t amount = registers.readUpTo(instruction, 1, maxSemaphoreCount);
  int64_t hops =
      registers.readUpTo(instruction, 2, INT32_MAX) % executable.cores;
  return hops == 0 ? signalAtOnce(semaphore, amount)
                   : simpleWork(Action::Signal, semaphore, amount, hops);
}

const Work &Interpreter::signalAtOnce(int64_t semaphore, int64_t amount) {
  if (amount > 0)
    checker.promise({semaphore, amount, {}, pc});
  return simpleWork(Action::Signal, semaphore, amount);
}

const Work &Interpreter::await(const Instruction &instruction) {
  int64_t semaphore =
      registers.readUpTo(instruction, 0, target.dma.semaphores - 1);
  int64_t count = registers.readUpTo(instruction, 1, maxSemaphoreCount);
  // Another core may yet signal. If none does, the simulation runs dry.
  if (int64_t most = checker.consume(semaphore, count);
      most < count && executable.cores == 1)
    throw fault("deadlock: semaphore {} can reach only {} of the {} awaited",
                semaphore, most, count);
  return simpleWork(Action::Wait, semaphore, count);
}

const Work &Interpreter::halt(const Instruction &instruction) {
  for (const AccessChecker::Promise &promise : checker.outstanding())
    if (!promise.owned.writes.empty())
      throw fault("DMA race with the end of the program: the transfer of "
                  "instruction {} has had no wait on semaphore {}",
                  promise.instruction, promise.semaphore);
  isLaunching = registers.readKnown(instruction.operand(0)) != 0;
  isStopped = !isLaunching;
  return simpleWork(isLaunching ? Action::HaltForRelaunch : Action::Halt);
}

} // namespace tpusim
