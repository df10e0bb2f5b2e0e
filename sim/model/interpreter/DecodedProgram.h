#pragma once

#include "sim/exec/ScalarExecutor.h"
#include "sim/model/interpreter/Registers.h"
#include "sim/model/interpreter/Work.h"
#include "sim/program/SourceSites.h"

namespace tpusim {

/// The instructions of a program in the form that is quickest to execute. Each
/// is decoded when a core first reaches it, and all cores share the result.
class DecodedProgram {
public:
  /// What scalar arithmetic, branches and checks need.
  struct Scalar {
    /// The first operands, after the destination if there is one.
    std::array<Registers::Source, 3> sources;
    ScalarFunction function = nullptr;
    /// The operation, if it is on 64-bit integers.
    std::optional<AluOp> wideOp;
    Cycle cycles = 0;
    /// A register or a label.
    size_t dest = 0;
  };

  /// What the key of an instruction's work is made of.
  struct Form {
    /// Instructions share it if they differ only in their registers, or in
    /// operands on which time does not depend.
    int64_t number = 0;
    /// Those that hold the other operands.
    std::vector<Registers::Source> registers;
    /// These include the body of a vector loop.
    size_t length = 1;
    int64_t countedInstructions = 1;
  };

  struct Decoded {
    /// `VectorEnd`, which is never executed, until the rest is filled in.
    Opcode opcode = Opcode::VectorEnd;
    Scalar scalar;
    std::unique_ptr<Form> form;
  };

  /// Both must outlive it.
  DecodedProgram(const Executable &executable, const Target &target)
      : sites(executable), code(executable.code), target(target),
        decoded(code.size()) {}

  const Decoded &at(size_t pc) {
    if (decoded[pc].opcode == Opcode::VectorEnd) [[unlikely]]
      decode(pc);
    return decoded[pc];
  }

  const SourceSites sites;
  WorkTable works;
  /// In the records of calls that all cores keep.
  size_t recordedCommands = 0;

private:
  void decode(size_t pc);
  Form formAt(size_t pc);

  std::span<const Instruction> code;
  const Target &target;
  std::vector<Decoded> decoded;
  std::map<std::vector<int64_t>, int64_t> formNumbers;
};

} // namespace tpusim
