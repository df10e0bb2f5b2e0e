#pragma once

/// An HLO file as it is written. Attributes stay text until they are needed.

#include "compiler/import/hlo/HloText.h"

#include <deque>

namespace tpuc::hlo {

struct Instruction {
  Text start;
  unsigned line = 0;
  StringRef name, opcode;
  Type type;
  /// An array's dimensions in memory, outermost first.
  Shape order;
  /// What its parentheses hold; for most opcodes, names of `operands`.
  Text arguments;
  SmallVector<const Instruction *> operands;
  Text::Fields fields;
};

struct Computation {
  StringRef name;
  std::deque<Instruction> instructions;
  SmallVector<const Instruction *> parameters;
  const Instruction *root = nullptr;
  Text::Fields fields;
};

struct Module {
  Text::Fields fields;
  llvm::StringMap<Computation> computations;
  const Computation *entry = nullptr;
  /// The file and line of each `stack_frame_id`.
  std::map<int64_t, std::pair<std::string, int64_t>> frames;

  static Module parse(MLIRContext &context, Text text);
};

/// An array, a tuple or a token. Sets `order` for an array.
Type parseShape(MLIRContext &context, Text &text, Shape &order);
/// Parses the values of an array from the front of `text`, and consumes them.
DenseElementsAttr parseLiteral(RankedTensorType type, Text &text);

} // namespace tpuc::hlo
