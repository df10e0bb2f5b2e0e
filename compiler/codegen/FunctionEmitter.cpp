#include "compiler/codegen/FunctionEmitter.h"

#include "compiler/codegen/VectorRegisters.h"
#include "compiler/ir/Locations.h"

namespace tpuc {

using tpusim::Instruction;
using tpusim::Opcode;
using tpusim::Operand;

template <typename T>
static Operand immediate(T value) {
  return Operand::immediate(static_cast<int64_t>(value));
}

static SmallVector<Operand, 8> immediates(ArrayRef<int64_t> values) {
  return llvm::map_to_vector<8>(values, Operand::immediate);
}

static Instruction start(Opcode opcode, ElementType type = ElementType::I64) {
  return Instruction(infoOf(opcode), type);
}

static Instruction startAlu(AluOp op) {
  return Instruction(infoOf(Opcode::ScalarAlu, op));
}

static int64_t numberOf(AluOp combiner) {
  return llvm::find(tpusim::combiners, combiner) -
         std::begin(tpusim::combiners);
}

static SmallVector<Operand, 8> spillAddress(int64_t slot) {
  return immediates({static_cast<int64_t>(Space::Smem),
                     ScalarRegisters::spillAddress(slot), 0});
}

LogicalResult FunctionEmitter::run() {
  if (int64_t bytes = registers.spillBytes() + emission.smemBlockBytes;
      bytes > emission.executable.target.smemBytes())
    return emitError(function.getLoc(), "the kernel's scalars need ")
           << bytes << " bytes of SMEM; raise smem.kib";
  return emitBlock(function.front());
}

LogicalResult FunctionEmitter::emitBlock(Block &block) {
  for (Operation &op : block) {
    markKernel(&op);
    nextStaging = ScalarRegisters::slotRegisters;
    size_t first = code.size();
    if (failed(emitOp(&op)))
      return failure();
    noteSource(&op, first);
    if (nextStaging > tpusim::scalarRegisterCount)
      return emitError(op.getLoc(),
                       "the operation needs too many scalars at once");
  }
  return success();
}

static bool isCustomKernel(func::FuncOp function) {
  auto buffers = function->getAttrOfType<kernel::BuffersAttr>(attr::buffers);
  return buffers && buffers.getCustom();
}

/// A custom kernel's faults are its author's, who needs to know the line.
void FunctionEmitter::noteSource(Operation *op, size_t first) {
  if (!isCustomKernel(function) ||
      !isa<tpu::LoadOp, tpu::StoreOp, tpu::LoadWeightsOp, tpu::MatmulOp,
           tpu::VectorLoopOp, tpu::DmaOp, tpu::WaitOp, tpu::SignalOp>(op))
    return;
  std::string note = SourcePlace::of(op->getLoc()).briefly();
  for (size_t index = first; index < code.size() && !note.empty(); ++index)
    if (const tpusim::InstructionInfo &info = code[index].info();
        !info.isVectorBody() && info.opcode != Opcode::VectorEnd)
      emission.executable.notes[index] = note;
}

/// A check's note is its whole message. Generated kernels are shared among
/// equal layers, so a place in the model must be in their message already.
void FunctionEmitter::noteMessage(tpu::CheckOp check, size_t index) {
  std::string place =
      isCustomKernel(function) ? SourcePlace::of(check.getLoc()).briefly() : "";
  emission.executable.notes[index] =
      place + (place.empty() ? "" : ": ") + check.getMessage().str();
}

/// A kernel's cycles run from the end of the kernel before it, and of the wait
/// for what was prefetched during that one.
void FunctionEmitter::markKernel(Operation *op) {
  if (isa<kernel::InvokeOp>(op) && std::exchange(isMarked, false))
    return;
  if (!isEntry(function) || isMarked || isa<tpu::WaitOp, arith::ConstantOp>(op))
    return;
  Operation *call = op;
  while (call && !isa<kernel::InvokeOp, scf::WhileOp, scf::IfOp>(call))
    call = call->getNextNode();
  if (!isa_and_nonnull<kernel::InvokeOp>(call))
    return;
  code.push_back(
      start(Opcode::Kernel).add(immediate(emission.labelOfCall.at(call))));
  isMarked = call != op;
}

LogicalResult FunctionEmitter::emitOp(Operation *op) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<scf::ForOp, scf::WhileOp, scf::IfOp, tpu::VectorLoopOp>(
          [&](auto typed) { return emit(typed); })
      .Case<kernel::InvokeOp, func::ReturnOp, tpu::BufferOp, tpu::ComputeOp,
            tpu::LoadOp, tpu::StoreOp, tpu::LoadWeightsOp, tpu::MatmulOp,
            tpu::DmaOp, tpu::WaitOp, tpu::SignalOp, tpu::IdleOp, tpu::CheckOp,
            tpu::CheckOnceOp, tpu::ReadSemaphoreOp, tpu::IdentifyOp,
            tpu::IciCopyOp, tpu::IciSignalOp, tpu::IciWaitOp>([&](auto typed) {
        emit(typed);
        return success();
      })
      .Case([&](scf::YieldOp yield) {
        auto loop = dyn_cast<scf::WhileOp>(yield->getParentOp());
        copyAll(slotsOf(loop ? ValueRange(loop.getBeforeArguments())
                             : yield->getParentOp()->getResults()),
                yield.getOperands());
        return success();
      })
      .Case([&](scf::ConditionOp condition) {
        copyAll(slotsOf(condition->getParentOp()->getResults()),
                condition.getArgs());
        return success();
      })
      .Case<arith::ConstantOp, tpu::RetypeOp>([](auto) { return success(); })
      .Default([](Operation *other) { return emitUnsupported(other); });
}

Operand FunctionEmitter::takeStagingRegister() {
  return Operand::scalar(nextStaging++);
}

Operand FunctionEmitter::read(Value value) {
  value = tpu::skipRetypes(value);
  TypedAttr constant;
  if (matchPattern(value, m_Constant(&constant)))
    return immediate(tpu::registerBitsOf(constant));
  if (auto lanes = vectorRegisters.find(value); lanes != vectorRegisters.end())
    return Operand::vector(lanes->second);
  int64_t slot = registers.slotOf(value);
  if (!ScalarRegisters::isSpilled(slot))
    return Operand::scalar(slot);
  Operand staged = takeStagingRegister();
  code.push_back(start(Opcode::ScalarLoad).add(staged).add(spillAddress(slot)));
  return staged;
}

FunctionEmitter::Operands FunctionEmitter::read(ValueRange values) {
  return llvm::map_to_vector<8>(values,
                                [&](Value value) { return read(value); });
}

FunctionEmitter::Operands FunctionEmitter::address(Space space, Value base) {
  return {immediate(space), read(base), immediate(0)};
}

Shape FunctionEmitter::slotsOf(ValueRange values) const {
  return llvm::map_to_vector<6>(values,
                                [&](Value v) { return registers.slotOf(v); });
}

void FunctionEmitter::define(int64_t slot,
                             function_ref<Instruction(Operand)> build) {
  bool spilled = ScalarRegisters::isSpilled(slot);
  Operand dest = spilled ? takeStagingRegister() : Operand::scalar(slot);
  Instruction instruction = build(dest);
  code.push_back(instruction);
  if (spilled)
    copy(slot, dest);
}

void FunctionEmitter::copy(int64_t slot, Operand source) {
  if (ScalarRegisters::isSpilled(slot))
    code.push_back(
        start(Opcode::ScalarStore).add(spillAddress(slot)).add(source));
  else if (source != Operand::scalar(slot))
    code.push_back(startAlu(AluOp::Mov).add(Operand::scalar(slot)).add(source));
}

void FunctionEmitter::copyAll(ArrayRef<int64_t> slots, ValueRange sources) {
  Operands operands = read(sources);
  for (auto [i, source] : llvm::enumerate(operands)) {
    if (source.kind != Operand::Scalar ||
        ScalarRegisters::isSpilled(source.value) ||
        !llvm::is_contained(slots.take_front(i), source.value))
      continue;
    Operand saved = takeStagingRegister();
    code.push_back(startAlu(AluOp::Mov).add(saved).add(source));
    source = saved;
  }
  for (auto [slot, source] : llvm::zip(slots, operands))
    copy(slot, source);
}

size_t FunctionEmitter::branch(Opcode opcode, Operand a, Operand b,
                               size_t target) {
  code.push_back(start(opcode).add(a).add(b).add(immediate(target)));
  return code.size() - 1;
}

void FunctionEmitter::land(size_t index) {
  Instruction &jump = code[index];
  jump.operand(jump.fieldCount() - 1) = immediate(code.size());
}

LogicalResult FunctionEmitter::emit(scf::ForOp loop) {
  Value counter = loop.getInductionVar();
  Shape slots = slotsOf(loop.getResults());
  slots.push_back(registers.slotOf(counter));
  SmallVector<Value> initial = loop.getInitArgs();
  initial.push_back(loop.getLowerBound());
  copyAll(slots, initial);

  auto test = [&](Opcode opcode, size_t target) {
    Operand current = read(counter);
    return branch(opcode, current, read(loop.getUpperBound()), target);
  };
  std::optional<APInt> trips = loop.getStaticTripCount();
  std::optional<size_t> skip;
  if (!trips || trips->isZero())
    skip = test(Opcode::BranchGe, 0);
  size_t top = code.size();
  if (failed(emitBlock(*loop.getBody())))
    return failure();
  define(slots.back(), [&](Operand dest) {
    return startAlu(AluOp::Add)
        .add(dest)
        .add(read(counter))
        .add(read(loop.getStep()));
  });
  test(Opcode::BranchLt, top);
  if (skip)
    land(*skip);
  return success();
}

LogicalResult FunctionEmitter::emit(scf::WhileOp loop) {
  copyAll(slotsOf(loop.getBeforeArguments()), loop.getInits());
  size_t top = code.size();
  if (failed(emitBlock(*loop.getBeforeBody())))
    return failure();
  size_t exit =
      branch(Opcode::BranchEq, read(loop.getConditionOp().getCondition()),
             immediate(0));
  if (failed(emitBlock(*loop.getAfterBody())))
    return failure();
  code.push_back(start(Opcode::Jump).add(immediate(top)));
  land(exit);
  return success();
}

LogicalResult FunctionEmitter::emit(scf::IfOp choice) {
  size_t exit =
      branch(Opcode::BranchEq, read(choice.getCondition()), immediate(0));
  if (failed(emitBlock(*choice.thenBlock())))
    return failure();
  if (choice.elseBlock()) {
    code.push_back(start(Opcode::Jump).add(immediate(0)));
    land(std::exchange(exit, code.size() - 1));
    if (failed(emitBlock(*choice.elseBlock())))
      return failure();
  }
  land(exit);
  return success();
}

void FunctionEmitter::emit(kernel::InvokeOp call) {
  copyAll(llvm::to_vector(llvm::seq<int64_t>(call.getNumOperands())),
          call.getOperands());
  emission.calls.emplace_back(code.size(), call.getCallee());
  code.push_back(start(Opcode::Call).add(immediate(0)));
}

void FunctionEmitter::emit(func::ReturnOp /*unused*/) {
  code.push_back(start(isEntry(function) ? Opcode::Halt : Opcode::Return));
}

void FunctionEmitter::emit(tpu::BufferOp buffer) {
  define(registers.slotOf(buffer), [&](Operand dest) {
    return start(Opcode::BufferAddress)
        .add(dest)
        .add(immediate(emission.bufferNumbers.lookup(buffer.getName())));
  });
}

/// An immediate that is read as a float must be its 32 bits and no more, or its
/// text would not give it back.
static Operand asType(Operand operand, ElementType type) {
  if (operand.kind == Operand::Immediate && isFloat(type))
    operand.value = static_cast<uint32_t>(operand.value);
  return operand;
}

Instruction FunctionEmitter::translate(tpu::ComputeOp compute, Opcode opcode,
                                       Operand dest) {
  tpusim::TypedAluOp alu = compute.getTyped();
  Instruction instruction(infoOf(opcode, alu.op), alu.type);
  instruction.add(dest);
  for (auto [i, input] : llvm::enumerate(compute.getInputs()))
    instruction.add(asType(read(input), alu.operandType(static_cast<int>(i))));
  if (alu.op == AluOp::Cvt)
    instruction.add(
        findChoice(instruction.info().fields.back(), nameOf(alu.from))
            .value_or(immediate(-1)));
  return instruction;
}

void FunctionEmitter::emit(tpu::ComputeOp compute) {
  define(registers.slotOf(compute), [&](Operand dest) {
    return translate(compute, Opcode::ScalarAlu, dest);
  });
}

void FunctionEmitter::emit(tpu::LoadOp load) {
  define(registers.slotOf(load), [&](Operand dest) {
    return start(Opcode::ScalarLoad, load.getElement())
        .add(dest)
        .add(address(load.getSpace(), load.getAddress()));
  });
}

void FunctionEmitter::emit(tpu::StoreOp store) {
  Instruction instruction = start(Opcode::ScalarStore, store.getElement());
  instruction.add(address(store.getSpace(), store.getAddress()))
      .add(asType(read(store.getValue()), store.getElement()));
  code.push_back(instruction);
}

void FunctionEmitter::emit(tpu::LoadWeightsOp load) {
  Instruction instruction = start(Opcode::LoadWeights, load.getElement());
  instruction.add(read(load.getUnit()))
      .add(address(Space::Vmem, load.getAddress()))
      .add(read(load.getDepth()))
      .add(read(load.getColumns()))
      .add(immediate(load.getStride()))
      .add(immediate(load.getTransposed()))
      .add(immediate(load.getPart()));
  code.push_back(instruction);
}

void FunctionEmitter::emit(tpu::MatmulOp matmul) {
  Instruction instruction = start(Opcode::Matmul, matmul.getElement());
  instruction.add(read(matmul.getUnit()))
      .add(address(Space::Vmem, matmul.getDest()))
      .add(address(Space::Vmem, matmul.getSource()))
      .add(read(matmul.getRows()))
      .add(immediates(matmul.getDestStrides()))
      .add(immediates(matmul.getSourceStrides()))
      .add(read(matmul.getAccumulate()))
      .add(immediate(matmul.getPart()));
  code.push_back(instruction);
}

Instruction FunctionEmitter::translateVectorOp(Operation *op) {
  if (auto store = dyn_cast<tpu::VectorStoreOp>(op)) {
    std::optional<AluOp> combiner = store.getCombiner();
    Instruction instruction =
        start(combiner ? Opcode::VectorReduce : Opcode::VectorStore,
              store.getElement());
    instruction.add(address(Space::Vmem, store.getAddress()))
        .add(asType(read(store.getValue()), store.getElement()))
        .add(immediates(store.getStrides()));
    instruction.add(
        immediate(combiner ? numberOf(*combiner) : store.getFlushes()));
    return instruction;
  }
  if (auto check = dyn_cast<tpu::CheckOp>(op))
    return start(Opcode::VectorCheck)
        .add(read(check.getValue()))
        .add(read(check.getLimit()));
  Operand dest = read(op->getResult(0));
  if (auto load = dyn_cast<tpu::VectorLoadOp>(op))
    return start(Opcode::VectorLoad, load.getElement())
        .add(dest)
        .add(address(Space::Vmem, load.getAddress()))
        .add(immediates(load.getStrides()));
  if (auto iota = dyn_cast<tpu::VectorIotaOp>(op))
    return start(Opcode::VectorIota).add(dest).add(immediate(iota.getDim()));
  return translate(cast<tpu::ComputeOp>(op), Opcode::VectorAlu, dest);
}

LogicalResult FunctionEmitter::emit(tpu::VectorLoopOp loop) {
  auto assigned =
      assignVectorRegisters(loop, emission.executable.target.vector.registers);
  if (!assigned)
    return loop.emitOpError("needs more vector registers than there are");
  vectorRegisters = std::move(*assigned);
  SmallVector<Instruction> body = {
      start(Opcode::VectorLoop).add(read(loop.getShape()))};
  SmallVector<std::pair<tpu::CheckOp, size_t>> checks;
  for (Operation &op : *loop.getBody()) {
    if (auto check = dyn_cast<tpu::CheckOp>(op))
      checks.emplace_back(check, body.size());
    if (!isa<tpu::RetypeOp, arith::ConstantOp>(op))
      body.push_back(translateVectorOp(&op));
  }
  body.push_back(start(Opcode::VectorEnd));
  for (auto [check, position] : checks)
    noteMessage(check, code.size() + position);
  llvm::append_range(code, body);
  return success();
}

void FunctionEmitter::emit(tpu::DmaOp dma) {
  Opcode indexed = dma.getScatter() ? Opcode::DmaScatter : Opcode::DmaGather;
  Instruction instruction =
      start(dma.getIndices() ? indexed : Opcode::DmaCopy, dma.getElement());
  instruction.add(address(dma.getDestSpace(), dma.getDest()))
      .add(address(dma.getSourceSpace(), dma.getSource()))
      .add(read(dma.getShape()))
      .add(immediates(dma.getDestStrides()))
      .add(immediates(dma.getSourceStrides()))
      .add(read(dma.getSemaphore()));
  if (dma.getIndices())
    instruction.add(address(Space::Vmem, dma.getIndices()))
        .add(immediate(dma.getLimit()));
  else
    instruction.add(read(dma.getPadLow())).add(read(dma.getPadHigh()));
  if (!dma.getScatter())
    instruction.add(immediate(dma.getFill()));
  if (!dma.getIndices())
    instruction.add(immediate(dma.getCountsBytes()));
  code.push_back(instruction);
}

void FunctionEmitter::emit(tpu::IdentifyOp identify) {
  define(registers.slotOf(identify), [&](Operand dest) {
    return start(Opcode::Identify)
        .add(dest)
        .add(immediate(identify.getOf()))
        .add(immediate(identify.getMod()));
  });
}

void FunctionEmitter::emit(tpu::IciCopyOp copy) {
  Instruction instruction = start(Opcode::IciCopy, copy.getElement());
  instruction.add(address(Space::Hbm, copy.getDest()))
      .add(address(Space::Hbm, copy.getSource()))
      .add(read(copy.getShape()))
      .add(immediates(copy.getDestStrides()))
      .add(immediates(copy.getSourceStrides()))
      .add(read(copy.getSemaphore()))
      .add(read(copy.getQueue()));
  for (Operand hops : read(copy.getHops()))
    instruction.add(hops);
  std::optional<AluOp> combiner = copy.getCombiner();
  instruction.add(immediate(combiner ? numberOf(*combiner) + 1 : 0))
      .add(read(copy.getOnto()))
      .add(immediates(copy.getOntoStrides()));
  code.push_back(instruction);
}

void FunctionEmitter::emit(tpu::IciSignalOp signal) {
  Instruction instruction = start(Opcode::IciSignal);
  for (Operand operand : read(signal->getOperands()))
    instruction.add(operand);
  code.push_back(instruction);
}

void FunctionEmitter::emit(tpu::IciWaitOp wait) {
  Operands x = read(wait->getOperands());
  code.push_back(start(Opcode::IciWait).add(x[0]).add(x[1]).add(x[2]));
}

void FunctionEmitter::emit(tpu::SignalOp signal) {
  Operands x = read(signal->getOperands());
  code.push_back(start(Opcode::SemaphoreSignal).add(x[0]).add(x[1]).add(x[2]));
}

void FunctionEmitter::emit(tpu::WaitOp wait) {
  if (Operands x = read(wait->getOperands()); x[1] != immediate(0))
    code.push_back(start(Opcode::SemaphoreWait).add(x[0]).add(x[1]));
}

void FunctionEmitter::emit(tpu::ReadSemaphoreOp reading) {
  Operand semaphore = read(reading.getSemaphore());
  define(registers.slotOf(reading), [&](Operand dest) {
    return start(Opcode::SemaphoreRead).add(dest).add(semaphore);
  });
}

void FunctionEmitter::emit(tpu::CheckOnceOp check) {
  Operands key = read(check.getKey()), shown = read(check.getShown());
  // The lists of one instruction have one length.
  key.resize(std::max(key.size(), shown.size()), immediate(0));
  shown.insert(shown.begin(), key.size() - shown.size(), immediate(0));
  emission.executable.notes[code.size()] = check.getMessage().str();
  code.push_back(start(Opcode::CheckOnce).add(key).add(shown));
}

void FunctionEmitter::emit(tpu::IdleOp idle) {
  code.push_back(start(Opcode::SemaphoreIdle)
                     .add(immediate(idle.getFirst()))
                     .add(immediate(idle.getCount())));
}

void FunctionEmitter::emit(tpu::CheckOp check) {
  Operands x = read(check->getOperands());
  noteMessage(check, code.size());
  code.push_back(start(Opcode::Check)
                     .add(x[0])
                     .add(x[1])
                     .add(Operands(ArrayRef(x).drop_front(2))));
}

} // namespace tpuc
