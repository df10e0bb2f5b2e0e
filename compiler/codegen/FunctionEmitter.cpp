#include "compiler/codegen/FunctionEmitter.h"

#include "compiler/codegen/ScalarRegisters.h"
#include "compiler/codegen/VectorRegisters.h"
#include "compiler/ir/Locations.h"

namespace tpuc {
namespace {

using tpusim::Instruction;
using tpusim::Opcode;
using tpusim::Operand;

using Operands = SmallVector<Operand, 8>;

Instruction start(Opcode opcode, ElementType type = ElementType::I64) {
  return Instruction(infoOf(opcode), type);
}

Instruction startAlu(AluOp op) {
  return Instruction(infoOf(Opcode::ScalarAlu, op));
}

int64_t numberOf(AluOp combiner) {
  return llvm::find(tpusim::combiners, combiner) -
         std::begin(tpusim::combiners);
}

Shape spillAddress(int64_t slot) {
  return {static_cast<int64_t>(Space::Smem),
          ScalarRegisters::spillAddress(slot), 0};
}

bool isCustomKernel(func::FuncOp function) {
  auto buffers = function->getAttrOfType<kernel::BuffersAttr>(attr::buffers);
  return buffers && buffers.getCustom();
}

struct Address {
  Space space;
  Value base;
};

/// A value that an instruction reads as an element of `type`.
struct Element {
  Value value;
  ElementType type;
};

class FunctionEmitter {
public:
  FunctionEmitter(Emission &emission, func::FuncOp function)
      : emission(emission), code(emission.executable.code), function(function),
        registers(function, emission.kernelSlots) {}

  LogicalResult run() {
    if (int64_t bytes = registers.spillBytes() + emission.smemBlockBytes;
        bytes > emission.executable.target.smemBytes())
      return emitError(function.getLoc(), "the kernel's scalars need ")
             << bytes << " bytes of SMEM; raise smem.kib";
    return emitBlock(function.front());
  }

private:
  LogicalResult emitBlock(Block &block) {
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

  /// Notes the source line of each instruction from `first` on that can fault
  /// or take long in a custom kernel, so that its author can find the cause.
  void noteSource(Operation *op, size_t first) {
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
  void noteMessage(tpu::CheckOp check, size_t index) {
    std::string place = isCustomKernel(function)
                            ? SourcePlace::of(check.getLoc()).briefly()
                            : "";
    emission.executable.notes[index] =
        place + (place.empty() ? "" : ": ") + check.getMessage().str();
  }

  /// Emits the `kernel` instruction that starts the next call's row in the
  /// counters. That row begins once the previous kernel has ended, and the wait
  /// for what was prefetched during that kernel is over.
  void markKernel(Operation *op) {
    if (isa<kernel::InvokeOp>(op) && std::exchange(isMarked, false))
      return;
    if (!isEntry(function) || isMarked ||
        isa<tpu::WaitOp, arith::ConstantOp>(op))
      return;
    Operation *call = op;
    while (call && !isa<kernel::InvokeOp, scf::WhileOp, scf::IfOp>(call))
      call = call->getNextNode();
    if (!isa_and_nonnull<kernel::InvokeOp>(call))
      return;
    append(Opcode::Kernel, emission.labelOfCall.at(call));
    isMarked = call != op;
  }

  LogicalResult emitOp(Operation *op) {
    return llvm::TypeSwitch<Operation *, LogicalResult>(op)
        .Case<scf::ForOp, scf::WhileOp, scf::IfOp, tpu::VectorLoopOp>(
            [&](auto typed) { return emit(typed); })
        .Case<scf::YieldOp, scf::ConditionOp, kernel::InvokeOp, func::ReturnOp,
              tpu::BufferOp, tpu::ComputeOp, tpu::LoadOp, tpu::StoreOp,
              tpu::LoadWeightsOp, tpu::MatmulOp, tpu::DmaOp, tpu::WaitOp,
              tpu::SignalOp, tpu::IdleOp, tpu::CheckOp, tpu::CheckOnceOp,
              tpu::ReadSemaphoreOp, tpu::IdentifyOp, tpu::IciCopyOp,
              tpu::IciSignalOp, tpu::IciWaitOp, tpu::IciBeginOp, tpu::DrainOp,
              tpu::LoadOrAssumeOp>([&](auto typed) {
          emit(typed);
          return success();
        })
        .Case<arith::ConstantOp, tpu::RetypeOp>([](auto) { return success(); })
        .Default([](Operation *other) { return emitUnsupported(other); });
  }

  Operand takeStagingRegister() { return Operand::scalar(nextStaging++); }

  /// The overloads of `read` give the operands of one field of an instruction.
  /// Reading a spilled value appends its load, so an instruction's fields must
  /// be read before the instruction is appended.
  Operand read(Value value) {
    value = tpu::skipRetypes(value);
    TypedAttr constant;
    if (matchPattern(value, m_Constant(&constant)))
      return read(tpu::registerBitsOf(constant));
    if (auto lanes = vectorRegisters.find(value);
        lanes != vectorRegisters.end())
      return Operand::vector(lanes->second);
    int64_t slot = registers.slotOf(value);
    if (!ScalarRegisters::isSpilled(slot))
      return Operand::scalar(slot);
    Operand staged = takeStagingRegister();
    append(Opcode::ScalarLoad, staged, spillAddress(slot));
    return staged;
  }

  template <typename Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  static Operand read(Number number) {
    return Operand::immediate(static_cast<int64_t>(number));
  }

  static Operands read(ArrayRef<int64_t> numbers) {
    return llvm::map_to_vector<8>(numbers, Operand::immediate);
  }

  static Operand read(Operand operand) { return operand; }
  static Operands read(ArrayRef<Operand> list) { return Operands(list); }

  Operands read(ValueRange values) {
    return llvm::map_to_vector<8>(values,
                                  [&](Value value) { return read(value); });
  }

  Operands read(Address address) {
    return {read(address.space), read(address.base), read(0)};
  }

  /// An immediate that is read as a float must be its 32 bits and no more, or
  /// its text would not give it back.
  Operand read(Element element) {
    Operand operand = read(element.value);
    if (operand.kind == Operand::Immediate && isFloat(element.type))
      operand.value = static_cast<uint32_t>(operand.value);
    return operand;
  }

  /// Reads `fields` in order, and adds them to the instruction.
  Instruction with(Instruction instruction, const auto &...fields) {
    (instruction.add(read(fields)), ...);
    return instruction;
  }

  /// Returns the index of the appended instruction.
  size_t append(const Instruction &instruction, const auto &...fields) {
    code.push_back(with(instruction, fields...));
    return code.size() - 1;
  }

  size_t append(Opcode opcode, const auto &...fields) {
    return append(start(opcode), fields...);
  }

  /// Appends an instruction that has a field for each of the op's operands.
  void appendWithOperands(Opcode opcode, Operation *op) {
    Instruction instruction = start(opcode);
    for (Value operand : op->getOperands())
      instruction.add(read(operand));
    append(instruction);
  }

  Shape slotsOf(ValueRange values) const {
    return llvm::map_to_vector<6>(values,
                                  [&](Value v) { return registers.slotOf(v); });
  }

  /// Calls `emit(dest)`, where `dest` is the register of `result`, or a staging
  /// register that is then stored in its spill slot.
  void define(Value result, function_ref<void(Operand)> emit) {
    int64_t slot = registers.slotOf(result);
    Operand dest = ScalarRegisters::isSpilled(slot) ? takeStagingRegister()
                                                    : Operand::scalar(slot);
    emit(dest);
    copy(slot, dest);
  }

  void define(Value result, const Instruction &instruction,
              const auto &...fields) {
    define(result, [&](Operand dest) { append(instruction, dest, fields...); });
  }

  void copy(int64_t slot, Operand source) {
    if (ScalarRegisters::isSpilled(slot))
      append(Opcode::ScalarStore, spillAddress(slot), source);
    else if (source != Operand::scalar(slot))
      append(startAlu(AluOp::Mov), Operand::scalar(slot), source);
  }

  /// All sources are read before any slot is written.
  void copyAll(ArrayRef<int64_t> slots, ValueRange sources) {
    Operands operands = read(sources);
    for (auto [i, source] : llvm::enumerate(operands)) {
      if (source.kind != Operand::Scalar ||
          ScalarRegisters::isSpilled(source.value) ||
          !llvm::is_contained(slots.take_front(i), source.value))
        continue;
      Operand saved = takeStagingRegister();
      append(startAlu(AluOp::Mov), saved, source);
      source = saved;
    }
    for (auto [slot, source] : llvm::zip(slots, operands))
      copy(slot, source);
  }

  /// Aims the branch at `index` at the next instruction to be appended.
  void land(size_t index) {
    Instruction &jump = code[index];
    jump.operand(jump.fieldCount() - 1) = read(code.size());
  }

  LogicalResult emit(scf::ForOp loop) {
    Value counter = loop.getInductionVar();
    Shape slots = slotsOf(loop.getResults());
    slots.push_back(registers.slotOf(counter));
    SmallVector<Value> initial = loop.getInitArgs();
    initial.push_back(loop.getLowerBound());
    copyAll(slots, initial);

    std::optional<APInt> trips = loop.getStaticTripCount();
    std::optional<size_t> skip;
    if (!trips || trips->isZero())
      skip = append(Opcode::BranchGe, counter, loop.getUpperBound(), 0);
    size_t top = code.size();
    if (failed(emitBlock(*loop.getBody())))
      return failure();
    define(counter, startAlu(AluOp::Add), counter, loop.getStep());
    append(Opcode::BranchLt, counter, loop.getUpperBound(), top);
    if (skip)
      land(*skip);
    return success();
  }

  LogicalResult emit(scf::WhileOp loop) {
    copyAll(slotsOf(loop.getBeforeArguments()), loop.getInits());
    size_t top = code.size();
    if (failed(emitBlock(*loop.getBeforeBody())))
      return failure();
    size_t exit =
        append(Opcode::BranchEq, loop.getConditionOp().getCondition(), 0, 0);
    if (failed(emitBlock(*loop.getAfterBody())))
      return failure();
    append(Opcode::Jump, top);
    land(exit);
    return success();
  }

  LogicalResult emit(scf::IfOp choice) {
    size_t exit = append(Opcode::BranchEq, choice.getCondition(), 0, 0);
    if (failed(emitBlock(*choice.thenBlock())))
      return failure();
    if (choice.elseBlock()) {
      land(std::exchange(exit, append(Opcode::Jump, 0)));
      if (failed(emitBlock(*choice.elseBlock())))
        return failure();
    }
    land(exit);
    return success();
  }

  void emit(scf::YieldOp yield) {
    auto loop = dyn_cast<scf::WhileOp>(yield->getParentOp());
    copyAll(slotsOf(loop ? ValueRange(loop.getBeforeArguments())
                         : yield->getParentOp()->getResults()),
            yield.getOperands());
  }

  void emit(scf::ConditionOp test) {
    copyAll(slotsOf(test->getParentOp()->getResults()), test.getArgs());
  }

  void emit(kernel::InvokeOp call) {
    copyAll(llvm::to_vector(llvm::seq<int64_t>(call.getNumOperands())),
            call.getOperands());
    emission.calls.emplace_back(append(Opcode::Call, 0), call.getCallee());
  }

  void emit(func::ReturnOp /*unused*/) {
    append(isEntry(function) ? Opcode::Halt : Opcode::Return);
  }

  void emit(tpu::BufferOp buffer) {
    define(buffer, start(Opcode::BufferAddress),
           emission.bufferNumbers.lookup(buffer.getName()));
  }

  Instruction translate(tpu::ComputeOp compute, Opcode opcode, Operand dest) {
    tpusim::TypedAluOp alu = compute.getTyped();
    Instruction instruction(infoOf(opcode, alu.op), alu.type);
    instruction.add(dest);
    for (auto [i, input] : llvm::enumerate(compute.getInputs()))
      instruction.add(
          read(Element{input, alu.operandType(static_cast<int>(i))}));
    if (alu.op == AluOp::Cvt)
      instruction.add(
          findChoice(instruction.info().fields.back(), nameOf(alu.from))
              .value_or(read(-1)));
    return instruction;
  }

  void emit(tpu::ComputeOp compute) {
    define(compute, [&](Operand dest) {
      append(translate(compute, Opcode::ScalarAlu, dest));
    });
  }

  void emit(tpu::LoadOp load) {
    define(load, start(Opcode::ScalarLoad, load.getElement()),
           Address{load.getSpace(), load.getAddress()});
  }

  void emit(tpu::LoadOrAssumeOp load) {
    define(load, [&](Operand dest) {
      size_t index =
          append(start(Opcode::ScalarLoad, load.getElement()), dest,
                 Address{load.getSpace(), load.getAddress()}, load.getShare());
      emission.executable.notes[index] = load.getNote();
    });
  }

  void emit(tpu::StoreOp store) {
    append(start(Opcode::ScalarStore, store.getElement()),
           Address{store.getSpace(), store.getAddress()},
           Element{store.getValue(), store.getElement()});
  }

  void emit(tpu::LoadWeightsOp load) {
    append(start(Opcode::LoadWeights, load.getElement()), load.getUnit(),
           Address{Space::Vmem, load.getAddress()}, load.getDepth(),
           load.getColumns(), load.getStride(), load.getTransposed(),
           load.getPart());
  }

  void emit(tpu::MatmulOp matmul) {
    append(start(Opcode::Matmul, matmul.getElement()), matmul.getUnit(),
           Address{Space::Vmem, matmul.getDest()},
           Address{Space::Vmem, matmul.getSource()}, matmul.getRows(),
           matmul.getDestStrides(), matmul.getSourceStrides(),
           matmul.getAccumulate(), matmul.getPart());
  }

  Instruction translateVectorOp(Operation *op) {
    if (auto store = dyn_cast<tpu::VectorStoreOp>(op)) {
      std::optional<AluOp> combiner = store.getCombiner();
      Opcode opcode = combiner ? Opcode::VectorReduce : Opcode::VectorStore;
      return with(start(opcode, store.getElement()),
                  Address{Space::Vmem, store.getAddress()},
                  Element{store.getValue(), store.getElement()},
                  store.getStrides(),
                  combiner ? numberOf(*combiner) : store.getFlushes());
    }
    if (auto check = dyn_cast<tpu::CheckOp>(op))
      return with(start(Opcode::VectorCheck), check.getValue(),
                  check.getLimit());
    Operand dest = read(op->getResult(0));
    if (auto load = dyn_cast<tpu::VectorLoadOp>(op))
      return with(start(Opcode::VectorLoad, load.getElement()), dest,
                  Address{Space::Vmem, load.getAddress()}, load.getStrides());
    if (auto iota = dyn_cast<tpu::VectorIotaOp>(op))
      return with(start(Opcode::VectorIota), dest, iota.getDim());
    return translate(cast<tpu::ComputeOp>(op), Opcode::VectorAlu, dest);
  }

  LogicalResult emit(tpu::VectorLoopOp loop) {
    auto assigned = assignVectorRegisters(
        loop, emission.executable.target.vector.registers);
    if (!assigned)
      return loop.emitOpError("needs more vector registers than there are");
    vectorRegisters = std::move(*assigned);
    SmallVector<Instruction> body = {
        with(start(Opcode::VectorLoop), loop.getShape())};
    SmallVector<std::pair<tpu::CheckOp, size_t>> checks;
    for (Operation &op : *loop.getBody()) {
      if (auto check = dyn_cast<tpu::CheckOp>(op))
        checks.emplace_back(check, body.size());
      if (isa<tpu::ComputeOp>(op) && isCustomKernel(function))
        if (std::string line = SourcePlace::of(op.getLoc()).briefly();
            !line.empty())
          emission.executable.notes[code.size() + body.size()] = line;
      if (!isa<tpu::RetypeOp, arith::ConstantOp>(op))
        body.push_back(translateVectorOp(&op));
    }
    body.push_back(start(Opcode::VectorEnd));
    for (auto [check, position] : checks)
      noteMessage(check, code.size() + position);
    llvm::append_range(code, body);
    return success();
  }

  void emit(tpu::DmaOp dma) {
    Opcode indexed = dma.getScatter() ? Opcode::DmaScatter : Opcode::DmaGather;
    Instruction common = with(
        start(dma.getIndices() ? indexed : Opcode::DmaCopy, dma.getElement()),
        Address{dma.getDestSpace(), dma.getDest()},
        Address{dma.getSourceSpace(), dma.getSource()}, dma.getShape(),
        dma.getDestStrides(), dma.getSourceStrides(), dma.getSemaphore());
    Address indices = {Space::Vmem, dma.getIndices()};
    if (!dma.getIndices())
      append(common, dma.getPadLow(), dma.getPadHigh(), dma.getFill(),
             dma.getCountsBytes(), dma.getTiles(), dma.getBackground());
    else if (dma.getScatter())
      append(common, indices, dma.getLimit());
    else
      append(common, indices, dma.getLimit(), dma.getFill());
  }

  void emit(tpu::IdentifyOp identify) {
    define(identify, start(Opcode::Identify), identify.getOf(),
           identify.getMod());
  }

  void emit(tpu::IciCopyOp copy) {
    Instruction instruction = with(
        start(Opcode::IciCopy, copy.getElement()),
        Address{copy.getToHost() ? Space::Host : Space::Hbm, copy.getDest()},
        Address{copy.getFromHost() ? Space::Host : Space::Hbm,
                copy.getSource()},
        copy.getShape(), copy.getDestStrides(), copy.getSourceStrides(),
        copy.getSemaphore(), copy.getQueue());
    for (Operand hops : read(copy.getHops()))
      instruction.add(hops);
    std::optional<AluOp> combiner = copy.getCombiner();
    append(instruction, combiner ? numberOf(*combiner) + 1 : 0, copy.getOnto(),
           copy.getOntoStrides());
  }

  void emit(tpu::IciSignalOp op) { appendWithOperands(Opcode::IciSignal, op); }
  void emit(tpu::IciWaitOp op) { appendWithOperands(Opcode::IciWait, op); }
  void emit(tpu::SignalOp op) {
    appendWithOperands(Opcode::SemaphoreSignal, op);
  }

  void emit(tpu::WaitOp wait) {
    if (Operands x = read(wait->getOperands()); x[1] != read(0))
      append(Opcode::SemaphoreWait, x[0], x[1]);
  }

  void emit(tpu::ReadSemaphoreOp reading) {
    define(reading, start(Opcode::SemaphoreRead), read(reading.getSemaphore()));
  }

  void emit(tpu::CheckOnceOp check) {
    Operands key = read(check.getKey()), shown = read(check.getShown());
    // The lists of one instruction must have the same length.
    key.resize(std::max(key.size(), shown.size()), read(0));
    shown.insert(shown.begin(), key.size() - shown.size(), read(0));
    emission.executable.notes[code.size()] = check.getMessage().str();
    append(Opcode::CheckOnce, key, shown);
  }

  void emit(tpu::DrainOp /*unused*/) { append(Opcode::Drain); }
  void emit(tpu::IciBeginOp /*unused*/) { append(Opcode::IciBegin); }
  void emit(tpu::IdleOp idle) {
    append(Opcode::SemaphoreIdle, idle.getFirst(), idle.getCount());
  }

  void emit(tpu::CheckOp check) {
    noteMessage(check, append(Opcode::Check, check.getValue(), check.getLimit(),
                              check.getShown()));
  }

  Emission &emission;
  std::vector<Instruction> &code;
  func::FuncOp function;
  ScalarRegisters registers;
  DenseMap<Value, int64_t> vectorRegisters;
  bool isMarked = false; ///< Whether the next call has its label already.
  int64_t nextStaging = ScalarRegisters::slotRegisters;
};

} // namespace

LogicalResult emitFunction(Emission &emission, func::FuncOp function) {
  return FunctionEmitter(emission, function).run();
}

} // namespace tpuc
