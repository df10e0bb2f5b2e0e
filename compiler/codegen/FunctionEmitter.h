#pragma once

#include "compiler/codegen/ScalarRegisters.h"
#include "compiler/ir/Tpu.h"

namespace tpuc {

/// What the functions of one program are emitted into.
struct Emission {
  tpusim::Executable executable;
  llvm::StringMap<int64_t> bufferNumbers;
  DenseMap<Operation *, int64_t> labelOfCall;
  /// The most scalar slots that a kernel uses.
  int64_t kernelSlots = 0;
  /// The most that a kernel's blocks take, at the top of SMEM.
  int64_t smemBlockBytes = 0;
  /// The `call` instructions, whose targets are known only at the end.
  SmallVector<std::pair<size_t, StringRef>> calls;
};

/// Appends a function of the tpu dialect to the code.
class FunctionEmitter {
public:
  FunctionEmitter(Emission &emission, func::FuncOp function)
      : emission(emission), code(emission.executable.code), function(function),
        registers(function, emission.kernelSlots) {}

  LogicalResult run();

private:
  using Operand = tpusim::Operand;
  using Operands = SmallVector<Operand, 8>;
  using Instruction = tpusim::Instruction;

  LogicalResult emitBlock(Block &block);
  void markKernel(Operation *op);
  void noteSource(Operation *op, size_t first);
  void noteMessage(tpu::CheckOp check, size_t index);
  LogicalResult emitOp(Operation *op);
  LogicalResult emit(scf::ForOp loop);
  LogicalResult emit(scf::WhileOp loop);
  LogicalResult emit(scf::IfOp branch);
  LogicalResult emit(tpu::VectorLoopOp loop);
  void emit(kernel::InvokeOp call);
  void emit(func::ReturnOp);
  void emit(tpu::BufferOp buffer);
  void emit(tpu::ComputeOp compute);
  void emit(tpu::LoadOp load);
  void emit(tpu::StoreOp store);
  void emit(tpu::LoadWeightsOp load);
  void emit(tpu::MatmulOp matmul);
  void emit(tpu::DmaOp dma);
  void emit(tpu::WaitOp wait);
  void emit(tpu::SignalOp signal);
  void emit(tpu::ReadSemaphoreOp reading);
  void emit(tpu::CheckOnceOp check);
  void emit(tpu::IdleOp idle);
  void emit(tpu::CheckOp check);
  void emit(tpu::IdentifyOp identify);
  void emit(tpu::IciCopyOp copy);
  void emit(tpu::IciSignalOp signal);
  void emit(tpu::IciWaitOp wait);

  Instruction translate(tpu::ComputeOp compute, tpusim::Opcode opcode,
                        Operand dest);
  Instruction translateVectorOp(Operation *op);
  /// Returns the branch's index, for `land`.
  size_t branch(tpusim::Opcode opcode, Operand a, Operand b, size_t target = 0);
  void land(size_t branch);

  /// Reading a spilled value emits its load, so operands come before their
  /// instruction is appended.
  Operand read(Value value);
  Operands read(ValueRange values);
  Operands address(Space space, Value base);
  Operand takeStagingRegister();
  /// Appends `build(dest)`, where `dest` is or ends up in the slot.
  void define(int64_t slot, function_ref<Instruction(Operand)> build);
  void copy(int64_t slot, Operand source);
  /// All sources are read before any slot is written.
  void copyAll(ArrayRef<int64_t> slots, ValueRange sources);
  Shape slotsOf(ValueRange values) const;

  Emission &emission;
  std::vector<Instruction> &code;
  func::FuncOp function;
  ScalarRegisters registers;
  DenseMap<Value, int64_t> vectorRegisters;
  bool isMarked = false; ///< Whether the next call has its label already.
  int64_t nextStaging = ScalarRegisters::slotRegisters;
};

} // namespace tpuc
